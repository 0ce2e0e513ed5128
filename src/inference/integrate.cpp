#include "inference/integrate.h"

#include "inference/hyperprior.h"
#include "inference/starts.h"
#include "optimise/importance.h"
#include "solver/dense.h"
#include "solver/pooled.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Integration fades out from so many rows, or groups, for each hyperparameter that they inform. At
// twice that, a plugged-in 95% interval covers over 94%.
constexpr double kRowsForFull = 25;
// And from so many rows, unless the kernel has a finite rank: each answer takes a dozen passes.
constexpr double kMostRowsForFull = 5000;
// From a length scale for every three rows, tied ones become a rival model, and at one for each
// row the only one.
constexpr double kFirstTiedShare = 1.0 / 3;

// Up to the first size a pass takes tens of microseconds, and up to the second a few milliseconds,
// so passes go side by side. With more rows the posterior is also nearer to a normal.
struct Tier {
  Index most_rows;
  SamplingEffort effort;
  Index components;
  bool tries_starts;
};
constexpr Tier kTiers[] = {{80, {256, 5, 200}, 64, true},
                           {500, {96, 4, 56}, 32, true},
                           {std::numeric_limits<Index>::max(), {48, 3, 24}, 12, false}};
constexpr Index kMostSideBySide = 1000;
constexpr Effort kModeEffort{0.01, 30};
// Maxima are one if they are within a standard error and a half, and odds of 1 in 3000 are none.
constexpr double kSameMaximum = 1.5;
constexpr double kNoMass = 8;
// Weights are flattened before they rest on fewer points than this.
constexpr double kLeastEffective = 12;

double count_groups(const Kernel& kernel, const Product& product, const Matrix& inputs,
                    Index most) {
  Matrix columns(inputs.rows(), 0);
  for (const Index leaf : product.leaves) {
    if (!kernel.leaves()[leaf].is_group()) continue;
    for (const LeafInput& input : kernel.leaves()[leaf].inputs)
      columns = side_by_side(columns, inputs.col(input.column));
  }
  const Rows pools = columns.cols() > 0 ? find_pools(columns, most) : Rows();
  return pools.empty() ? kInfinity : 1 + *std::max_element(pools.begin(), pools.end());
}

double automatic_share(const Search& search, Index parameters) {
  const Kernel& kernel = search.space().kernel();
  const Sample& sample = search.sample();
  const auto count = static_cast<double>(sample.count());
  double least = static_cast<double>(sample.outcomes.count()) / static_cast<double>(parameters);
  if (kernel.free_count() > 0 && parameters >= kernel.free_count())
    least = std::min(least, count / static_cast<double>(kernel.free_count()));
  bool is_finite = true;
  for (const Product& product : kernel.products()) {
    Index own = 0;
    bool has_curve = false;
    for (const Index number : product.leaves) {
      const Leaf& leaf = kernel.leaves()[number];
      own += length(leaf.mixing) + (kernel.slot(leaf.sd) != kNoParameter ? 1 : 0);
      has_curve |= leaf.kind != LeafKind::kLinear && !leaf.is_group();
    }
    is_finite &= !has_curve;
    if (has_curve || own == 0) continue;
    const Index most = 2 * static_cast<Index>(kRowsForFull) * own;
    least = std::min(
        least, count_groups(kernel, product, sample.rows->inputs, most) / static_cast<double>(own));
  }
  return fading(least, kRowsForFull) * (is_finite ? 1 : fading(count, kMostRowsForFull));
}

class Integrator {
 public:
  Integrator(const Search& search, const Plan& plan)
      : search_(search),
        plan_(plan),
        tier_(*std::find_if(std::begin(kTiers), std::end(kTiers), [&](const Tier& tier) {
          return search.sample().count() <= tier.most_rows;
        })) {
    const Index lanes = search.sample().count() <= kMostSideBySide ? 2 : 1;
    const Kernel kernel = search.space().kernel_at(plan.found.maximum.at);
    for (Index lane = 0; lane < lanes; ++lane) {
      if (plan.summed) {
        lanes_.push_back(plan.summed());
        continue;
      }
      lanes_.emplace_back(
          lane == 0 ? plan.solver : make_solver(kernel, search.sample().rows, plan.settings),
          search.space().likelihood(), search.sample().outcomes, kSitesForWeights);
    }
  }

