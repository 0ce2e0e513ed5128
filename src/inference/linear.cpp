// A regression whose prior is on the coefficients of its columns.
#include "inference/self_tuning.h"
#include "optimise/smoothed.h"
#include "solver/weights_predictor.h"

namespace woodbury {
namespace {

// Only a changing noise is searched for, and each of its passes refits the whole model.
constexpr Effort kNoiseEffort{1e-3, 100};

SiteRule linear_site_rule(const Model& model) {
  return model.prior.type == LinearPrior::Type::kFlat ? SiteRule::kMode : SiteRule::kMoments;
}

// Exact sites have a level of 1, and the model's `noise` says how the real one is learnt.
Record fit_exact(Likelihood& likelihood, Evidence& evidence, const SelfTuning& solver) {
  const std::vector<Index> groups = likelihood.smoothed_groups();
  const SmoothedMaximum found =
      groups.empty() ? SmoothedMaximum()
                     : maximise_smoothed(std::ref(evidence), {}, {}, groups, kNoiseEffort);
  const Record report = likelihood.settle(found.maximum.at, {}, 0);
  Record settled;
  settle_posterior(evidence, 0, 0, settled);
  return solver.describe(report, settled).set("determined", found.determined);
}

// Under a proper prior only the intercept can run away, as it does from counts that are all zero.
void anchor_intercept(Likelihood& likelihood, const Columns& columns, double size,
                      Outcomes& outcomes) {
  if (outcomes.values.minCoeff() < outcomes.values.maxCoeff()) return;
  const double level = likelihood.first_sites(outcomes, {}, 0).response.mean();
  const Box box = likelihood.limits(scale_of(outcomes, size, size));
  anchor_if_unbounded(plain_basis(Vector::Constant(1, level), true), select(columns, {}),
                      likelihood, box, size, outcomes);
}

Record fit_linear(const Model& model, Data data) {
  const std::unique_ptr<Likelihood> likelihood = make_likelihood(model.likelihood);
  Outcomes& outcomes = data.outcomes;
  const auto solver = std::make_shared<SelfTuning>(model, data);
  const bool is_exact = likelihood->has_exact_sites();
  const SiteRule rule = linear_site_rule(model);
  const auto evidence_within = [&](double tolerance) {
    return Evidence(solver, *likelihood, outcomes, {rule, tolerance});
  };
  Evidence evidence = evidence_within(kNaN);
  Record result;
  LikelihoodUncertainty uncertainty;
  SiteCorrection correction;
  if (is_exact) {
    result = fit_exact(*likelihood, evidence, *solver);
  } else {
    // Sites far from settled can ask for any prior. This is ample for columns that nearly cancel.
    constexpr double kAmpleSd = 1e3;
    const double size = size_of_guesses(*likelihood, outcomes);
    solver->expect_sites(outcomes.weights, likelihood->link(),
                         std::min(likelihood->largest_sd(outcomes), kAmpleSd * size));
    if (rule != SiteRule::kMode && model.prior.intercept)
      anchor_intercept(*likelihood, solver->columns(), size, outcomes);
    const Maximum found = learn_likelihood(*likelihood, outcomes, solver->columns(),
                                           model.prior.intercept, size, evidence_within);
    if (!found.found()) throw Refusal("unfactorised");
    Record settled;
    settle_posterior(evidence, 0, 0, settled, found.at);
    evidence.remember_sites();
    correction = correction_of_sites(*likelihood, outcomes, found.at);
    if (found.at.size() > 0 && !settled["unbounded"].flag()) {
      uncertainty = likelihood_uncertainty({solver->held(), *likelihood, outcomes, {rule}},
                                           solver->parameters(), found);
    }
    const Vector errors = uncertainty.shifts.size() > 0
                              ? uncertainty.parameters.errors
                              : Vector(Vector::Constant(found.at.size(), kNaN));
    result = solver->describe(likelihood->settle(found.at, errors, 0), settled);
    if (!found.converged) result.set("converged", false);
  }
  if (model.integration != Integration::kNever) {
    result.set("mixture", solver->mixture(evidence.sites(),
                                          model.integration == Integration::kAlways, correction));
  }
  Record posterior = solver->posterior();
  if (Record mixed = solver->mixed_coefficients(result["mixture"]); mixed.present())
    posterior.set("mixed_coefficients", std::move(mixed));
  if (uncertainty.shifts.size() > 0)
    result.set("shifts", uncertainty.shifts).set("parameter_root", uncertainty.parameters.root);
  if (outcomes.anchor.precision > 0) result.set("anchor", outcomes.anchor.record());
  if (result["unbounded"].flag()) {
    result.set("unbounded_columns", Record::of_positions(unbounded_columns(
                                        solver->basis(), solver->columns(), posterior)));
  }
  return result.set("posterior", posterior);
}

std::shared_ptr<Solver> linear_solver(const Model& model, const Data& data,
                                      const std::shared_ptr<Solver>& /*earlier*/) {
  const Basis& basis = model.fitted_basis();
  if (model.method.name == "dual")
    return std::make_unique<DualSolver>(basis, data.columns, model.prior_sd, model.posterior);
  return std::make_unique<PrimalSolver>(basis, data.columns, model.prior_sd, model.posterior);
}

std::unique_ptr<Predictor> linear_predictor(const Model& model, Request& request) {
  const LinearFit fit{model.posterior, model.fitted_basis(), model.shifts};
  return model.training ? dual_predictor(fit, request.linear, *model.training)
                        : primal_predictor(fit, request.linear);
}

}  // namespace

const Prior kLinearPrior{fit_linear, linear_solver, linear_predictor, linear_site_rule};

}  // namespace woodbury
