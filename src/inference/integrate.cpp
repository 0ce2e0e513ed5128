#include "inference/integrate.h"

#include "inference/hyperprior.h"
#include "inference/starts.h"
#include "inference/uncertain.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "optimise/importance.h"
#include "solver/dense.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// From a length scale for every three rows, tied ones become a rival model, and at one for each
// row the only one.
constexpr double kFirstTiedShare = 1.0 / 3;

// The effort falls as passes get dearer. With more rows the posterior is also nearer to a normal.
struct Tier {
  double most_operations;
  SamplingEffort effort;
  Index components;
  bool tries_starts;
};
const Tier kTiers[] = {{block_operations(80), {256, 5, 200}, 64, true},
                       {block_operations(500), {96, 4, 56}, 32, true},
                       {kInfinity, {48, 3, 24}, 12, false}};
// For some of the kernel's parameters, which have a small part in most answers.
constexpr Tier kPartialTier{kInfinity, {32, 3, 14}, 8, false};
constexpr Effort kModeEffort{0.01, 30};
// A maximum only places the first proposal.
constexpr Effort kDearModeEffort{0.1, 15};
// Maxima are one if they are within a standard error and a half, and odds of 1 in 3000 are none.
constexpr double kSameMaximum = 1.5;
constexpr double kNoMass = 8;
// Weights are flattened before they rest on fewer points than this.
constexpr double kLeastEffective = 12;

const Tier& tier_for(double operations, bool is_partial) {
  const Tier* tier = std::find_if(std::begin(kTiers), std::end(kTiers), [&](const Tier& own) {
    return operations <= own.most_operations;
  });
  if (!is_partial) return *tier;
  return tier == kTiers ? tier[1] : kPartialTier;
}

class Integrator {
 public:
  Integrator(const Search& search, const Plan& plan, bool is_partial, bool holds_sites)
      : search_(search),
        plan_(plan),
        is_partial_(is_partial),
        operations_(
            cost_of(search.space().kernel(), search.sample().count(), plan.settings).operations),
        tier_(tier_for(holds_sites || search.space().likelihood().has_exact_sites() || !is_partial
                           ? operations_
                           : with_sweeps(operations_, search.sample().outcomes.count()),
                       is_partial)) {
    // Cheap passes gain little from a second thread, and so go side by side.
    const Index lanes = operations_ <= block_operations(1000) ? 2 : 1;
    const Kernel kernel = search.space().kernel_at(plan.found.maximum.at);
    const bool is_summed =
        plan.summed && (holds_sites || search.space().likelihood().has_exact_sites());
    for (Index lane = 0; lane < lanes; ++lane) {
      if (is_summed) {
        lanes_.push_back(plan.summed());
        continue;
      }
      lanes_.push_back(search.evidence(
          lane == 0 ? plan.solver : make_solver(kernel, search.sample().rows, plan.settings),
          search.sample(), holds_sites ? SiteEffort{SiteRule::kHeld} : kSitesForWeights));
    }
  }

  Index components() const { return tier_.components; }

  // Points of the space, with a mass that is the prior's `probability` times its evidence.
  Cloud sample(const Hyperprior& prior, const std::vector<Maximum>& maxima, double probability) {
    if (probability == 0) return {};
    const auto log_densities = [&](const Matrix& points) {
      Vector values(points.cols());
      side_by_side_for(points.cols(), [&](Evidence& evidence, Index k) {
        values[k] = evidence.condition(prior.point(prior.bounded(points.col(k)))).log_evidence +
                    prior.log_density(points.col(k));
      });
      return values;
    };
    // A user's prior may have tails that the first proposals miss.
    SamplingEffort effort = tier_.effort;
    if (prior.has_given()) effort.enough *= 4;
    const Cloud free = sample_around(log_densities, maxima, effort);
    Cloud cloud{Matrix(plan_.found.maximum.at.size(), free.size()),
                free.log_weights.array() + std::log(probability)};
    for (Index k = 0; k < free.size(); ++k)
      cloud.points.col(k) = prior.point(prior.bounded(free.points.col(k)));
    return cloud;
  }

