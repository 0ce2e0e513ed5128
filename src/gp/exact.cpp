#include "gp/exact.h"

#include "kernel/matrices.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linear/gls.h"
#include "support/large_matrix.h"

namespace woodbury {

bool factorise_covariance(const Kernel& kernel, const Features& points,
                          const ConstVectorView& noise_variances, View factor, Index done) {
  const Index added = points.cols() - done;
  require(added >= 0 && noise_variances.size() == points.cols() && factor.rows() == points.cols(),
          "each point must have one noise variance");
  fill_lower(kernel, points, factor, done);
  factor.diagonal().tail(added) += noise_variances.tail(added);
  return extend_cholesky(factor, done);
}

// With U = L^-T and E = U * spread, Q = U U' - E E'. The gradient contracts W = (a a' - Q) / 2
// with dC, and the average information is v' Q v / 2 for v = dC a.
Score exact_score(const Kernel& kernel, const Observations& data, bool with_gradient) {
  data.check();
  const Index rows = data.count();
  const Features points = kernel.features(data.inputs);
  Matrix work = large_matrix(rows, rows);
  Score score;
  if (!factorise_covariance(kernel, points, data.noise_variances, work)) return score;
  const Posterior posterior = solve_gls(work, data.mean_columns, data.response);
  score.value = posterior.log_evidence;
  if (!with_gradient) return score;

  const Index flat = data.mean_columns.cols();
  const Matrix root = inverse_root(work);
  Matrix low_rank(rows, flat + 1);
  set_product(low_rank.leftCols(flat), plain(root), plain(posterior.spread.topRows(rows)));
  low_rank.col(flat) = posterior.weights;
  set_product(work, plain(root), transposed(root), -0.5, Shape::kLowerFromUpper);
  add_product(work, plain(low_rank), transposed(low_rank), 0.5, Shape::kLower);
  const Contraction sums = contract_symmetric(kernel, points, work, posterior.weights, 0);

  const Index noise_count = data.noise_basis.cols();
  const Matrix by_noise = 2 * data.noise_variances.asDiagonal() * data.noise_basis;
  score.gradient.resize(kernel.free_count() + noise_count);
  score.gradient.head(kernel.free_count()) = sums.parameters;
  score.gradient.tail(noise_count) = product(transposed(by_noise), plain(Vector(work.diagonal())));
  Matrix moved(rows, score.gradient.size());
  moved.leftCols(kernel.free_count()) = sums.row_products;
  moved.rightCols(noise_count) = posterior.weights.asDiagonal() * by_noise;
  score.information =
      (outer_square(transposed(product(transposed(root), plain(moved)))) -
       outer_square(transposed(product(transposed(low_rank.leftCols(flat)), plain(moved))))) /
      2;
  return score;
}

}  // namespace woodbury
