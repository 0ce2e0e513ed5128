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

// The pattern of the matrix, without the coordinates that are `left_out`.
Eigen::SparseMatrix<float> clique_pattern(const RowMatrix& cliques, const Vector& left_out) {
  const Index size = left_out.size();
  std::vector<Rows> numbers(size);
  for (Index cell = 0; cell < cliques.size(); ++cell) {
    if (left_out[cliques(cell)] == 0)
      numbers[cliques(cell)].push_back(static_cast<int>(cell / cliques.rows()));
  }
  std::vector<Eigen::Triplet<float>> entries;
  Rows last_seen(size, -1);
  for (int j = 0; j < size; ++j) {
    if (j % kColumnsForPoll == 0) poll();
    entries.emplace_back(j, j, 1);
    for (const int number : numbers[j]) {
      for (Index a = 0; a < cliques.rows(); ++a) {
        const int row = cliques(a, number);
        if (row > j && left_out[row] == 0 && std::exchange(last_seen[row], j) != j)
          entries.emplace_back(row, j, 1);
      }
    }
  }
  Eigen::SparseMatrix<float> pattern(size, size);
  pattern.setFromTriplets(entries.begin(), entries.end());
  return pattern;
}

// The minimum degree order takes time quadratic in a coordinate's neighbours. So those in unusually
// many cliques are kept out of it, and follow in the order of their counts, much as it would put
// them.
Rows minimum_degree_places(const RowMatrix& cliques, Index size) {
  constexpr double kFewCliques = 100;
  constexpr double kTimesUsual = 8;
  Vector counts = Vector::Zero(size);
  for (Index cell = 0; cell < cliques.size(); ++cell) ++counts[cliques(cell)];
  const double most = std::max(kFewCliques, size > 0 ? kTimesUsual * median(counts) : 0);
  counts = (counts.array() > most).select(counts, 0);
  const Eigen::SparseMatrix<float> pattern = clique_pattern(cliques, counts);
  poll();
  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int> order;
  Eigen::AMDOrdering<int>()(pattern, order);
  int* first = order.indices().data();
  std::stable_sort(first, first + size, [&](int a, int b) { return counts[a] < counts[b]; });
  return inverse_of(first, size);
}

}  // namespace

// Long columns, and those that depend on them, then go last. That changes no column's length.
Rows fill_reducing_places(const RowMatrix& cliques, Index size) {
  Rows places = minimum_degree_places(cliques, size);
  Vector longest = Vector::Zero(size);
  for_each_pattern(renumbered(cliques, places), size, [&](const Rows& rows) {
    longest[rows[0]] = std::max(longest[rows[0]], static_cast<double>(rows.size()));
    if (rows.size() > 1) longest[rows[1]] = std::max(longest[rows[1]], longest[rows[0]]);
    return true;
  });
  const Rows later = inverse_of(order_by(longest).data(), size);
  for (int& place : places) place = later[place];
  return places;
}

}  // namespace woodbury
