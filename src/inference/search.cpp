#include "inference/search.h"

#include "inference/starts.h"
#include "linalg/routines.h"
#include "solver/dense.h"
#include "solver/vecchia.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The pilot has 25 rows for each parameter, within sizes at which a pass is next to
// free. A sum always gets the most, as its terms are told apart by close rows.
constexpr Index kPilotRowsEach = 25;
constexpr Index kLeastPilot = 250;
constexpr Index kMostPilot = 500;
// Fixed, so that which climbs know of which maxima does not depend on the threads.
constexpr Index kClimbsTogether = 2;
// On fewer rows a whole climb takes little longer than starting a thread.
constexpr Index kRowsForTogether = 80;
// Each subset costs an eighth of the next. One with fewer rows than this multiple of the pilot's
// would cost about the same, and add little.
constexpr double kStageGrowth = 8;
constexpr double kWorthAStage = 1.3;
// Several maxima are followed while a pass costs no more than a dense one on 1200 rows.
constexpr double kCheapOperations = 2.5e9;
constexpr Index kRivalsWhileCheap = 3;
// A maximum this many log units behind has odds of 1 in 3000, which more rows seldom reverse.
constexpr double kOutOfContention = 8;
// The pilot ranks the starts, so it climbs closer than later subsets, which only pass one on.
constexpr double kPilotTolerance = 0.02;
constexpr double kSubsetTolerance = 0.2;
// Newton's method needs 5 to 20 passes; these only end a search that is lost.
constexpr int kMostSubsetPasses = 60;
constexpr int kMostFinalPasses = 100;
// A climb within two standard errors of a known maximum, and so two log units, will end there.
constexpr double kKnownDistance = 2;

// The rough likelihood for a start: half of the default's neighbours cost a quarter, and a few
// thousand terms pin each parameter to some percent.
constexpr Index kProbeNeighbours = 15;
constexpr Index kProbeTerms = 1500;
constexpr Effort kProbeEffort{kRoughEffort.tolerance, 20};
constexpr Index kStartNeighbours = 20;
constexpr Index kStartTerms = 4000;
// With more inputs, all the rows are hardly closer together than the pilot's.
constexpr Index kMostFineColumns = 3;
// Odds of 150 to 1: strong evidence (Kass and Raftery 1995).
constexpr double kClearWin = 5;
// At this multiple of its typical length scale, an input moves the kernel by a quarter percent.
constexpr double kDroppedReach = 20;

std::unique_ptr<Solver> make_dense(const Kernel& kernel, SharedRows rows) {
  return std::make_unique<DenseSolver>(kernel, std::move(rows));
}

// A gain that is shared among many parameters leaves each of them nearer to its maximum. Tolerances
// are for up to a dozen, and each four more may leave as much again.
double breadth(const Space& space) {
  constexpr double kUsual = 12;
  constexpr double kForTolerance = 4;
  return 1 + std::max(static_cast<double>(space.box().size()) - kUsual, 0.0) / kForTolerance;
}

// The points of the best maximum and, if passes are cheap, of its closest rivals.
std::vector<Vector> contenders(const std::vector<Maximum>& found, bool is_cheap) {
  const Index most = is_cheap ? kRivalsWhileCheap : 1;
  std::vector<Vector> points;
  for (const Maximum& maximum : found) {
    if (length(points) < most && maximum.score.value > found[0].score.value - kOutOfContention) {
      points.push_back(maximum.at);
    }
  }
  return points;
}

}  // namespace

// Next to nothing where passes are free, and a third of a standard error where they are dear.
double final_tolerance(Index count) {
  constexpr double kLeast = 1e-7;
  constexpr double kMost = 0.05;
  constexpr double kRowsForMost = 4500;
  return kLeast + kMost * std::min(square(static_cast<double>(count) / kRowsForMost), 1.0);
}