  // In the prior's coordinates.
  std::vector<Vector> starts(const Hyperprior& prior) const {
    const Space& space = search_.space();
    // The evidence's maximum comes last: where that is flat, it depends on rounding.
    std::vector<Vector> starts;
    if (tier_.tries_starts) starts = all_starts(space, search_.sample(), search_.sample().count());
    // A term that has collapsed is far from its posterior, and so starts from its prior too.
    if (is_partial_ && starts.empty()) starts.push_back(prior.point(Vector::Zero(prior.size())));
    starts.push_back(plan_.found.maximum.at);
    for (Vector& start : starts) start = prior.coordinates(start);
    return starts;
  }

  std::vector<Maximum> maxima(const Hyperprior& prior, const std::vector<Vector>& starts) {
    const Box open{Vector::Constant(prior.size(), -kInfinity),
                   Vector::Constant(prior.size(), kInfinity)};
    std::vector<Maximum> found(starts.size()), kept;
    side_by_side_for(length(starts), [&](Evidence& evidence, Index k) {
      const auto objective = [&](const Vector& free) {
        return prior.posterior(free, evidence(prior.point(prior.bounded(free))));
      };
      found[k] = maximise_newton(objective, starts[k], open,
                                 tier_.tries_starts ? kModeEffort : kDearModeEffort);
    });
    double best = -kInfinity;
    for (const Maximum& maximum : found) best = std::max(best, maximum.score.value);
    for (const Maximum& maximum : found) {
      const auto is_same = [&](const Maximum& known) {
        const Vector gap = maximum.at - known.at;
        return gap.dot(known.score.information.lazyProduct(gap)) < square(kSameMaximum);
      };
      if (maximum.score.value > best - kNoMass && std::none_of(kept.begin(), kept.end(), is_same))
        kept.push_back(maximum);
    }
    return kept;
  }

  // Whether sweeps would add the same to the evidence of held sites, far to each side of the
  // maxima, as they do where those were made.
  bool sites_would_stay(const Hyperprior& prior, const std::vector<Maximum>& maxima) {
    // In standard errors, and in log units. A tenth of the posterior's SD would differ by that.
    constexpr double kReach = 2;
    constexpr double kMostDifference = 0.4;
    Evidence swept = search_.evidence(plan_.solver, search_.sample(), kSitesForWeights);
    const auto added = [&](const Vector& at) {
      const double held = lanes_[0].condition(at).log_evidence;
      return swept.condition(at).log_evidence - held;
    };
    const double usual = added(plan_.found.maximum.at);
    for (const Maximum& maximum : maxima) {
      const Vector errors = standard_errors(maximum.score.information);
      for (const double side : {kReach, -kReach}) {
        const double own = added(prior.point(prior.bounded(maximum.at + side * errors)));
        if (!(std::abs(own - usual) < kMostDifference)) return false;
      }
    }
    return !maxima.empty();
  }

 private:
  // Each lane has a fixed set of tasks, since its sites go on from one to the next.
  void side_by_side_for(Index count, const std::function<void(Evidence&, Index)>& task) {
    const auto run = [&](Index lane) {
      for (Index k = lane; k < count; k += length(lanes_)) {
        poll();
        task(lanes_[lane], k);
      }
    };
    lanes_.size() == 1 ? run(0) : parallel_for(length(lanes_), run);
  }

  const Search& search_;
  const Plan& plan_;
  bool is_partial_;
  double operations_;
  const Tier& tier_;
  std::vector<Evidence> lanes_;
};

struct Mixture {
  Cloud components;
  Matrix quantiles;
  double effective;
};

