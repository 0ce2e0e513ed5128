// A regression whose prior is a kernel, on top of linear columns with a flat prior.
#include "inference/integrate.h"
#include "inference/linear_sites.h"
#include "inference/regression.h"
#include "linalg/product.h"
#include "solver/pooled.h"
#include "solver/weights.h"
#include "support/rows.h"

namespace woodbury {
namespace {

ProcessRows process_rows(const Basis& basis, const Record& rows) {
  const Columns columns = basis.centred(read_columns(rows["columns"]));
  ProcessRows all{rows["inputs"].matrix(), basis.with_constant(columns), basis.baseline(columns)};
  if (!rows["pools"].present()) return all;
  const Rows pools = read_outcomes(rows).pools;
  require(length(pools) == all.count() && all.count() == columns.rows, "each row must have a pool");
  const Rows firsts = first_of_pools(pools);
  return {take_rows(all.inputs, firsts), take_rows(all.flat_columns, firsts),
          take_rows(all.baseline, firsts)};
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

Record fit_process(const Record& model, const Record& rows) {
  const std::unique_ptr<Likelihood> likelihood = make_likelihood(model["likelihood"]);
  Outcomes outcomes = read_outcomes(rows);
  const bool is_sample = rows["summary"].present();
  const Summary summary = is_sample
                              ? read_summary(rows["summary"])
                              : summarise(append(read_columns(rows["columns"]),
                                                 likelihood->first_sites(outcomes, {}, 0).response),
                                          outcomes.weights);
  Trend trend = describe_trend(summary, model["intercept"].flag(), model["aliased"].positions());
  const double least_size = likelihood->link().least_size;
  trend.size = std::max(trend.size, least_size);
  trend.nothing_left &= least_size == 0;
  const double freedom =
      summary.count - static_cast<double>(trend.basis.constants() + trend.basis.size());
  require_freedom(read_given(model["likelihood"]["given"]), freedom,
                  static_cast<double>(outcomes.count()));

  Sample sample = make_sample(process_rows(trend.basis, rows), std::move(outcomes), *likelihood);
  const Record& covariance = model["covariance"];
  Space space(read_kernel(covariance), covariance["parameters"], *likelihood, sample, trend.size);
  const Box own_box{space.likelihood_part(space.box().lower),
                    space.likelihood_part(space.box().upper)};
  const std::vector<Index> unbounded = anchor_if_unbounded(
      trend.basis, read_columns(rows["columns"]), *likelihood, own_box,
      std::max(summary.moments().sds(true).tail(1)[0], least_size), sample.outcomes);
  // Without variation to explain, the evidence only rises towards the bounds.
  const bool is_fixed = space.box().size() == 0 && likelihood->smoothed_groups().empty();
  const Search search(space, sample, is_fixed || trend.nothing_left);
  const Record& settings = model["method"];
  const std::optional<SmoothedMaximum> tied = tied_maximum(search);
  if (tied) space.start_at(tied->maximum.at);
  Plan plan = (settings["name"].text() == "auto" ? search_automatic : method_of(settings).search)(
      {space, sample, tied || search.settled()}, settings);
  if (tied) plan.found = *tied;
  const Maximum& found = plan.found.maximum;
  if (!found.found()) throw Refusal("unfactorised");

  const Vector errors = search.settled() ? Vector::Constant(found.at.size(), kNaN)
                                         : standard_errors(found.score.information);
  Record mixture = model["integrate"].present()
                       ? integrate_process(search, plan, model["integrate"]["always"].flag())
                       : Record();
  plan.solver->set_parameters(found.at);
  const double prior_variance = plan.solver->prior_size().variance;
  const Vector own = space.likelihood_part(found.at);
  const double jitter =
      plan.solver->is_exact() ? 0 : likelihood->needed_jitter(own, prior_variance);
  Evidence evidence(plan.solver, *likelihood, sample.outcomes);
  Record report = likelihood->settle(own, space.likelihood_part(errors), prior_variance);
  // Under a kernel no larger than the response, the floor is too low for any noise that matters.
  if (report["on_floor"].flag() && own.size() > 0 && !search.settled() &&
      prior_variance > square(trend.size))
    judge_floor(evidence.solver(), likelihood->first_sites(sample.outcomes, {}, 0), report);
  Record result = Record::list({{"basis", trend.basis.record()},
                                {"parameters", describe_parameters(space, found.at, errors)},
                                {"likelihood", report},
                                {"freedom", freedom},
                                {"prior_variance", prior_variance},
                                {"determined", plan.found.determined},
                                {"method", plan.settings},
                                {"nothing_left", trend.nothing_left},
                                {"converged", found.converged},
                                {"mixture", std::move(mixture)},
                                {"jitter", jitter}});
  const auto is_mixed = [](const Leaf& leaf) { return leaf.has_effects(); };
  const std::vector<Leaf>& leaves = space.kernel().leaves();
  // Correlated effects are reported in other coordinates than those of the search.
  if (!search.settled() && std::any_of(leaves.begin(), leaves.end(), is_mixed))
    result.set("log_covariance", outer_square(plain(error_root(found.score.information))));
  if (sample.outcomes.anchor.precision > 0) {
    result.set("anchor", sample.outcomes.anchor.record())
        .set("unbounded_columns", Record::of_positions(unbounded));
  }
  if (is_sample && !settings["sums"].present() && likelihood->has_exact_sites()) return result;
  settle_posterior(evidence, jitter, trend.basis.log_volume, result, own);
  return result.set("posterior", evidence.solver().posterior());
}

std::unique_ptr<Solver> process_solver(const Record& model, const Record& rows) {
  return method_of(model["method"])
      .solver(read_kernel(model["covariance"]),
              std::make_shared<const ProcessRows>(process_rows(read_basis(model["basis"]), rows)),
              model["method"], model["known"]);
}

std::unique_ptr<Predictor> process_predictor(const Record& model, const Record& target) {
  const Basis basis = read_basis(model["basis"]);
  TargetRequest request{
      target["inputs"].matrix(),
      basis.with_constant(read_columns(target["columns"]), target["constant"].number()),
      target["included"].vector(),
      target["averaged"].vector(),
      target["reference"].matrix(),
      target["directions"].matrix()};
  return method_of(model["method"])
      .predictor(read_kernel(model["covariance"]), model["posterior"], std::move(request),
                 model["method"]);
}

SiteRule process_site_rule(const Record& /*model*/) { return SiteRule::kMoments; }

}  // namespace

const Prior kProcessPrior{fit_process, process_solver, process_predictor, process_site_rule};

}  // namespace woodbury
