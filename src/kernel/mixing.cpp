// The covariance of a mixed leaf is S C C' S, with S the sds and C the Cholesky factor of the
// correlations. Any partial correlations give a valid C (Lewandowski, Kurowicka and Joe 2009).
#include "kernel/kernel.h"

namespace woodbury {

void Kernel::set_mixing(Leaf& leaf) const {
  const Index size = length(leaf.inputs);
  require(leaf.kind != LeafKind::kPeriodic && length(leaf.mixing) == size * (size + 1) / 2,
          "a mixed kernel must have a parameter for each pair of its inputs");
  // For each parameter, the row of C that it moves, and how.
  std::vector<std::pair<Index, Vector>> moves(size);
  Matrix factor = Matrix::Zero(size, size);
  for (Index i = 0, next = size; i < size; ++i) {
    Vector correlations(i), by_own(i);
    double left = 1;
    for (Index j = 0; j < i; ++j) {
      const double stretched = std::log(parameter(leaf.mixing[next++]));
      correlations[j] = std::tanh(stretched);
      factor(i, j) = left * correlations[j];
      left /= std::cosh(stretched);
      by_own[j] = left / std::cosh(stretched);
    }
    factor(i, i) = left;
    moves[i] = {i, factor.row(i)};
    for (Index j = 0; j < i; ++j) {
      Vector move = -correlations[j] * factor.row(i);
      move.head(j).setZero();
      move[j] = by_own[j];
      moves.emplace_back(i, std::move(move));
    }
  }
  Matrix inverse = Matrix::Identity(size, size);
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < i; ++j) inverse.row(i) -= factor(i, j) * inverse.row(j);
    inverse.row(i) /= factor(i, i);
  }
  leaf.changes.clear();
  for (const auto& [row, move] : moves) {
    const Matrix half = inverse.col(row).lazyProduct(move.transpose());
    leaf.changes.emplace_back(half + half.transpose());
  }
  for (Index i = 0; i < size; ++i) {
    const double own = parameter(leaf.mixing[i]);
    factor.row(i) *= leaf.is_rotated() ? 1 / own : own;
    if (leaf.is_rotated()) leaf.changes[i] *= -1;
  }
  leaf.root = std::move(factor);
}

}  // namespace woodbury
