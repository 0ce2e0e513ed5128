// Conversions between R's objects and the core's. Each checks types, so that a damaged fit gives
// an error rather than a bad read.
#pragma once

#include <Rcpp.h>

#include "gp/observations.h"
#include "linear/columns.h"
#include "linear/gls.h"
#include "support/parallel.h"

namespace woodbury {

// Views of R's own memory. A vector counts as a matrix of one column, and NULL as empty.
ConstMap as_matrix(SEXP values);
ConstVectorMap as_vector(SEXP values);
double as_number(SEXP value);

SEXP field(SEXP list, const char* name);

// `settings` is c(threads, whether the vector path is allowed).
RuntimeOptions as_options(const Rcpp::IntegerVector& settings);
Kernel as_kernel(SEXP kernel);
Observations as_observations(SEXP data);
// A list of `blocks` (vectors and matrices) and `rows`, and optionally `kept` (the positions of
// the columns to use), with `origin` and `scale` for those.
Columns as_columns(SEXP columns);

Rcpp::NumericMatrix to_r(const Matrix& matrix);
Rcpp::NumericVector to_r(const Vector& vector);
Rcpp::List to_r(const Posterior& posterior);
Rcpp::List to_r(const Score& score);

// A new R matrix, with a view for the core to fill.
struct Output {
  Output(Index rows, Index columns);

  Rcpp::NumericMatrix r;
  Eigen::Map<Matrix> view;
};

}  // namespace woodbury
