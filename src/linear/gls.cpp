#include "linear/gls.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/qr.h"
#include "support/rows.h"

namespace woodbury {

Gls solve_gls(const Root& lower, const ConstView& flat_columns, const ConstView& response) {
  const Index rows = lower.size();
  const Index flat = flat_columns.cols();
  require(flat_columns.rows() == rows && response.rows() == rows,
          "the response and the mean's columns must match the covariance");
  Matrix solved = side_by_side(flat_columns, response).transpose();
  lower.solve_rows(solved);
  solved.transposeInPlace();
  const Matrix triangle = triangle_of(solved.leftCols(flat));

  Gls fit{Matrix::Zero(flat, response.cols()), solved.rightCols(response.cols()),
          Matrix(rows + flat, flat), lower.log_determinant() + log_determinant(triangle)};
  if (flat == 0) return fit;
  fit.restoring.topRows(rows) = -solved.leftCols(flat);
  fit.restoring.bottomRows(flat).setIdentity();
  solve_rows(fit.restoring, triangle);
  // The top rows are orthonormal but for rounding, which a second projection removes.
  for (int projection = 0; projection < 2; ++projection) {
    const Matrix along = product(transposed(fit.restoring.topRows(rows)), plain(fit.whitened));
    add_product(fit.whitened, plain(fit.restoring.topRows(rows)), plain(along), -1);
    add_product(fit.coefficients, plain(fit.restoring.bottomRows(flat)), plain(along), -1);
  }
  return fit;
}

double Gls::log_evidence(double scale) const {
  const auto freedom = static_cast<double>(whitened.rows() - coefficients.rows());
  const double each = freedom * (kLogTwoPi + std::log(scale)) + log_determinant;
  return -(static_cast<double>(whitened.cols()) * each + whitened.squaredNorm() / scale) / 2;
}

Matrix Gls::weights(const Root& lower) const {
  Matrix result = whitened;
  for (Index j = 0; j < result.cols(); ++j) lower.solve_backward(result.col(j));
  return result;
}

Matrix Gls::flat_part(const Matrix& inverse_root) const {
  return product(plain(inverse_root), plain(restoring.topRows(whitened.rows())));
}

Matrix whiten_cross(const Root& lower, const ConstView& restoring, const View& cross,
                    const ConstView& flat_columns) {
  require(restoring.rows() == cross.cols() + flat_columns.cols(),
          "the posterior must match the mean's columns");
  lower.solve_rows(cross);
  Matrix restored = product(plain(cross), plain(restoring.topRows(cross.cols())));
  add_product(restored, plain(flat_columns), plain(restoring.bottomRows(flat_columns.cols())));
  return restored;
}

}  // namespace woodbury
