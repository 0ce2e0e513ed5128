// Dense algebra for R code, which would otherwise run on whatever BLAS R was built with.
#include "convert.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/qr.h"
#include "linalg/routines.h"
#include "linalg/spectrum.h"
#include "linalg/trust_step.h"
#include "support/scramble.h"

using namespace woodbury;

// [[Rcpp::export(rng = false)]]
bool core_uses_avx2(const Rcpp::IntegerVector& settings) {
  const Runtime runtime(as_options(settings));
  return use_avx2();
}

// [[Rcpp::export(rng = false)]]
Rcpp::NumericMatrix core_product(const Rcpp::IntegerVector& settings, SEXP left, SEXP right,
                                 bool transpose_left = false, bool transpose_right = false) {
  const Runtime runtime(as_options(settings));
  const Factor first = transpose_left ? transposed(as_matrix(left)) : plain(as_matrix(left));
  const Factor second = transpose_right ? transposed(as_matrix(right)) : plain(as_matrix(right));
  Output output(first.rows, second.columns);
  set_product(output.view, first, second);
  return output.r;
}

// Extends the Cholesky factor `known` by `rows`, the last rows of a symmetric matrix. NULL if
// that matrix is singular.
// [[Rcpp::export(rng = false)]]
SEXP core_cholesky(const Rcpp::IntegerVector& settings, SEXP rows, SEXP known) {
  const Runtime runtime(as_options(settings));
  const ConstMap added = as_matrix(rows);
  const ConstMap done = as_matrix(known);
  require(done.rows() == done.cols() && added.cols() == done.rows() + added.rows(),
          "the new rows must complete a square matrix");
  Output output(added.cols(), added.cols());
  output.view.topLeftCorner(done.rows(), done.rows()) = done;
  output.view.bottomRows(added.rows()) = added;
  return extend_cholesky(output.view, done.rows()) ? SEXP(output.r) : R_NilValue;
}

// [[Rcpp::export(rng = false)]]
Rcpp::NumericMatrix core_solve_rows(const Rcpp::IntegerVector& settings, SEXP values, SEXP lower) {
  const Runtime runtime(as_options(settings));
  const ConstMap given = as_matrix(values);
  Output output(given.rows(), given.cols());
  output.view = given;
  solve_rows(output.view, as_matrix(lower));
  return output.r;
}

// [[Rcpp::export(rng = false)]]
Rcpp::NumericMatrix core_semidefinite_root(const Rcpp::IntegerVector& settings, SEXP covariance) {
  const Runtime runtime(as_options(settings));
  const ConstMap given = as_matrix(covariance);
  require(given.rows() == given.cols(), "a covariance matrix must be square");
  return to_r(semidefinite_root(given));
}

// [[Rcpp::export(rng = false)]]
Rcpp::NumericMatrix core_absorb_rows(const Rcpp::IntegerVector& settings, SEXP lower, SEXP rows) {
  const Runtime runtime(as_options(settings));
  Matrix triangle = as_matrix(lower);
  Matrix added = as_matrix(rows);
  absorb_rows(triangle, added);
  return to_r(triangle);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_spectrum(const Rcpp::IntegerVector& settings, SEXP symmetric) {
  const Runtime runtime(as_options(settings));
  const ConstMap given = as_matrix(symmetric);
  require(given.size() > 0 && given.rows() == given.cols(), "a symmetric matrix must be square");
  const Spectrum spectrum = full_spectrum(given);
  return Rcpp::List::create(Rcpp::Named("values") = to_r(spectrum.values),
                            Rcpp::Named("vectors") = to_r(spectrum.vectors));
}

// The `step` from a score, and the `gain` that it promises. `secants` has a column for each recent
// step, with the fall in the gradient over it below.
// [[Rcpp::export(rng = false)]]
Rcpp::List core_trust_step(const Rcpp::IntegerVector& settings, SEXP score, SEXP secants,
                           double radius, SEXP low, SEXP high) {
  const Runtime runtime(as_options(settings));
  QuadraticModel model{as_vector(field(score, "gradient")), as_matrix(field(score, "information"))};
  const ConstMap recent = as_matrix(secants);
  const Index size = model.gradient.size();
  require(model.curvature.rows() == size && model.curvature.cols() == size &&
              as_vector(low).size() == size && as_vector(high).size() == size &&
              (recent.size() == 0 || recent.rows() == 2 * size),
          "the parts of a search must agree in size");
  // Where a parameter barely matters its information vanishes faster than its gradient, and a bare
  // Newton step would be spent on that parameter alone.
  model.curvature.diagonal() += 0.2 * model.gradient.cwiseAbs();
  for (Index j = 0; recent.size() > 0 && j < recent.cols(); ++j) {
    model.correct(recent.col(j).head(size), recent.col(j).tail(size));
  }
  const Vector step = trust_step(model, radius, as_vector(low), as_vector(high));
  return Rcpp::List::create(Rcpp::Named("step") = to_r(step),
                            Rcpp::Named("gain") = model.gain(step));
}

// A repeatable uniform number for each row, which depends on that row's values alone.
// [[Rcpp::export(rng = false)]]
Rcpp::NumericVector core_scramble_rows(const Rcpp::IntegerVector& settings, SEXP values) {
  const Runtime runtime(as_options(settings));
  const ConstMap rows = as_matrix(values);
  Vector uniform(rows.rows());
  for (Index i = 0; i < rows.rows(); ++i) {
    std::uint64_t key = 0;
    for (Index j = 0; j < rows.cols(); ++j) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, rows.col(j).data() + i, sizeof bits);
      key = scramble(key ^ bits);
    }
    uniform[i] = scrambled_uniform(key);
  }
  return to_r(uniform);
}
