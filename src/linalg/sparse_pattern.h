// Where a sparse Cholesky factor has its cells.
#pragma once

#include "linalg/sparse.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

constexpr Index kColumnsForPoll = 256;

// Calls visit(rows) with each column's rows in the factor, until it returns false. Eliminating a
// column passes the rest of its rows on to the first of them.
template <typename Visit>
void for_each_pattern(const RowMatrix& cliques, Index size, const Visit& visit) {
  std::vector<Rows> pending(size);
  for (Index number = 0; number < cliques.cols(); ++number) {
    const int* clique = cliques.col(number).data();
    Rows& first = pending[cliques.col(number).minCoeff()];
    first.insert(first.end(), clique, clique + cliques.rows());
  }
  for (int j = 0; j < size; ++j) {
    Rows own = std::move(pending[j]);
    if (j % kColumnsForPoll == 0 || length(own) > kColumnsForPoll) poll();
    own.push_back(j);
    if (!std::is_sorted(own.begin(), own.end() - 1)) std::sort(own.begin(), own.end() - 1);
    std::rotate(own.begin(), own.end() - 1, own.end());
    own.erase(std::unique(own.begin(), own.end()), own.end());
    if (!visit(own)) return;
    if (own.size() > 1) pending[own[1]].insert(pending[own[1]].end(), own.begin() + 1, own.end());
  }
}

}  // namespace woodbury
