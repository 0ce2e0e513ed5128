#include "kernel/inducing_basis.h"

#include <cmath>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {
// Relative to the mean prior variance. It makes the inducing values slightly noisy, which leaves
// the bound a bound.
constexpr double kJitter = 1e-9;
}  // namespace

InducingBasis::InducingBasis(const Kernel& kernel, const ConstView& inputs)
    : kernel_(kernel),
      points_(kernel.features(inputs)),
      lower_(Matrix::Zero(inputs.rows(), inputs.rows())) {
  require(size() > 0, "there must be an inducing point");
  fill_lower(kernel, points_, lower_);
  lower_.diagonal().array() += kJitter * lower_.diagonal().mean() + kTinyVariance;
  usable_ = extend_cholesky(lower_, 0);
}

Contraction InducingBasis::contract(const Matrix& moment, const Matrix& root, const Vector& vector,
                                    Index input_count) const {
  Matrix weights(size(), size());
  set_product(weights, plain(product(plain(root), plain(moment))), transposed(root), -0.5);
  // Only the lower triangle is read, and the rounding errors cancel only over both.
  weights = (weights + weights.transpose()).eval() / 2;
  weights.diagonal().array() += kJitter * weights.diagonal().mean();
  return contract_symmetric(kernel_, points_, weights, vector, input_count);
}

Vector InducingBasis::unexplained(const ConstView& inputs) const {
  constexpr Index kRowsInBlock = 256;
  require(usable_, "the covariance of the inducing points must be positive definite");
  Vector left(inputs.rows());
  parallel_blocks(inputs.rows(), kRowsInBlock, [&](Index top, Index count) {
    Tile tile(kernel_);
    const Features own = kernel_.features(inputs.middleRows(top, count));
    Matrix cross(count, size());
    fill_cross(tile, own, all_points(own), points_, all_points(points_), cross);
    solve_rows(cross, lower_);
    left.segment(top, count) = kernel_diagonal(tile, own, all_points(own)) - row_squares(cross);
  });
  return left;
}

GreedyChoice choose_greedily(const Kernel& kernel, const ConstView& candidates, Index most,
                             double enough) {
  const Features points = kernel.features(candidates);
  const Index count = points.cols();
  require(count > 0 && most > 0, "there must be a candidate to pick");
  Tile tile(kernel);
  Vector left = kernel_diagonal(tile, points, all_points(points));
  const double exhausted = kJitter * left.mean();
  // Distant candidates tie, and rounding must not be what decides between them.
  constexpr double kTieShare = 1e-4;
  Vector tie_break(count);
  for (Index i = 0; i < count; ++i) tie_break[i] = 1 + kTieShare * scrambled_uniform(i);
  Matrix basis(count, std::min(most, count));
  GreedyChoice choice;
  for (Index k = 0; k < basis.cols(); ++k) {
    Index pivot = 0;
    left.cwiseProduct(tie_break).maxCoeff(&pivot);
    if (k > 0 && (left[pivot] <= exhausted || choice.left.back() < enough)) break;
    const double root = std::sqrt(std::max(left[pivot], kTinyVariance));
    parallel_blocks(count, 1024, [&](Index top, Index rows) {
      Tile own(kernel);
      auto column = basis.block(top, k, rows, 1);
      fill_cross(own, points, {top, rows}, points, {pivot, 1}, column);
      for (Index j = 0; j < k; ++j) {
        routines().add_scaled(column.data(), -basis(pivot, j), &basis(top, j), rows);
      }
      column /= root;
    });
    left = (left - basis.col(k).cwiseAbs2()).cwiseMax(0);
    choice.rows.push_back(static_cast<int>(pivot));
    choice.left.push_back(left.mean());
  }
  return choice;
}

Cover cover_rows(const Kernel& kernel, Matrix points, Matrix inputs, double enough, Index most) {
  // Each round picks among a few thousand rows, and judges by their mean, so it aims well below.
  constexpr Index kCandidates = 5000;
  constexpr double kMeanShare = 0.1;
  // Under this multiple of the jitter, another point explains nothing more.
  constexpr double kLeastInJitters = 10;
  for (;;) {
    const InducingBasis basis(kernel, points);
    const Vector left = basis.unexplained(inputs);
    const double least =
        std::max(enough, kLeastInJitters * kJitter * row_squares(basis.lower()).mean());
    Rows open;
    for (int row = 0; row < left.size(); ++row) {
      if (left[row] > least) open.push_back(row);
    }
    if (open.empty() || points.rows() >= most) return {std::move(points), open.empty()};
    inputs = take_rows(inputs, open);
    const Matrix candidates =
        take_rows(inputs, evenly_spaced(order_by(scramble_rows(inputs)), kCandidates));
    const GreedyChoice choice =
        choose_greedily(kernel, candidates, most - points.rows(), kMeanShare * enough);
    points = stacked(points, take_rows(candidates, choice.rows));
  }
}

}  // namespace woodbury
