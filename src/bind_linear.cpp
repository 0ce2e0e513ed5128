// Bindings for linear/.
#include "convert.h"
#include "linalg/product.h"
#include "linear/evidence.h"
#include "linear/relevance.h"
#include "linear/summary.h"

using namespace woodbury;
using Rcpp::List;
using Rcpp::Named;

namespace {

Summary as_summary(SEXP summary) {
  return {as_number(field(summary, "weight")), as_vector(field(summary, "means")),
          as_matrix(field(summary, "lower"))};
}

List summary_to_r(const Summary& summary) {
  return List::create(Named("weight") = summary.weight, Named("means") = to_r(summary.means),
                      Named("lower") = to_r(summary.lower));
}

}  // namespace

// [[Rcpp::export(rng = false)]]
bool core_all_finite(const Rcpp::IntegerVector& settings, SEXP columns) {
  const Runtime runtime(as_options(settings));
  return all_finite(as_columns(columns));
}

// [[Rcpp::export(rng = false)]]
Rcpp::NumericMatrix core_to_matrix(const Rcpp::IntegerVector& settings, SEXP columns) {
  const Runtime runtime(as_options(settings));
  const Columns given = as_columns(columns);
  Output output(given.rows, given.count());
  read_all(given, output.view);
  return output.r;
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_column_moments(const Rcpp::IntegerVector& settings, SEXP columns, SEXP weights) {
  const Runtime runtime(as_options(settings));
  const ColumnMoments moments = column_moments(as_columns(columns), as_vector(weights));
  return List::create(Named("means") = to_r(moments.means),
                      Named("squares") = to_r(moments.squares));
}

// [[Rcpp::export(rng = false)]]
Rcpp::NumericVector core_combine(const Rcpp::IntegerVector& settings, SEXP columns,
                                 SEXP coefficients) {
  const Runtime runtime(as_options(settings));
  return to_r(combine(as_columns(columns), as_vector(coefficients)));
}

// [[Rcpp::export(rng = false)]]
Rcpp::NumericVector core_correlate(const Rcpp::IntegerVector& settings, SEXP columns, SEXP vector) {
  const Runtime runtime(as_options(settings));
  return to_r(correlate(as_columns(columns), as_vector(vector)));
}

// `second` may be NULL, for the rows' products with each other.
// [[Rcpp::export(rng = false)]]
Rcpp::NumericMatrix core_row_products(const Rcpp::IntegerVector& settings, SEXP first,
                                      SEXP second) {
  const Runtime runtime(as_options(settings));
  return to_r(Rf_isNull(second) ? row_gram(as_columns(first))
                                : row_products(as_columns(first), as_columns(second)));
}

// [[Rcpp::export(rng = false)]]
Rcpp::NumericVector core_solved_row_squares(const Rcpp::IntegerVector& settings, SEXP columns,
                                            double constant, SEXP lower) {
  const Runtime runtime(as_options(settings));
  return to_r(solved_row_squares(as_columns(columns), constant, as_matrix(lower)));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_summarise(const Rcpp::IntegerVector& settings, SEXP columns, SEXP weights) {
  const Runtime runtime(as_options(settings));
  return summary_to_r(summarise(as_columns(columns), as_vector(weights)));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_merge_summaries(const Rcpp::IntegerVector& settings, SEXP first, SEXP second) {
  const Runtime runtime(as_options(settings));
  return summary_to_r(merge(as_summary(first), as_summary(second)));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_tridiagonalise(const Rcpp::IntegerVector& settings, SEXP symmetric, SEXP vector) {
  const Runtime runtime(as_options(settings));
  const Tridiagonal reduced = tridiagonalise(as_matrix(symmetric), as_vector(vector));
  return List::create(Named("diagonal") = to_r(reduced.diagonal),
                      Named("below") = to_r(reduced.below),
                      Named("rotated") = to_r(reduced.rotated));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_evidence_parts(const Rcpp::IntegerVector& settings, SEXP reduced, SEXP ratios) {
  const Runtime runtime(as_options(settings));
  const EvidenceParts parts =
      evidence_parts({as_vector(field(reduced, "diagonal")), as_vector(field(reduced, "below")),
                      as_vector(field(reduced, "rotated"))},
                     as_vector(ratios));
  return List::create(Named("log_determinant") = to_r(parts.log_determinant),
                      Named("quadratic") = to_r(parts.quadratic));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_learn_relevance(const Rcpp::IntegerVector& settings, SEXP problem) {
  const Runtime runtime(as_options(settings));
  const Relevance found = learn_relevance(
      {as_matrix(field(problem, "columns")), as_vector(field(problem, "response")),
       as_number(field(problem, "leftover")), as_number(field(problem, "freedom")),
       as_number(field(problem, "noise_variance")), Rcpp::as<bool>(field(problem, "learn_noise")),
       as_number(field(problem, "threshold"))});
  return List::create(Named("variances") = to_r(found.variances),
                      Named("noise_variance") = found.noise_variance,
                      Named("converged") = found.converged);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_solve_gls(const Rcpp::IntegerVector& settings, SEXP lower, SEXP mean_columns,
                          SEXP response) {
  const Runtime runtime(as_options(settings));
  return to_r(solve_gls(as_matrix(lower), as_matrix(mean_columns), as_vector(response)));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_whiten_cross(const Rcpp::IntegerVector& settings, SEXP posterior, SEXP cross,
                             SEXP mean_columns) {
  const Runtime runtime(as_options(settings));
  Matrix whitened = as_matrix(cross);
  const Matrix restored =
      whiten_cross(as_matrix(field(posterior, "lower")), as_matrix(field(posterior, "spread")),
                   whitened, as_matrix(mean_columns));
  return List::create(Named("whitened") = to_r(whitened), Named("restored") = to_r(restored));
}

// [[Rcpp::export(rng = false)]]
Rcpp::NumericVector core_leave_one_out_precisions(const Rcpp::IntegerVector& settings,
                                                  SEXP posterior) {
  const Runtime runtime(as_options(settings));
  return to_r(leave_one_out_precisions(as_matrix(field(posterior, "lower")),
                                       as_matrix(field(posterior, "spread"))));
}
