// Bindings for Gaussian process prediction. `wanted` is "mean", "variance", "covariance" or
// "deviations", the last of which turns `normals` into draws.
#include <string>

#include "convert.h"
#include "gp/predict_global.h"
#include "gp/predict_local.h"

using namespace woodbury;

namespace {

TargetRequest as_request(SEXP target) {
  return {as_matrix(field(target, "inputs")),    as_matrix(field(target, "mean_columns")),
          as_vector(field(target, "included")),  as_vector(field(target, "averaged")),
          as_matrix(field(target, "reference")), as_matrix(field(target, "directions"))};
}

template <typename Predictor>
SEXP answer(const Predictor& predictor, const std::string& wanted, SEXP normals) {
  if (wanted == "covariance") return to_r(predictor.covariance());
  if (wanted == "deviations") return to_r(predictor.deviations(as_matrix(normals)));
  const Moments moments = predictor.moments(wanted == "variance");
  return Rcpp::List::create(Rcpp::Named("mean") = to_r(moments.mean),
                            Rcpp::Named("variance") = to_r(moments.variance));
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP core_predict_global(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP posterior,
                         SEXP target, const std::string& wanted, SEXP normals) {
  const Runtime runtime(as_options(settings));
  const Kernel covariance = as_kernel(kernel);
  const GlobalPosterior known{
      as_matrix(field(posterior, "inputs")), as_matrix(field(posterior, "lower")),
      as_vector(field(posterior, "weights")), as_vector(field(posterior, "coefficients")),
      as_matrix(field(posterior, "spread"))};
  const TargetRequest request = as_request(target);
  return answer(GlobalPredictor(covariance, known, request), wanted, normals);
}

// [[Rcpp::export(rng = false)]]
SEXP core_predict_local(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP posterior,
                        SEXP target, const std::string& wanted, SEXP normals) {
  const Runtime runtime(as_options(settings));
  const Kernel covariance = as_kernel(kernel);
  const LocalPosterior known{
      as_observations(field(posterior, "data")),  as_vector(field(posterior, "coefficients")),
      as_matrix(field(posterior, "spread")),      Rcpp::as<Rows>(field(posterior, "anchors")),
      Rcpp::as<int>(field(target, "neighbours")), as_vector(field(target, "searched")),
      Rcpp::as<bool>(field(target, "leave_out"))};
  const TargetRequest request = as_request(target);
  return answer(LocalPredictor(covariance, known, request), wanted, normals);
}