Mixture sampled(const Search& search, const Plan& plan, const Hyperprior& untied,
                const Uncertain& uncertain, bool holds_sites) {
  const Space& space = search.space();
  const Vector& maximum = plan.found.maximum.at;
  const auto count = static_cast<double>(search.sample().count());
  const bool is_partial = uncertain.is_partial();
  const double crowding = (most_tied(space) / count - kFirstTiedShare) / (1 - kFirstTiedShare);
  const double tied =
      untied.has_ties() || most_tied(space) < 2 || is_partial ? 0 : std::max(crowding, 0.0);
  const Hyperprior prior =
      is_partial ? Hyperprior(space, count, plan.found.precisions, maximum, uncertain.slots)
                 : untied;
  // Some of the hyperparameters seldom move the sites, and each sweep costs a pass.
  auto integrator = std::make_unique<Integrator>(search, plan, is_partial, is_partial);
  std::vector<Vector> starts = integrator->starts(prior);
  std::vector<Maximum> maxima;
  if (tied < 1) maxima = integrator->maxima(prior, starts);
  if (is_partial && !holds_sites && !integrator->sites_would_stay(prior, maxima)) {
    if (!maxima.empty()) starts.clear();
    for (const Maximum& held : maxima) starts.push_back(held.at);
    integrator = std::make_unique<Integrator>(search, plan, true, false);
    maxima = integrator->maxima(prior, starts);
  }
  Cloud cloud = integrator->sample(prior, maxima, 1 - tied);
  if (tied > 0) {
    const Hyperprior ties(space, kFirstTiedShare * count, plan.found.precisions, maximum);
    cloud = joined(
        cloud, integrator->sample(ties, integrator->maxima(ties, integrator->starts(ties)), tied));
  }
  if (cloud.size() == 0) return {};
  const double effective = cloud.effective();
  cloud = cloud.tempered(kLeastEffective);
  Cloud few =
      cloud.thinned(integrator->components(), is_partial ? uncertain.slots[0] : maximum.size() - 1);
  few.log_weights = (uncertain.share * few.shares()).array().log();
  if (uncertain.share < 1)
    few = joined(few, {maximum, Vector::Constant(1, std::log1p(-uncertain.share))});
  return {std::move(few), cloud.quantiles(), effective};
}

// Components go to either side of the maximum along each principal axis of those slots, so as to
// have their covariance. They are copied if there are too few.
void spread_normally(const Matrix& information, const Rows& slots, Mixture& mixture) {
  if (slots.empty()) return;
  const Matrix all = error_root(information);
  const Matrix root = semidefinite_root(outer_square(plain(take_rows(all, slots))));
  Cloud& few = mixture.components;
  const Index sides = 2 * root.cols();
  if (few.size() == 1) few = {few.points.replicate(1, sides), Vector::Zero(sides)};
  for (Index k = 0; k < length(slots); ++k) {
    Vector steps(few.size());
    for (Index j = 0; j < steps.size(); ++j)
      steps[j] = (j % 2 == 0 ? 1 : -1) * root(k, j % sides / 2);
    steps.array() -= few.shares().dot(steps);
    const double error = root.row(k).norm();
    few.points.row(slots[k]) +=
        error / std::sqrt(few.shares().dot(steps.cwiseAbs2()) + kTinyVariance) * steps;
    mixture.quantiles.row(slots[k]) +=
        error * ConstVectorMap(kQuantileScores, std::size(kQuantileScores));
  }
}

}  // namespace

