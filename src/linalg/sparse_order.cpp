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

}  // namespace

// Long columns, and those that depend on them, then go last. That changes no column's length.
Rows fill_reducing_places(const Ties& ties, Index size) {
  Rows places = minimum_degree_places(ties, size);
  Vector longest = Vector::Zero(size);
  for_each_pattern(renumbered(ties, places), size, [&](const Rows& rows) {
    longest[rows[0]] = std::max(longest[rows[0]], static_cast<double>(rows.size()));
    if (rows.size() > 1) longest[rows[1]] = std::max(longest[rows[1]], longest[rows[0]]);
    return true;
  });
  const Rows later = inverse_of(order_by(longest).data(), size);
  for (int& place : places) place = later[place];
  return places;
}

}  // namespace woodbury
