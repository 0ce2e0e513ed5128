// Bindings for latent/.
#include <numeric>

#include "convert.h"
#include "latent/dual_ppca.h"
#include "latent/gplvm.h"
#include "latent/gplvm_map.h"
#include "latent/principal.h"

using namespace woodbury;
using Rcpp::List;
using Rcpp::Named;

namespace {

PpcaModel as_ppca(SEXP model) {
  return {as_vector(field(model, "mean")), as_matrix(field(model, "loadings")),
          as_number(field(model, "noise_variance"))};
}

LatentMap as_map(const Kernel& kernel, SEXP map) {
  return {kernel, as_matrix(field(map, "points")), as_matrix(field(map, "weights")),
          as_matrix(field(map, "reduction"))};
}

List placement_to_r(const Placement& placement) {
  return List::create(Named("positions") = to_r(placement.positions),
                      Named("covariances") = to_r(placement.covariances));
}

List modes_to_r(const std::vector<Mode>& modes, Index size) {
  Placement placement{Matrix(length(modes), size), Matrix(length(modes), size * size)};
  Vector rows(length(modes));
  Vector shares(length(modes));
  for (Index k = 0; k < length(modes); ++k) {
    placement.positions.row(k) = modes[k].position;
    placement.covariances.row(k) = ConstVectorMap(modes[k].covariance.data(), size * size);
    rows[k] = static_cast<double>(modes[k].row + 1);
    shares[k] = modes[k].share;
  }
  List result = placement_to_r(placement);
  result["row"] = to_r(rows);
  result["share"] = to_r(shares);
  return result;
}

}  // namespace

// [[Rcpp::export(rng = false)]]
Rcpp::List core_principal_axes(const Rcpp::IntegerVector& settings, SEXP data, int count) {
  const Runtime runtime(as_options(settings));
  const Principal found = principal_axes(as_matrix(data), count);
  return List::create(Named("squares") = to_r(found.squares), Named("axes") = to_r(found.axes),
                      Named("scores") = to_r(found.scores), Named("leftover") = found.leftover);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_ppca_step(const Rcpp::IntegerVector& settings, SEXP model, SEXP data,
                          bool learn_mean) {
  const Runtime runtime(as_options(settings));
  const PpcaStep step = ppca_step(as_ppca(model), as_matrix(data), learn_mean);
  return List::create(Named("log_likelihood") = step.log_likelihood,
                      Named("mean") = to_r(step.next.mean),
                      Named("loadings") = to_r(step.next.loadings),
                      Named("noise_variance") = step.next.noise_variance);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_ppca_place(const Rcpp::IntegerVector& settings, SEXP model, SEXP data) {
  const Runtime runtime(as_options(settings));
  return placement_to_r(ppca_place(as_ppca(model), as_matrix(data)));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_dual_place(const Rcpp::IntegerVector& settings, SEXP model, SEXP data) {
  const Runtime runtime(as_options(settings));
  return placement_to_r(
      dual_place({as_matrix(field(model, "loadings")), as_vector(field(model, "precisions")),
                  as_number(field(model, "noise_variance"))},
                 as_matrix(data)));
}

// `state` has positions, values and noise_variance, and the inducing `points` unless it is exact.
// [[Rcpp::export(rng = false)]]
Rcpp::List core_gplvm_score(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP state,
                            bool with_map) {
  const Runtime runtime(as_options(settings));
  const LatentData data{as_matrix(field(state, "positions")), as_matrix(field(state, "values")),
                        as_number(field(state, "noise_variance"))};
  SEXP points = field(state, "points");
  const LatentScore score =
      Rf_isNull(points) ? gplvm_exact(as_kernel(kernel), data, with_map)
                        : gplvm_inducing(as_kernel(kernel), data, as_matrix(points), with_map);
  return List::create(
      Named("value") = score.value, Named("gradient") = to_r(score.gradient),
      Named("by_positions") = to_r(score.by_positions), Named("by_points") = to_r(score.by_points),
      Named("weights") = to_r(score.weights), Named("reduction") = to_r(score.reduction));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List core_gplvm_moments(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP map,
                              SEXP positions, SEXP covariances) {
  const Runtime runtime(as_options(settings));
  const Kernel covariance = as_kernel(kernel);
  const auto [means, variances] =
      as_map(covariance, map).moments(as_matrix(positions), as_matrix(covariances));
  return List::create(Named("mean") = to_r(means), Named("variance") = to_r(variances));
}

// Searches from the best matches among the `fitted` training rows. If that is NULL, `data` are
// the training rows themselves and stay where they are.
// [[Rcpp::export(rng = false)]]
Rcpp::List core_gplvm_place(const Rcpp::IntegerVector& settings, SEXP kernel, SEXP map, SEXP data,
                            SEXP fitted) {
  const Runtime runtime(as_options(settings));
  const Kernel covariance = as_kernel(kernel);
  const ConstMap rows = as_matrix(data);
  const ConstMap positions = as_matrix(field(map, "positions"));
  const bool search = !Rf_isNull(fitted);
  RowMatrix starts(1, rows.rows());
  std::iota(starts.data(), starts.data() + starts.size(), 0);
  if (search) starts = choose_starts(rows, as_matrix(fitted), positions);
  const PlacementRule rule{as_number(field(map, "noise_variance")),
                           as_number(field(map, "prior_precision")), search ? 60 : 0};
  return modes_to_r(place_rows(as_map(covariance, map), rule, rows, positions, starts),
                    positions.cols());
}