std::optional<SmoothedMaximum> tied_maximum(const Search& search) {
  const Space& space = search.space();
  const Sample& sample = search.sample();
  const auto count = static_cast<double>(sample.count());
  if (search.settled() || most_tied(space) <= count) return std::nullopt;
  const std::vector<Index> groups = space.likelihood().smoothed_groups();
  const Hyperprior ties(space, count, Vector::Ones(length(groups)));
  const Index size = ties.size() - length(groups);
  const Box box{ties.box().lower.head(size), ties.box().upper.head(size)};
  Evidence evidence = search.evidence(std::make_shared<DenseSolver>(space.kernel(), sample.rows),
                                      sample, final_tolerance(sample.count()));
  SmoothedMaximum best{{{}, {-kInfinity, {}, {}}}};
  for (const Vector& start : all_starts(space, sample, sample.count())) {
    SmoothedMaximum found =
        maximise_smoothed([&](const Vector& at) { return ties.gathered(evidence(ties.point(at))); },
                          ties.coordinates(start).head(size), box, groups,
                          {final_tolerance(sample.count()), kModeEffort.most_passes});
    if (found.maximum.score.value > best.maximum.score.value) best = std::move(found);
  }
  if (!best.maximum.found()) throw Refusal("unfactorised");
  // Each tied length scale gets the error of the one that they follow.
  const Vector errors = standard_errors(best.maximum.score.information);
  best.maximum.score.information =
      (ties.point(errors) - ties.point(0 * errors)).cwiseAbs2().cwiseInverse().asDiagonal();
  best.maximum.at = ties.point(best.maximum.at);
  return best;
}

Record integrate_process(const Search& search, const Plan& plan, bool always,
                         const Moments& cavities, const Rows& influential) {
  const Space& space = search.space();
  const Maximum& maximum = plan.found.maximum;
  if (search.settled() || maximum.at.size() == 0) return {};
  const Hyperprior untied(space, static_cast<double>(search.sample().count()),
                          plan.found.precisions, maximum.at);
  const Index parameters =
      untied.size() - plan.found.precisions.size() + std::lround(plan.found.determined);
  const bool is_loose =
      !space.likelihood().has_exact_sites() &&
      sites_would_move(*space.likelihood().moved_to(space.likelihood_part(maximum.at)),
                       search.sample().outcomes, cavities, first_rows(cavities.variance.size()));
  const Uncertain uncertain = always || untied.has_given()
                                  ? Uncertain{1}
                                  : find_uncertain(search, plan, parameters, is_loose);
  const bool is_whole = uncertain.share > 0 && !uncertain.is_partial();
  Rows normal;
  std::copy_if(influential.begin(), influential.end(), std::back_inserter(normal), [&](int slot) {
    return !is_whole && std::count(uncertain.slots.begin(), uncertain.slots.end(), slot) == 0;
  });
  if (uncertain.share == 0 && normal.empty()) return {};

  const bool holds_sites = uncertain.is_partial() && !is_loose;
  Mixture mixture{
      {maximum.at, Vector::Zero(1)}, maximum.at.replicate(1, std::size(kQuantileScores)), kNaN};
  if (uncertain.share > 0) mixture = sampled(search, plan, untied, uncertain, holds_sites);
  if (mixture.components.size() == 0) return Record::list({{"effective", 0.0}});
  spread_normally(maximum.score.information, normal, mixture);

  const Cloud& few = mixture.components;
  Matrix values(space.kernel().parameters().size(), few.size());
  std::vector<Record::Field> likelihoods;
  for (Index k = 0; k < few.size(); ++k) {
    const Vector at = few.points.col(k);
    values.col(k) = space.kernel_at(at).parameters();
    if (!is_whole) continue;
    plan.solver->set_parameters(at);
    likelihoods.emplace_back("", space.likelihood().held_at(space.likelihood_part(at),
                                                            plan.solver->prior_size().variance));
  }
  std::vector<Index> varied(uncertain.slots.begin(), uncertain.slots.end());
  varied.insert(varied.end(), normal.begin(), normal.end());
  return Record::list(
      {{"shares", few.shares()},
       {"values", std::move(values)},
       {"likelihoods", Record::list(std::move(likelihoods))},
       {"quantiles", Matrix(mixture.quantiles.topRows(space.box().size()).array().exp())},
       {"varied", is_whole ? Record() : Record::of_positions(varied)},
       {"holds_sites", holds_sites && normal.empty()},
       {"effective", mixture.effective}});
}

}  // namespace woodbury