Maximum Search::climb(std::shared_ptr<Solver> solver, const Sample& sample, const Vector& start,
                      const Effort& effort) const {
  if (settled_) return {start, {0, {}, {}}};
  return maximise_newton(evidence(std::move(solver), sample, effort.tolerance), start, space_.box(),
                         effort);
}

SmoothedMaximum Search::finish(std::shared_ptr<Solver> solver, const Sample& sample,
                               const Vector& start, double tolerance, Sketch sketch) const {
  const std::vector<Index> groups = space_.likelihood().smoothed_groups();
  if (settled_) return {{join(start, Vector::Zero(length(groups))), {0, {}, {}}}};
  tolerance = given_or(tolerance, breadth(space_) * final_tolerance(sample.count()));
  if (!solver->is_exact() && !space_.likelihood().has_exact_sites())
    return {alternate(solver, sample, start, tolerance)};
  // Each digit of settled sites takes another sweep over all the outcomes.
  if (!space_.likelihood().has_exact_sites())
    tolerance = std::max(tolerance, final_tolerance(sample.outcomes.count()) / 2);
  Evidence own = evidence(std::move(solver), sample, tolerance);
  SmoothedMaximum found = maximise_smoothed(std::ref(own), start, space_.box(), groups,
                                            {tolerance, kMostFinalPasses}, std::move(sketch));
  own.remember_sites();
  return found;
}

Sketch Search::dense_sketch() const {
  // The uncertainty is then a twentieth of a log unit, a third of a standard error.
  constexpr Index kProbesForParameter = 10;
  // With fewer rows than this for each probe, or in all, the inverse is not most of a pass.
  constexpr Index kRowsForProbe = 10;
  constexpr Index kLeastRows = 1000;
  const Index parameters = space_.box().size();
  const Index probes = round_up(kProbesForParameter * parameters, kTileMultiple / 2);
  if (settled_ || probes == 0 || !space_.likelihood().has_exact_sites() ||
      sample_.count() < std::max(kLeastRows, kRowsForProbe * probes)) {
    return {};
  }
  // The rows go in an order of their own, so that the given one changes nothing.
  const auto ordered =
      std::make_shared<const Sample>(sample_.subset(sample_.representative(sample_.count())));
  // Without a flat column that a subset drops, the values would not be comparable.
  if (ordered->rows->flat_columns.cols() < sample_.rows->flat_columns.cols()) return {};
  const auto solver = std::make_shared<DenseSolver>(space_.kernel(), ordered->rows);
  solver->sketch_with(probes);
  return {[ordered, own = evidence(solver, *ordered)](const Vector& at) mutable { return own(at); },
          static_cast<double>(parameters) / static_cast<double>(2 * probes)};
}

Vector Search::noise_at(const Vector& at) const {
  Vector variances = space_.likelihood()
                         .first_sites(sample_.outcomes, space_.likelihood_part(at),
                                      space_.kernel_at(at).product_variances().sum())
                         .variances();
  const Rows& pools = sample_.outcomes.pools;
  if (pools.empty()) return variances;
  Vector precisions = Vector::Zero(sample_.count());
  for (Index i = 0; i < variances.size(); ++i) precisions[pools[i]] += 1 / variances[i];
  return precisions.cwiseInverse();
}

std::vector<Index> Search::dropped_inputs(const Vector& at) const {
  std::vector<Index> dropped;
  for (const Index position : space_.free_with(Role::kDistance)) {
    const double typical = space_.scales().parameters[position].typical.start;
    if (at[space_.kernel().slot(position)] > std::log(kDroppedReach * typical))
      dropped.push_back(position);
  }
  return dropped;
}

std::shared_ptr<const Conditioning> Search::neighbours_at(const Vector& at, Index neighbours,
                                                          Index terms, Rows order) const {
  const Kernel kernel = space_.kernel_at(at);
  return std::make_shared<const Conditioning>(condition_in_order(
      kernel, kernel.features(sample_.rows->inputs), neighbours, terms, std::move(order)));
}

