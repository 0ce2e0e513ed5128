// Bindings for kernel matrices and for fitting Gaussian processes. Neighbour lists and orderings
// count from 0, since R only passes them back.
#include "convert.h"
#include "gp/exact.h"
#include "gp/inducing.h"
#include "gp/neighbours.h"
#include "gp/vecchia.h"
#include "kernel/periodogram.h"
#include "linalg/product.h"

using namespace woodbury;
using Rcpp::List;
using Rcpp::Named;

// `columns` may be NULL, for the covariances of the rows with each other.
// [[Rcpp::export(rng = false)]]
Rcpp::NumericMatrix core_kernel_matrix(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP rows,
                                       SEXP columns) {
  const Runtime runtime(as_options(settings));
  const Kernel covariance = as_kernel(kernel);
  const Features points = covariance.features(as_matrix(rows));
  const Features others = Rf_isNull(columns) ? points : covariance.features(as_matrix(columns));
  Output output(points.cols(), others.cols());
  fill_cross(covariance, points, others, output.view);
  return output.r;
}

// [[Rcpp::export(rng = false)]]
Rcpp::NumericVector core_periodogram(const Rcpp::IntegerVector& settings, SEXP x, SEXP values,
                                     double step, int count) {
  const Runtime runtime(as_options(settings));
  return to_r(periodogram(as_vector(x), as_vector(values), step, count));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_exact_score(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP data,
                            bool with_gradient) {
  const Observations rows = as_observations(data);
  // Starting a thread costs more than it saves on so short a pass.
  constexpr Index kRowsForThreads = 280;
  RuntimeOptions options = as_options(settings);
  if (rows.count() < kRowsForThreads) options.threads = 1;
  const Runtime runtime(options);
  return to_r(exact_score(as_kernel(kernel), rows, with_gradient));
}

// The Cholesky factor of K + noise, extending the factor `known` of the first rows. NULL on
// failure.
// [[Rcpp::export(rng = false)]]
SEXP core_exact_factor(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP data, SEXP known) {
  const Runtime runtime(as_options(settings));
  const Kernel covariance = as_kernel(kernel);
  const Observations rows = as_observations(data);
  const ConstMap done = as_matrix(known);
  require(done.rows() == done.cols() && done.rows() <= rows.count(),
          "the factor must match the rows");
  Output output(rows.count(), rows.count());
  output.view.topLeftCorner(done.rows(), done.rows()) = done;
  const bool factorised = factorise_covariance(covariance, covariance.features(rows.inputs),
                                               rows.noise_variances, output.view, done.rows());
  return factorised ? SEXP(output.r) : R_NilValue;
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_choose_points(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP candidates,
                              int most, double enough) {
  const Runtime runtime(as_options(settings));
  GreedyChoice choice = choose_greedily(as_kernel(kernel), as_matrix(candidates), most, enough);
  for (int& row : choice.rows) ++row;
  return List::create(Named("rows") = choice.rows, Named("left") = choice.left);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_inducing_score(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP data,
                               SEXP points, bool with_gradient, bool by_points) {
  const Runtime runtime(as_options(settings));
  const InducingGradient gradient =
      by_points ? InducingGradient::kPointsToo : InducingGradient::kParameters;
  return to_r(inducing_score(as_kernel(kernel), as_matrix(points), as_observations(data),
                             with_gradient ? gradient : InducingGradient::kNone));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_inducing_sums(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP data,
                              SEXP points) {
  const Runtime runtime(as_options(settings));
  const Kernel covariance = as_kernel(kernel);
  const InducingBasis basis(covariance, as_matrix(points));
  require(basis.usable(), "the covariance of the inducing points must be positive definite");
  const InducingSums sums = inducing_sums(covariance, basis, as_observations(data));
  return List::create(Named("gram") = to_r(sums.gram), Named("penalty") = sums.penalty);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_inducing_posterior(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP sums,
                                   SEXP points) {
  const Runtime runtime(as_options(settings));
  const Kernel covariance = as_kernel(kernel);
  const InducingBasis basis(covariance, as_matrix(points));
  List posterior = to_r(inducing_posterior(
      basis, {as_matrix(field(sums, "gram")), as_number(field(sums, "penalty"))}));
  posterior["lower"] = to_r(basis.lower());
  return posterior;
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_condition_in_order(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP inputs,
                                   int neighbours, int terms, std::vector<int> order) {
  const Runtime runtime(as_options(settings));
  const Kernel covariance = as_kernel(kernel);
  const Conditioning sets = condition_in_order(covariance, covariance.features(as_matrix(inputs)),
                                               neighbours, terms, order);
  const Rcpp::IntegerMatrix lists(static_cast<int>(sets.neighbours.rows()),
                                  static_cast<int>(sets.neighbours.cols()), sets.neighbours.data());
  return List::create(Named("order") = order, Named("targets") = sets.targets,
                      Named("neighbours") = lists);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_vecchia_score(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP data,
                              SEXP sets, bool with_gradient) {
  const Runtime runtime(as_options(settings));
  const Rcpp::IntegerVector targets(field(sets, "targets"));
  const Rcpp::IntegerMatrix neighbours(field(sets, "neighbours"));
  const VecchiaFit fit = vecchia_score(
      as_kernel(kernel), as_observations(data),
      Eigen::Map<const Eigen::VectorXi>(targets.begin(), targets.size()),
      Eigen::Map<const RowMatrix>(neighbours.size() > 0 ? neighbours.begin() : nullptr,
                                  neighbours.nrow(), neighbours.ncol()),
      with_gradient);
  List result = to_r(fit.score);
  result["coefficients"] = to_r(fit.coefficients);
  result["spread"] = to_r(fit.spread);
  return result;
}
