#include "latent/models.h"

#include "latent/clusters.h"
#include "latent/dual_ppca.h"
#include "latent/factors.h"
#include "latent/gplvm.h"
#include "latent/gplvm_impute.h"
#include "latent/principal.h"
#include "latent/table.h"
#include "latent/table_fit.h"
#include "support/rows.h"

namespace woodbury {
namespace {

Record describe(Placement placement) {
  return Record::list({{"positions", std::move(placement.positions)},
                       {"covariances", std::move(placement.covariances)}});
}

PpcaModel read_ppca(const Record& model) {
  const ConstMap loadings = model["loadings"].matrix();
  return {Vector::Zero(loadings.rows()), loadings, model["noise_variance"].number(),
          model["doubt"].matrix()};
}

// On complete data both linear models follow from these in closed form.
Record fit_axes(const Record& problem) {
  Principal found = read_axes(problem["columns"])(
      {problem["ndim"].count(), {}, problem["tolerance"].number_or(kAxesTolerance)});
  return Record::list({{"squares", found.squares},
                       {"axes", std::move(found.axes)},
                       {"scores", std::move(found.scores)},
                       {"leftover", found.leftover}});
}

Record fit_with_gaps(const Record& problem) {
  const PpcaModel start = read_ppca(problem["start"]);
  const ConstMap values = problem["values"].matrix();
  const bool center = problem["center"].flag();
  const double size = problem["size"].number();
  const PpcaFit fit = problem["share"].present()
                          ? integrate_ppca(start, values, center, size, problem["share"].number())
                          : fit_ppca(start, values, center, size);
  return Record::list({{"mean", fit.model.mean},
                       {"loadings", fit.model.loadings},
                       {"noise_variance", fit.model.noise_variance},
                       {"doubt", fit.model.uncertainty},
                       {"log_evidence", fit.log_likelihood},
                       {"converged", fit.converged},
                       {"on_bound", fit.on_bound}});
}

Record predict_ppca(const Record& model, const Record& request) {
  return describe(
      ppca_place(read_ppca(model), request["values"].matrix(), !request["positions_only"].flag()));
}

Record predict_dual(const Record& model, const Record& request) {
  return describe(dual_place({model["loadings"].matrix(), model["precisions"].vector(),
                              model["noise_variance"].number(), model["folded_cells"].number_or(0)},
                             request["values"].matrix()));
}

// Places each row at its highest mode. The search starts from the best matches
// among the `fitted` training rows. Without those the values are the training rows themselves, and
// stay where they are.
Record predict_gplvm(const Record& model, const Record& request) {
  const LatentMap map(read_kernel(model["covariance"]), model["points"].matrix(), model["weights"],
                      model["reduction"]);
  if (request["wanted"].present()) return impute_cells(map, request);
  if (request["positions"].present()) {
    auto [means, variances] =
        map.moments(request["positions"].matrix(), request["covariances"].matrix());
    return Record::list({{"mean", std::move(means)}, {"variance", std::move(variances)}});
  }
  const ConstMap values = request["values"].matrix();
  const ConstMap positions = model["positions"].matrix();
  const bool climbs = request["fitted"].present();
  RowMatrix starts(1, values.rows());
  std::iota(starts.data(), starts.data() + starts.size(), 0);
  if (climbs) starts = choose_starts(values, request["fitted"].matrix(), positions);
  return describe(
      place_rows(map, {model["noise_variance"].number(), model["prior_precision"].number(), climbs},
                 values, positions, starts));
}

Record predict_table(const Record& given, const Record& request) {
  // In a position's SDs.
  constexpr double kSettled = 1e-5;
  const TableModel model(given);
  require(model.coefficients.size() > 0, "a table's model must have its coefficients");
  if (request["shocks"].present()) return draw_coefficients(model, request["shocks"].matrix());
  if (request["wants_clusters"].flag())
    return cluster_shares({request["positions"].matrix(), request["covariances"].matrix()});
  if (request["positions"].present()) return table_responses(model, request);
  TableSites sites(model, request["values"].matrix(), request["offset"].vector());
  Placement placed = sites.settle(model, kSettled);
  if (request["row_shocks"].present())
    placed.positions = draw_positions(placed, request["row_shocks"].matrix());
  return describe(std::move(placed)).set("log_likelihoods", sites.log_likelihoods());
}

constexpr LatentModel kModels[] = {{"ppca", fit_with_gaps, predict_ppca},
                                   {"factors", fit_factors, predict_ppca},
                                   {"table", fit_table, predict_table},
                                   {"dual_ppca", fit_axes, predict_dual},
                                   {"gplvm", fit_gplvm, predict_gplvm}};

}  // namespace

const LatentModel& latent_model(const std::string& name) {
  for (const LatentModel& model : kModels) {
    if (name == model.name) return model;
  }
  throw std::invalid_argument("a latent variable model must be one of those known");
}

}  // namespace woodbury