std::unique_ptr<Solver> Search::vecchia_on(std::shared_ptr<const Conditioning> sets) const {
  SharedRows rows =
      length(sets->targets) < sample_.count() ? sample_.identified_by(sets->targets) : sample_.rows;
  return std::make_unique<VecchiaSolver>(space_.kernel(), std::move(rows), std::move(sets));
}

Index Search::pilot_size() const {
  const Index size =
      space_.kernel().leaves().size() > 1
          ? kMostPilot
          : std::clamp(kPilotRowsEach * space_.box().size(), kLeastPilot, kMostPilot);
  return static_cast<double>(sample_.count()) < kWorthAStage * static_cast<double>(size)
             ? sample_.count()
             : size;
}

Sample Search::subset_of(Index size) const {
  return size < sample_.count() ? sample_.subset(sample_.representative(size)) : sample_;
}

std::vector<Maximum> Search::climb_all(const SolverMaker& make, const Sample& subset,
                                       const std::vector<Vector>& starts, bool is_pilot) const {
  const double tolerance = breadth(space_) * (is_pilot ? kPilotTolerance : kSubsetTolerance);
  std::vector<Maximum> found;
  const auto is_known = [&](const Vector& at, const Score& score) {
    return std::any_of(found.begin(), found.end(), [&](const Maximum& known) {
      const Vector gap = at - known.at;
      const double drop = known.score.value - score.value;
      const auto is_near = [&](const Matrix& information) {
        return gap.dot(information.lazyProduct(gap)) < square(kKnownDistance);
      };
      return drop > -tolerance && drop < square(kKnownDistance) / 2 &&
             is_near(known.score.information) && is_near(score.information);
    });
  };
  // A pass this small gains little from a second thread, so climbs go side by side instead.
  const Index together = is_pilot && subset.count() >= kRowsForTogether ? kClimbsTogether : 1;
  for (Index first = 0; first < length(starts); first += together) {
    std::vector<Maximum> results(std::min(together, length(starts) - first));
    parallel_for(length(results), [&](Index k) {
      results[k] = maximise_newton(evidence(make(space_.kernel(), subset.rows), subset, tolerance),
                                   starts[first + k], space_.box(), {tolerance, kMostSubsetPasses},
                                   is_known);
    });
    for (Maximum& result : results) {
      if (result.found() && !is_known(result.at, result.score)) found.push_back(std::move(result));
    }
  }
  if (found.empty()) throw Refusal("unfactorised");
  // Maxima that tie keep the order of their starts, whatever the rounding.
  double tied = -kInfinity;
  for (const Maximum& maximum : found) tied = std::max(tied, maximum.score.value - tolerance);
  std::stable_sort(found.begin(), found.end(), [&](const Maximum& a, const Maximum& b) {
    return std::min(a.score.value, tied) > std::min(b.score.value, tied);
  });
  return found;
}

const std::vector<Maximum>& Search::pilot() const {
  if (pilot_.empty()) {
    pilot_ = climb_all(make_dense, subset_of(pilot_size()),
                       all_starts(space_, sample_, pilot_size()), true);
  }
  return pilot_;
}

Vector Search::fine_start(const Vector& best) const {
  return space_.with_periods_of(space_.start(fine_recipe(space_, sample_.count())), best);
}

std::optional<Vector> Search::finer_start(const Vector& best, const std::shared_ptr<Solver>& probe,
                                          const Sample& rows, double margin) const {
  const Maximum known = climb(probe, rows, best, kProbeEffort);
  const Maximum rival = climb(probe, rows, fine_start(best), kProbeEffort);
  if (rival.score.value > known.score.value + margin) return rival.at;
  return std::nullopt;
}

// A subset cannot see structure finer than its own spacing, and takes it for noise. Vecchia's
// likelihood sees it cheaply.
std::optional<Vector> Search::finer_start(const Vector& best) const {
  if (space_.scales().varying_columns() > kMostFineColumns ||
      space_.free_with(Role::kDistance).empty()) {
    return std::nullopt;
  }
  guide_sites();
  const auto sets =
      neighbours_at(fine_start(best), kProbeNeighbours, kProbeTerms, sample_.scrambled_order());
  return finer_start(best, vecchia_on(sets), sample_, kClearWin);
}

