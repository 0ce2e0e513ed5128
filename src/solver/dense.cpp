// With Q = U U' - E E' and A = Q Y for d columns, the gradient contracts W = (A A' - d Q) / 2 with
// dC. The average information is v' Q v / 2 for v = dC a, where a is the sum of A's columns: they
// are independent, so that has the same expectation as a sum over them.
#include "solver/dense.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/large_matrix.h"
#include "support/parallel.h"
#include "support/rows.h"
#include "support/scramble.h"

namespace woodbury {
namespace {
constexpr Index kColumnsToCopy = 512;
}

double DenseSolver::condition(const Sites& sites) {
  observe(sites);
  const Index count = rows().count();
  const ConstMap done = known_["lower"].matrix();
  require(count > 0 && done.rows() == done.cols() && done.rows() <= count,
          "the factor must match the rows");
  root_ = Matrix();
  if (square_.rows() != count) square_ = large_matrix(count, count);
  parallel_blocks(done.cols(), kColumnsToCopy, [&](Index first, Index width) {
    const Index height = done.rows() - first;
    square_.block(0, first, first, width).setZero();
    square_.block(first, first, height, width) = done.block(first, first, height, width);
  });
  points_ = kernel().features(rows().inputs);
  fill_lower(kernel(), points_, square_, done.rows());
  square_.diagonal().tail(count - done.rows()) += noise_.tail(count - done.rows());
  factorised_ = extend_cholesky(square_, done.rows());
  if (!factorised_) {
    // The next attempt has more jitter, which the known rows lack.
    known_ = {};
    return kNaN;
  }
  fit_ = solve_gls(square_, rows().flat_columns, response_);
  return fit_.log_evidence() + (has_gaps() ? invert_with_gaps() : 0);
}

void DenseSolver::invert(double scale) {
  if (root_.size() == 0) root_ = inverse_root(square_);
  flat_part_ = fit_.flat_part(root_);
  weights_ = product(plain(root_), plain(fit_.whitened));
  set_product(square_, plain(root_), transposed(root_), scale, Shape::kLowerFromUpper);
  factorised_ = false;
}

// A column with missing rows M needs no factor of its own. Its precision over the observed rows,
// padded with zeros, is Q - Q[, M] Q[M, M]^-1 Q[M, ], and its log determinant gains log |Q[M, M]|.
double DenseSolver::invert_with_gaps() {
  invert(1);
  Matrix& precision = square_;
  add_product(precision, plain(flat_part_), transposed(flat_part_), -1, Shape::kLower);
  mirror_lower(precision);
  Matrix inner = Matrix::Zero(precision.rows(), precision.rows());
  Matrix fills = Matrix::Zero(precision.rows(), weights_.cols());
  double gained = 0;
  for (Index column = 0; column < weights_.cols(); ++column) {
    const Rows& missing = missing_[column];
    const Index count = length(missing);
    Matrix block(count, count);
    Vector fill = take_rows(weights_.col(column), missing);
    for (Index j = 0; j < count; ++j) block.col(j) = take_rows(precision.col(missing[j]), missing);
    if (!cholesky(block)) return kNaN;
    solve_forward(block, fill);
    gained +=
        (static_cast<double>(count) * kLogTwoPi - log_determinant(block) + fill.squaredNorm()) / 2;
    solve_backward(block, fill);
    const Matrix inverse = inverse_from_cholesky(block);
    for (Index j = 0; j < count; ++j) {
      fills(missing[j], column) = fill[j];
      for (Index i = 0; i < count; ++i) inner(missing[i], missing[j]) += inverse(i, j);
    }
  }
  add_product(weights_, plain(precision), plain(fills), -1);
  const Matrix half = product(plain(precision), plain(inner));
  set_product(inner, plain(half), plain(precision), 1, Shape::kLower);
  precision -= inner / static_cast<double>(weights_.cols());
  return gained;
}

const Matrix& DenseSolver::exact_sensitivity() {
  const auto columns = static_cast<double>(response_.cols());
  if (has_gaps()) {
    square_ *= -columns / 2;
  } else {
    invert(-columns / 2);
  }
  const Matrix low_rank =
      has_gaps() ? weights_ : side_by_side(weights_, std::sqrt(columns) * flat_part_);
  add_product(square_, plain(low_rank), transposed(low_rank), 0.5, Shape::kLower);
  return square_;
}

// Random signs z, made orthogonal to the flat columns, give U z the covariance Q.
const Matrix& DenseSolver::sketched_sensitivity() {
  require(response_.cols() == 1 && !has_gaps(), "a sketch needs one complete response");
  const Index count = rows().count();
  const double size = 1 / std::sqrt(static_cast<double>(probes_));
  Matrix signs(probes_, count);
  for (Index k = 0; k < signs.size(); ++k) signs(k) = (scramble(k) & 1U) != 0 ? size : -size;
  const auto flat = fit_.restoring.topRows(count);
  add_product(signs, plain(product(plain(signs), plain(flat))), transposed(flat), -1);
  solve_rows_backward(signs, square_);
  weights_ = fit_.weights(square_);
  if (sketch_.rows() != count) sketch_ = large_matrix(count, count);
  set_product(sketch_, plain(side_by_side(weights_, -signs.transpose())),
              transposed(side_by_side(weights_, signs.transpose())), 0.5, Shape::kLower);
  return sketch_;
}

Matrix DenseSolver::quadratic_form(const Matrix& columns) const {
  Matrix whitened = columns.transpose();
  if (factorised_) {
    solve_rows(whitened, square_);
  } else {
    set_product(whitened, transposed(columns), plain(root_));
  }
  const Matrix flat = product(plain(whitened), plain(fit_.restoring.topRows(columns.rows())));
  return outer_square(plain(whitened)) - outer_square(plain(flat));
}

Derivatives DenseSolver::differentiate(const Sites& sites, const Wanted& wanted) {
  Derivatives result;
  result.value = wanted.is_conditioned && factorised_ ? fit_.log_evidence() : condition(sites);
  if (std::isnan(result.value)) return result;
  const Matrix& sensitivity = probes_ > 0 ? sketched_sensitivity() : exact_sensitivity();
  const Vector probe = wanted.information ? Vector(weights_.rowwise().sum()) : Vector();
  const Contraction sums = contract_symmetric(kernel(), points_, sensitivity, probe,
                                              wanted.by_inputs ? rows().inputs.cols() : 0);
  const Matrix by_noise = 2 * noise_.asDiagonal() * wanted.noise_basis;
  result.gradient =
      join(sums.parameters,
           Vector(product(transposed(by_noise), plain(Vector(sensitivity.diagonal())))));
  result.by_inputs = sums.row_inputs;
  if (!wanted.information) return result;
  result.information =
      quadratic_form(side_by_side(sums.row_products, probe.asDiagonal() * by_noise)) / 2;
  return result;
}

ResponsePrecision response_precision(const Matrix& root, const Gls& fit, double scale) {
  const Vector unrestricted = row_squares(root) / scale;
  return {product(plain(root), plain(fit.whitened)) / scale,
          unrestricted - row_squares(fit.flat_part(root)) / scale, unrestricted};
}

Moments DenseSolver::leave_out(const Sites& sites) const {
  require(factorised_, "leaving rows out needs a factor, and a response without gaps");
  if (root_.size() == 0) root_ = inverse_root(square_);
  return response_precision(root_, fit_).leave_out(sites);
}

Record DenseSolver::posterior() {
  if (!factorised_) return {};
  factorised_ = false;
  Record result = Record::list({{"inputs", rows().inputs},
                                {"weights", fit_.weights(square_)},
                                {"coefficients", fit_.coefficients},
                                {"restoring", fit_.restoring}});
  return result.set("lower", std::move(square_));
}

Expansion DenseSolver::expansion() {
  require(flat_count() == 0, "an expansion has no flat columns");
  if (factorised_) invert(1);
  mirror_lower(square_);
  return {rows().inputs, weights_, std::move(square_)};
}

}  // namespace woodbury