  Index components() const { return tier_.components; }

  // Points of the space, with a mass that is the prior's `chance` times its evidence.
  Cloud sample(const Hyperprior& prior, double chance) {
    if (chance == 0) return {};
    const auto log_densities = [&](const Matrix& points) {
      Vector values(points.cols());
      side_by_side_for(points.cols(), [&](Evidence& evidence, Index k) {
        values[k] = evidence.condition(prior.point(prior.bounded(points.col(k)))).log_evidence +
                    prior.log_density(points.col(k));
      });
      return values;
    };
    const Cloud free = sample_around(log_densities, maxima(prior), tier_.effort);
    Cloud cloud{Matrix(plan_.found.maximum.at.size(), free.size()),
                free.log_weights.array() + std::log(chance)};
    for (Index k = 0; k < free.size(); ++k)
      cloud.points.col(k) = prior.point(prior.bounded(free.points.col(k)));
    return cloud;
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

  std::vector<Maximum> maxima(const Hyperprior& prior) {
    const Space& space = search_.space();
    // The evidence's maximum comes last: where that is flat, it depends on rounding.
    std::vector<Vector> starts;
    if (tier_.tries_starts) starts = all_starts(space, search_.sample(), search_.sample().count());
    starts.push_back(plan_.found.maximum.at);
    const Box open{Vector::Constant(prior.size(), -kInfinity),
                   Vector::Constant(prior.size(), kInfinity)};
    std::vector<Maximum> found(starts.size()), kept;
    side_by_side_for(length(starts), [&](Evidence& evidence, Index k) {
      const auto objective = [&](const Vector& free) {
        return prior.posterior(free, evidence(prior.point(prior.bounded(free))));
      };
      found[k] = maximise_newton(objective, prior.coordinates(starts[k]), open, kModeEffort);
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

  const Search& search_;
  const Plan& plan_;
  const Tier& tier_;
  std::vector<Evidence> lanes_;
};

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

Record integrate_process(const Search& search, const Plan& plan, bool always) {
  const Space& space = search.space();
  const Vector& maximum = plan.found.maximum.at;
  if (search.settled() || maximum.size() == 0) return {};
  const auto count = static_cast<double>(search.sample().count());
  const Hyperprior untied(space, count, plan.found.precisions);
  const Index smoothed = plan.found.precisions.size();
  const Index parameters = untied.size() - smoothed + std::lround(plan.found.determined);
  const double share = always || untied.has_given() ? 1 : automatic_share(search, parameters);
  if (share == 0) return {};

  Integrator integrator(search, plan);
  const double crowding = (most_tied(space) / count - kFirstTiedShare) / (1 - kFirstTiedShare);
  const double tied = untied.has_ties() || most_tied(space) < 2 ? 0 : std::max(crowding, 0.0);
  Cloud cloud = integrator.sample(untied, 1 - tied);
  if (tied > 0)
    cloud = joined(
        cloud, integrator.sample({space, kFirstTiedShare * count, plan.found.precisions}, tied));
  if (cloud.size() == 0) return Record::list({{"effective", 0.0}});
  const double effective = cloud.effective();
  cloud = cloud.tempered(kLeastEffective);
  Cloud few = cloud.thinned(integrator.components());
  few.log_weights = (share * few.shares()).array().log();
  if (share < 1) few = joined(few, {maximum, Vector::Constant(1, std::log1p(-share))});

  Matrix values(space.kernel().parameters().size(), few.size());
  std::vector<Record::Field> likelihoods;
  for (Index k = 0; k < few.size(); ++k) {
    const Vector at = few.points.col(k);
    values.col(k) = space.kernel_at(at).parameters();
    plan.solver->set_parameters(at);
    likelihoods.emplace_back("", space.likelihood().held_at(space.likelihood_part(at),
                                                            plan.solver->prior_size().variance));
  }
  return Record::list(
      {{"shares", few.shares()},
       {"values", std::move(values)},
       {"likelihoods", Record::list(std::move(likelihoods))},
       {"quantiles", Matrix(cloud.quantiles().topRows(space.box().size()).array().exp())},
       {"effective", effective}});
}

}  // namespace woodbury
