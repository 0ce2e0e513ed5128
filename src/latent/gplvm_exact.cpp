// A column with missing rows M needs no factor of its own. With P = C^-1, the inverse over its
// observed rows, padded with zeros, is P - P[, M] P[M, M]^-1 P[M, ], and its log determinant is
// log |C| + log |P[M, M]|.
#include <cmath>

#include "gp/exact.h"
#include "kernel/matrices.h"
#include "latent/gplvm.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/large_matrix.h"

namespace woodbury {
namespace {

// Turns `precision` into the mean of the columns' padded inverses and corrects `weights`.
// Returns the sum of log |P[M, M]|.
double allow_for_gaps(const Gaps& gaps, Matrix& precision, Matrix& weights) {
  mirror_lower(precision);
  const Index rows = precision.rows();
  Matrix inner = Matrix::Zero(rows, rows);
  Matrix fills = Matrix::Zero(rows, weights.cols());
  double log_determinants = 0;
  for (Index column = 0; column < weights.cols(); ++column) {
    const Rows& missing = gaps.missing[column];
    const Index count = length(missing);
    Matrix block(count, count);
    Vector fill(count);
    for (Index j = 0; j < count; ++j) {
      fill[j] = weights(missing[j], column);
      for (Index i = 0; i < count; ++i) block(i, j) = precision(missing[i], missing[j]);
    }
    if (!cholesky(block)) return std::numeric_limits<double>::quiet_NaN();
    log_determinants += log_determinant(block);
    solve_forward(block, fill);
    solve_backward(block, fill);
    const Matrix inverse = inverse_from_cholesky(block);
    for (Index j = 0; j < count; ++j) {
      fills(missing[j], column) = fill[j];
      for (Index i = 0; i < count; ++i) inner(missing[i], missing[j]) += inverse(i, j);
    }
  }
  add_product(weights, plain(precision), plain(fills), -1);
  const Matrix half = product(plain(precision), plain(inner));
  set_product(inner, plain(half), plain(precision), 1, Shape::kLower);
  precision -= inner / static_cast<double>(weights.cols());
  return log_determinants;
}

}  // namespace

Gaps::Gaps(const LatentData& data)
    : filled(data.values),
      missing(data.values.cols()),
      observed_cells(static_cast<double>(data.values.size())) {
  require(data.values.size() > 0 && data.positions.rows() == data.values.rows(),
          "each row must have one position");
  for (Index j = 0; j < filled.cols(); ++j) {
    for (Index i = 0; i < filled.rows(); ++i) {
      if (!std::isnan(filled(i, j))) continue;
      filled(i, j) = 0;
      missing[j].push_back(static_cast<int>(i));
      --observed_cells;
    }
  }
}

LatentScore gplvm_exact(const Kernel& kernel, const LatentData& data, bool with_map) {
  const Gaps gaps(data);
  const Index rows = data.values.rows();
  const auto columns = static_cast<double>(data.values.cols());
  const Features points = kernel.features(data.positions);
  LatentScore score;
  Matrix work = large_matrix(rows, rows);
  if (!factorise_covariance(kernel, points, Vector::Constant(rows, data.noise_variance), work))
    return score;
  double log_determinants = columns * log_determinant(work);
  // W = (A A' - columns * P) / 2. Without gaps or a map, P is scaled as it is made.
  const bool has_gaps = gaps.observed_cells < static_cast<double>(data.values.size());
  const bool needs_precision = has_gaps || with_map;
  {
    const Matrix root = inverse_root(work);
    score.weights = product(plain(root), plain(product(transposed(root), plain(gaps.filled))));
    set_product(work, plain(root), transposed(root), needs_precision ? 1 : -columns / 2,
                Shape::kLowerFromUpper);
  }
  if (has_gaps) log_determinants += allow_for_gaps(gaps, work, score.weights);
  if (with_map) {
    mirror_lower(work);
    score.reduction = work;
  }
  if (needs_precision) work *= -columns / 2;
  add_product(work, plain(score.weights), transposed(score.weights), 0.5, Shape::kLower);
  score.value = -(gaps.observed_cells * kLogTwoPi + log_determinants +
                  score.weights.cwiseProduct(gaps.filled).sum()) /
                2;

  const Contraction sums =
      contract_symmetric(kernel, points, work, Vector(), data.positions.cols());
  score.gradient.resize(kernel.free_count() + 1);
  score.gradient.head(kernel.free_count()) = sums.parameters;
  score.gradient[kernel.free_count()] = 2 * data.noise_variance * work.trace();
  score.by_positions = sums.row_inputs;
  return score;
}

}  // namespace woodbury
