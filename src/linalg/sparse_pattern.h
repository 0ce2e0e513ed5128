// Where a sparse Cholesky factor has its cells.
#pragma once

#include "linalg/sparse.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

constexpr Index kColumnsForPoll = 256;

// What factorising and inverting a run of columns costs, in a dense product's operations, if they
// have the same rows below them. A sparse cell is reached through its index, and alone.
inline double column_operations(double width, double height) {
  constexpr double kForSparseCell = 130;
  return kForSparseCell * width * square(height + (width + 1) / 2);
}

inline double panel_operations(double width, double height) {
  constexpr double kForPanel = 1e5;
  return kForPanel + column_operations(1, height + width) +
         width * (square(width) + 3 * height * (width + height));
}

inline double run_operations(double width, double height) {
  return std::min(column_operations(width, height), panel_operations(width, height));
}

// Calls visit(rows) with each column's rows in the factor, until it returns false. Eliminating a
// column passes the rest of its rows on to the first of them.
template <typename Visit>
void for_each_pattern(const Ties& ties, Index size, const Visit& visit) {
  std::vector<Rows> pending(size);
  for (Index k = 0; k < ties.cols(); ++k)
    pending[ties.col(k).minCoeff()].push_back(ties.col(k).maxCoeff());
  Rows own, last_seen(size, -1);
  for (int j = 0; j < size; ++j) {
    const Rows given = std::move(pending[j]);
    if (j % kColumnsForPoll == 0 || length(given) > kColumnsForPoll) poll();
    // From the back, a column that only passes its rows on leaves them in order.
    own.clear();
    last_seen[j] = j;
    std::copy_if(given.rbegin(), given.rend(), std::back_inserter(own),
                 [&](int row) { return std::exchange(last_seen[row], j) != j; });
    own.push_back(j);
    std::reverse(own.begin(), own.end());
    if (!std::is_sorted(own.begin(), own.end())) std::sort(own.begin(), own.end());
    if (!visit(own)) return;
    if (own.size() > 1) pending[own[1]].insert(pending[own[1]].end(), own.begin() + 1, own.end());
  }
}

}  // namespace woodbury
