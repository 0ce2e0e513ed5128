#include "linear/gls.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/qr.h"

namespace woodbury {

Posterior solve_gls(const ConstView& lower, const ConstView& mean_columns,
                    const ConstVectorView& response) {
  const Index rows = lower.rows();
  const Index flat = mean_columns.cols();
  require(mean_columns.rows() == rows && response.size() == rows,
          "the response and the mean's columns must match the covariance");
  Matrix whitened(flat + 1, rows);
  whitened.topRows(flat) = mean_columns.transpose();
  whitened.row(flat) = response;
  solve_rows(whitened, lower);
  whitened.transposeInPlace();
  const Matrix triangle = triangle_of(whitened);
  const auto mean_factor = triangle.topLeftCorner(flat, flat);

  Posterior posterior;
  posterior.coefficients = triangle.row(flat).head(flat);
  solve_backward(mean_factor, posterior.coefficients);
  posterior.weights = whitened.col(flat);
  add_product(posterior.weights, plain(whitened.leftCols(flat)), plain(posterior.coefficients), -1);
  solve_backward(lower, posterior.weights);
  posterior.spread.resize(rows + flat, flat);
  posterior.spread.topRows(rows) = -whitened.leftCols(flat);
  posterior.spread.bottomRows(flat).setIdentity();
  solve_rows(posterior.spread, mean_factor);
  posterior.quadratic = triangle(flat, flat) * triangle(flat, flat);
  posterior.log_evidence = -(static_cast<double>(rows - flat) * kLogTwoPi + log_determinant(lower) +
                             log_determinant(mean_factor) + posterior.quadratic) /
                           2;
  return posterior;
}

Matrix whiten_cross(const ConstView& lower, const ConstView& spread, const View& cross,
                    const ConstView& mean_columns) {
  require(spread.rows() == cross.cols() + mean_columns.cols(),
          "the posterior must match the mean's columns");
  solve_rows(cross, lower);
  Matrix restored = product(plain(cross), plain(spread.topRows(cross.cols())));
  add_product(restored, plain(mean_columns), plain(spread.bottomRows(mean_columns.cols())));
  return restored;
}

Vector leave_one_out_precisions(const ConstView& lower, const ConstView& spread) {
  require(lower.rows() == lower.cols() && spread.rows() >= lower.rows(),
          "the posterior must match its factor");
  const Matrix root = inverse_root(lower);
  return row_squares(root) - row_squares(product(plain(root), plain(spread.topRows(lower.rows()))));
}

}  // namespace woodbury