// An input that a subset found useless has a length scale so long that the gradient is flat there.
// More rows may show its effect, but only to a climb that starts afresh.
std::optional<Vector> Search::restart_of_dropped_inputs(const Vector& best) const {
  if (dropped_inputs(best).empty()) return std::nullopt;
  return space_.with_periods_of(space_.start(start_recipes(space_, kInfinity)[0]), best);
}

Vector Search::grown_start(const Ladder& ladder, std::shared_ptr<Solver> whole) const {
  if (settled_) return space_.start(kPlainRecipe);
  const Index count = sample_.count(), first = ladder.pick ? ladder.pilot_size : pilot_size();
  const auto is_stage = [&](Index size) {
    return static_cast<double>(size) > kWorthAStage * static_cast<double>(first);
  };
  const auto subset = [&](Index size) {
    return ladder.pick && size < count ? sample_.subset(ladder.pick(size)) : subset_of(size);
  };
  std::vector<Maximum> found;
  if (ladder.pick) {
    const Index size = is_stage(count) ? first : count;
    std::vector<Vector> starts = all_starts(space_, sample_, size);
    if (ladder.shows_detail) starts.push_back(fine_start(starts[0]));
    found = climb_all(ladder.make, subset(size), starts, true);
  } else {
    found = pilot();
    if (is_stage(count) && !sample_.outcomes.has_known_sites())
      guide_sites(first, found[0].at, true);
  }
  if (!is_stage(count)) return found[0].at;

  const double power = std::log2(ladder.operations(2 * count) / ladder.operations(count));
  const double growth = std::pow(kStageGrowth, 1 / std::ceil(power - 0.01));
  std::vector<Index> sizes;
  for (Index size = count; is_stage(size); size = std::lround(static_cast<double>(size) / growth))
    sizes.insert(sizes.begin(), size);
  const auto is_cheap = [&](Index stage) {
    return stage < length(sizes) && ladder.operations(sizes[stage]) <= kCheapOperations;
  };
  for (Index stage = 0; stage < length(sizes); ++stage) {
    std::vector<Vector> starts = contenders(found, is_cheap(stage));
    if (is_cheap(stage) && !is_cheap(stage + 1)) {
      if (const auto restart = restart_of_dropped_inputs(starts[0])) starts.push_back(*restart);
    }
    if (sizes[stage] == count && starts.size() == 1) break;
    found = climb_all(ladder.make, subset(sizes[stage]), starts, false);
    if (!ladder.pick && sizes[stage] < count) guide_sites(sizes[stage], found[0].at, true);
  }

  const Vector& best = found[0].at;
  const std::optional<Vector> finer =
      ladder.finer_start ? ladder.finer_start(best) : finer_start(best);
  if (!finer) return best;
  Evidence own = evidence(std::move(whole), sample_);
  const double known = given_or(own.condition(best).log_evidence, -kInfinity);
  return own.condition(*finer).log_evidence > known ? *finer : best;
}

Vector Search::local_start(const std::optional<Vector>& coarse) const {
  guide_sites();
  if (settled_) return space_.start(kPlainRecipe);
  std::vector<Vector> starts{coarse ? *coarse : pilot()[0].at};
  if (sample_.count() <= pilot_size()) return starts[0];
  if (const auto finer = finer_start(starts[0])) starts.push_back(*finer);
  const Rows order = sample_.scrambled_order();
  std::optional<Maximum> best;
  for (const Vector& start : starts) {
    const auto sets = neighbours_at(start, kStartNeighbours, kStartTerms, order);
    Maximum result = climb(vecchia_on(sets), sample_, start, kRoughEffort);
    if (!best || result.score.value > best->score.value) best = std::move(result);
  }
  return best->at;
}

}  // namespace woodbury
