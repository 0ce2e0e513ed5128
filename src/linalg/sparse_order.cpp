// An order of the coordinates in which a sparse factor has few cells.
#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>

#include "linalg/sparse_pattern.h"

namespace woodbury {
namespace {

Rows inverse_of(const int* order, Index size) {
  Rows places(size);
  for (int place = 0; place < size; ++place) places[order[place]] = place;
  return places;
}

// The minimum degree order takes time quadratic in a coordinate's ties. So those with too many for
// that are kept out of it, and follow in the order of their counts, much as it would put them.
Rows minimum_degree_places(const Ties& ties, Index size) {
  constexpr double kFreeWork = 1e8;
  constexpr double kWorkForTie = 200;
  Vector counts = Vector::Zero(size);
  for (Index cell = 0; cell < ties.size(); ++cell) ++counts[ties(cell)];
  double spare = kFreeWork + kWorkForTie * static_cast<double>(ties.cols());
  for (const int coordinate : order_by(counts)) {
    if ((spare -= square(counts[coordinate])) > 0) counts[coordinate] = 0;
  }
  std::vector<Eigen::Triplet<float>> entries;
  entries.reserve(size + ties.cols());
  for (int j = 0; j < size; ++j) entries.emplace_back(j, j, 1);
  for (Index k = 0; k < ties.cols(); ++k) {
    if (counts[ties(0, k)] + counts[ties(1, k)] == 0)
      entries.emplace_back(ties(0, k), ties(1, k), 1);
  }
  Eigen::SparseMatrix<float> pattern(size, size);
  pattern.setFromTriplets(entries.begin(), entries.end());
  poll();
  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int> order;
  Eigen::AMDOrdering<int>()(pattern, order);
  int* first = order.indices().data();
  std::stable_sort(first, first + size, [&](int a, int b) { return counts[a] < counts[b]; });
  return inverse_of(first, size);
}

// A column joins its parent's run wherever the zeros that it is padded with cost less than working
// on it apart (Ashcraft and Grimes 1989). Returns the last column of each column's run.
Rows join_columns(const Rows& parents, const Vector& heights) {
  const Index size = length(parents);
  Rows lasts = first_rows(size);
  Vector widths = Vector::Ones(size);
  const auto join = [&](int own, int other) {
    const double apart =
        run_operations(widths[own], heights[own]) + run_operations(widths[other], heights[other]);
    const bool is_free = heights[own] == heights[other] + widths[other];
    if (!is_free && run_operations(widths[own] + widths[other], heights[other]) >= apart) return;
    lasts[own] = other;
    widths[other] += widths[own];
  };
  for (int j = 0; j < size; ++j) {
    if (parents[j] >= 0) join(j, parents[j]);
  }
  // A run that was not worth joining to one column may be worth joining to all of that's run.
  for (auto j = static_cast<int>(size - 1); j >= 0; --j) {
    if (lasts[j] == j && parents[j] >= 0) join(j, lasts[parents[j]]);
    lasts[j] = lasts[lasts[j]];
  }
  return lasts;
}

}  // namespace

// Long columns, and those that depend on them, then go last. That changes no column's length.
SparseOrder fill_reducing_order(const Ties& ties, Index size) {
  if (size == 0) return {};
  SparseOrder order{minimum_degree_places(ties, size), {}};
  Rows parents(size, -1);
  Vector heights(size), longest = Vector::Zero(size);
  for_each_pattern(renumbered(ties, order.places), size, [&](const Rows& rows) {
    heights[rows[0]] = static_cast<double>(rows.size() - 1);
    longest[rows[0]] = std::max(longest[rows[0]], heights[rows[0]]);
    if (rows.size() == 1) return true;
    parents[rows[0]] = rows[1];
    longest[rows[1]] = std::max(longest[rows[1]], longest[rows[0]]);
    return true;
  });
  const Rows lasts = join_columns(parents, heights);
  Rows columns = first_rows(size);
  std::stable_sort(columns.begin(), columns.end(), [&](int a, int b) {
    return std::pair(longest[lasts[a]], lasts[a]) < std::pair(longest[lasts[b]], lasts[b]);
  });
  for (int place = 0; place < size; ++place) {
    if (lasts[columns[place]] == columns[place]) order.ends.push_back(place + 1);
  }
  const Rows later = inverse_of(columns.data(), size);
  for (int& place : order.places) place = later[place];
  return order;
}

}  // namespace woodbury
