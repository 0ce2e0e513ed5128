// A regression whose prior is a kernel, on top of linear columns with a flat prior.
#include "inference/integrate.h"
#include "inference/linear_sites.h"
#include "inference/plan.h"
#include "inference/regression.h"
#include "inference/small_groups.h"
#include "linalg/product.h"
#include "solver/pooled.h"
#include "solver/weights.h"
#include "support/rows.h"

namespace woodbury {
namespace {

ProcessRows process_rows(const Model& model, const Basis& basis, const Data& data) {
  const Columns columns = basis.centred(data.columns);
  ProcessRows all{data.inputs, basis.with_constant(columns), basis.baseline(columns)};
  const std::vector<Index>& positions = model.prior.sd_positions;
  for (Index j = 0; j < basis.size() && !positions.empty(); ++j) {
    const Index column = basis.constants() + j;
    all.shrunk.push_back(
        {column, positions[j % length(positions)],
         all.flat_columns.col(column).squaredNorm() / static_cast<double>(all.count())});
  }
  const Rows& pools = data.outcomes.pools;
  if (pools.empty()) return all;
  require(length(pools) == all.count() && all.count() == columns.rows, "each row must have a pool");
  const Rows firsts = first_of_pools(pools);
  return {take_rows(all.inputs, firsts), take_rows(all.flat_columns, firsts),
          take_rows(all.baseline, firsts), all.shrunk};
}

// Columns with a normal prior may be collinear, so nothing is taken from the response's size for
// them.
Trend trend_of(const Model& model, const Summary& summary) {
  const LinearPrior& prior = model.prior;
  if (prior.sd_positions.empty()) return describe_trend(summary, prior.intercept, model.aliased);
  const Vector sds = summary.moments().sds(prior.intercept);
  const Index count = sds.size() - 1;
  return {prior.basis(summary.means, sds.head(count), prior.levels.root(summary)),
          response_size(sds[count], summary.means[count]), sds[count] == 0};
}

// A learnt prior SD rests on few coefficients, so it is uncertain wherever it shrinks one of them.
bool shrinks_coefficients(const Search& search, const Plan& plan) {
  constexpr double kMatteringShare = 0.02;
  const std::vector<ShrunkColumn>& shrunk = search.sample().rows->shrunk;
  if (shrunk.empty() || search.settled()) return false;
  const Vector& at = plan.found.maximum.at;
  Evidence evidence = search.evidence(plan.solver, search.sample());
  if (std::isnan(evidence.condition(at).log_evidence)) return false;
  const Vector variances = row_squares(evidence.solver().posterior()["restoring"].matrix());
  const Kernel kernel = search.space().kernel_at(at);
  return std::any_of(shrunk.begin(), shrunk.end(), [&](const ShrunkColumn& own) {
    return own.mean_square > 0 && kernel.slot(own.position) != kNoParameter &&
           variances[own.column] > kMatteringShare * square(kernel.parameter(own.position));
  });
}

Record describe_parameters(const Space& space, const Vector& at, const Vector& errors) {
  const Kernel kernel = space.kernel_at(at);
  const Index count = kernel.parameters().size();
  Vector own_errors(count), lower(count), upper(count);
  Rows free(count);
  for (Index k = 0; k < count; ++k) {
    free[k] = kernel.slot(k) != kNoParameter ? 1 : 0;
    own_errors[k] = free[k] != 0 ? errors[kernel.slot(k)] : kNaN;
    lower[k] = space.ranges()[k].lower;
    upper[k] = space.ranges()[k].upper;
  }
  return Record::list({{"values", kernel.parameters()},
                       {"free", {free, Record::Kind::kFlags}},
                       {"errors", own_errors},
                       {"lower", lower},
                       {"upper", upper}});
}

// A smooth kernel that stands in for a polynomial has so large an SD that the noise's floor can
// reach real noise. Adds to the likelihood's `report` whether the data could do without it.
void judge_floor(Solver& solver, const Sites& sites, Record& report) {
  // Log units that halving the noise must cost. Each residual degree of freedom gives about one.
  constexpr double kRealLoss = 4;
  const Matrix level = Matrix::Ones(sites.response.rows(), 1);
  const Derivatives found = solver.differentiate(sites, {level});
  if (std::isnan(found.value)) return;
  const Index last = solver.parameter_count();
  const double step = std::log(2.0), information = found.information(last, last);
  if (step * (found.gradient[last] + information * step / 2) < kRealLoss) return;
  report.set("is_real", true).set("error", 1 / std::sqrt(information));
}

// The noise's floor rises with the kernel's SDs, so the search's own noise is as doubtful as those
// are. This makes the information that about the whole of the noise, unless the floor is most of
// it.
void inform_of_whole_noise(const Search& search, Plan& plan) {
  const Space& space = search.space();
  Maximum& found = plan.found.maximum;
  const Index count = space.kernel().free_count();
  if (search.settled() || space.box().size() == count) return;
  plan.solver->set_parameters(found.at);
  const PriorSize prior = plan.solver->prior_size();
  const Matrix chain = space.likelihood()
                           .slopes(search.sample().outcomes.subset({0}),
                                   space.likelihood_part(found.at), prior.variance)
                           .chain;
  if (chain.rows() == 0 || chain(0, 1) < chain(0, 0)) return;
  Matrix change = Matrix::Identity(found.at.size(), found.at.size());
  change.row(count).head(count) = -chain(0, 0) * prior.slopes;
  change.row(count) /= chain(0, 1);
  found.score.information =
      product(transposed(change), plain(product(plain(found.score.information), plain(change))));
}

// A faint prior gives what the rows leave open an error of 100, which keeps the rest's digits.
Matrix covariance_of(Matrix information) {
  constexpr double kFaintPrecision = 1e-4;
  information.diagonal().array() += kFaintPrecision;
  return outer_square(plain(error_root(information)));
}

// Conditions at the likelihood's parameters `own`, and adds the posterior and the uncertainty about
// those to `result`.
Settled add_posterior(Evidence& evidence, const Vector& own, bool is_learnt, double log_volume,
                      Record& result, ParameterUncertainty& uncertainty) {
  Settled settled = settle_posterior(evidence, result["jitter"].number(), log_volume, result, own);
  evidence.remember_sites();
  if (own.size() > 0 && is_learnt) uncertainty = evidence.uncertainty(settled);
  if (uncertainty.root.size() > 0) result.set("parameter_root", uncertainty.root);
  result.set("posterior", evidence.posterior(settled, uncertainty.root));
  return settled;
}

const Kernel& kernel_of(const Model& model) {
  if (!model.kernel) throw std::invalid_argument("a process must have a kernel");
  return *model.kernel;
}

Record search_process(const Model& model, Data data, bool only_plan) {
  const std::unique_ptr<Likelihood> likelihood = make_likelihood(model.likelihood);
  const Summary summary =
      data.summary
          ? *data.summary
          : summarise(append(data.columns, likelihood->first_sites(data.outcomes, {}, 0).response),
                      data.outcomes.weights);
  Trend trend = trend_of(model, summary);
  const double least_size = likelihood->link().least_size;
  trend.size = given_or(model.size, std::max(trend.size, least_size));
  trend.nothing_left &= least_size == 0 && std::isnan(model.size);
  const bool is_flat = model.prior.sd_positions.empty();
  const Basis flat =
      is_flat ? trend.basis : plain_basis(summary.means.tail(1), model.prior.intercept);
  const double freedom = summary.count - static_cast<double>(flat.constants() + flat.size());
  require_freedom(model.likelihood.given, freedom, static_cast<double>(data.outcomes.count()));

  ProcessRows rows = process_rows(model, trend.basis, data);
  Sample sample = make_sample(std::move(rows), std::move(data.outcomes), *likelihood);
  Space space(kernel_of(model), model.given, *likelihood, sample, trend.size);
  const Box own_box{space.likelihood_part(space.box().lower),
                    space.likelihood_part(space.box().upper)};
  const std::vector<Index> unbounded = anchor_if_unbounded(
      flat, is_flat ? data.columns : select(data.columns, {}), *likelihood, own_box,
      std::max(summary.moments().sds(true).tail(1)[0], least_size), sample.outcomes);
  // Without variation to explain, the evidence only rises towards the bounds.
  const bool is_fixed = space.box().size() == 0 && likelihood->smoothed_groups().empty();
  const Search search(space, sample, is_fixed || trend.nothing_left);
  const std::optional<SmoothedMaximum> tied = tied_maximum(search);
  if (tied) space.start_at(tied->maximum.at);
  Plan plan =
      make_plan({space, sample, tied || search.settled()}, model, data.summary ? summary.count : 0);
  if (only_plan) return plan.settings.record(space.kernel());
  if (tied) plan.found = *tied;
  const Maximum& found = plan.found.maximum;
  if (!found.found()) throw Refusal("unfactorised");
  if (!tied) inform_of_whole_noise(search, plan);
  const Rows influential = tied ? Rows() : correct_for_small_groups(search, plan);

  const Vector errors = search.settled() ? Vector::Constant(found.at.size(), kNaN)
                                         : standard_errors(found.score.information);
  const bool is_always =
      model.integration == Integration::kAlways ||
      (model.integration != Integration::kNever && shrinks_coefficients(search, plan));
  plan.solver->set_parameters(found.at);
  const double prior_variance = plan.solver->prior_size().variance;
  const Vector own = space.likelihood_part(found.at);
  const double jitter =
      plan.solver->is_exact() ? 0 : likelihood->needed_jitter(own, prior_variance);
  // The search's own likelihood stays free, for the integration.
  const std::unique_ptr<Likelihood> held = make_likelihood(model.likelihood);
  held->limits(space.response_scale());
  Evidence evidence(plan.solver, *held, sample.outcomes);
  Record report = held->settle(own, space.likelihood_part(errors), prior_variance);
  // Under a kernel no larger than the response, the floor is too low for any noise that matters.
  if (report["on_floor"].flag() && own.size() > 0 && !search.settled() &&
      prior_variance > square(trend.size))
    judge_floor(evidence.solver(), held->first_sites(sample.outcomes, {}, 0), report);
  Record result = Record::list({{"basis", trend.basis.record()},
                                {"parameters", describe_parameters(space, found.at, errors)},
                                {"likelihood", report},
                                {"freedom", freedom},
                                {"prior_variance", prior_variance},
                                {"determined", plan.found.determined},
                                {"method", plan.settings.record(space.kernel())},
                                {"nothing_left", trend.nothing_left},
                                {"converged", found.converged},
                                {"jitter", jitter}});
  if (!search.settled()) result.set("log_covariance", covariance_of(found.score.information));
  if (sample.outcomes.anchor.precision > 0) {
    result.set("anchor", sample.outcomes.anchor.record())
        .set("unbounded_columns", Record::of_positions(unbounded));
  }
  Settled settled{kNaN};
  if (!data.summary || model.pieces.sums.present() || !likelihood->has_exact_sites()) {
    ParameterUncertainty uncertainty;
    settled = add_posterior(evidence, own, !search.settled(), trend.basis.log_volume, result,
                            uncertainty);
    if (uncertainty.errors.size() > 0)
      result.set("likelihood",
                 held->settle(own, uncertainty.errors.cwiseMax(space.likelihood_part(errors)),
                              prior_variance));
    // The integration reads the sums of the sites alone.
    if (uncertainty.root.size() > 0 && plan.summed) evidence.solver().condition(evidence.sites());
  }
  if (model.integration == Integration::kNever) return result;
  return result.set("mixture",
                    integrate_process(search, plan, is_always, settled.cavities, influential));
}

Record fit_process(const Model& model, Data data) {
  return search_process(model, std::move(data), false);
}

// An approximation's points and neighbours depend on the parameters that it is made for.
std::shared_ptr<Solver> process_solver(const Model& model, const Data& data,
                                       const std::shared_ptr<Solver>& earlier) {
  if (earlier && earlier->is_exact()) {
    earlier->set_parameters(kernel_of(model).free_logs(kernel_of(model).parameters()));
    return earlier;
  }
  auto rows = std::make_shared<const ProcessRows>(process_rows(model, model.fitted_basis(), data));
  require_memory(kernel_of(model), rows->count(), model.method);
  return make_solver(kernel_of(model), std::move(rows), model.method, model.posterior);
}

std::unique_ptr<Predictor> process_predictor(const Model& model, Request& request) {
  const LinearTarget& linear = request.linear;
  request.process.flat_columns =
      model.fitted_basis().with_constant(linear.columns.value_or(Columns()), linear.constant);
  if (linear.constants.size() > 0 && model.fitted_basis().intercept) {
    require(linear.constants.size() == request.process.flat_columns.rows(),
            "each row must have a constant");
    request.process.flat_columns.col(0) = linear.constants;
  }
  return method_of(model.method)
      .predictor(kernel_of(model), model.posterior, std::move(request.process), model.method);
}

SiteRule process_site_rule(const Model& model) {
  return model.holds_sites ? SiteRule::kHeld : SiteRule::kMoments;
}

}  // namespace

Record plan_regression(const Model& model, Data data) {
  return search_process(model, std::move(data), true);
}

const Prior kProcessPrior{fit_process, process_solver, process_predictor, process_site_rule};

}  // namespace woodbury
