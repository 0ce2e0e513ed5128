// The search for a layered solver, whose passes cost in proportion to the rows. Its subsets keep
// rows that are neighbours in the layer's order together, as well as spanning all of it.
#include "inference/methods.h"
#include "inference/starts.h"
#include "layered/layered.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Up to here the dense solver's search is affordable, and its subsets are used.
constexpr Index kMostForDenseSearch = 4000;
// A smooth curve's maximum is found on a small grid in the time of one pass.
constexpr double kOperationsForStart = 6e7;
constexpr double kOperationsForStartRow = 1e3;
constexpr Index kRowsForGridTrial = 40000;
constexpr Index kLayeredPilot = 800;
constexpr Index kGrowth = 8;
constexpr Index kRowsForRivals = 20000;
// A subset takes equal shares of its rows at this many spacings, each in a few stretches.
constexpr Index kSpacings = 4;
constexpr Index kStretches = 4;
// A start for a period holds over the rows that the periodogram saw, and one from a subset over
// many times that subset's span.
constexpr Index kSpanForPeriods = 4;
// Knots may leave more on the way to a maximum, and a start that asks for many is cut short.
constexpr KnotRule kPilotKnots{0.1, 100};
constexpr KnotRule kSubsetKnots{0.1, 400};
constexpr double kFinishingSlack = 2e-3;

// `size` places out of `count`, in order, at spacings from 1 to as wide as the rows allow.
Rows spread_places(Index count, Index size, Index spacings) {
  const Index each = size / (spacings * kStretches);
  const double widest = static_cast<double>(count) / static_cast<double>(each * kStretches);
  Rows places;
  for (Index level = 0; level < spacings; ++level) {
    const double spacing =
        level == 0 ? 1 : std::pow(widest, static_cast<double>(level) / (kSpacings - 1));
    const double room = static_cast<double>(count) / kStretches;
    for (Index stretch = 0; stretch < kStretches; ++stretch) {
      const double spare = std::max(room - spacing * static_cast<double>(each), 0.0);
      const double first = room * static_cast<double>(stretch) +
                           spare * scrambled_uniform(level * kStretches + stretch);
      for (Index k = 0; k < each; ++k) {
        // A fixed step could keep time with a cycle.
        const double shift = level == 0 ? 0 : scrambled_uniform(places.size());
        const double place = first + spacing * (static_cast<double>(k) + shift);
        places.push_back(static_cast<int>(std::min(place, static_cast<double>(count - 1))));
      }
    }
  }
  std::sort(places.begin(), places.end());
  places.erase(std::unique(places.begin(), places.end()), places.end());
  return places;
}

Record with_knots(Record settings, const KnotRule& rule) {
  const Index most = std::min(rule.most, settings["knots"].count());
  return settings.set("slack", rule.slack).set("knots", static_cast<double>(most));
}

SolverMaker maker_for(const Record& settings) {
  return [settings](const Kernel& kernel, SharedRows rows) {
    return method_of(settings).solver(kernel, std::move(rows), settings, {});
  };
}

// A grid that is too coarse for some of the rows is too coarse for all, and that is cheap to learn.
std::optional<Plan> search_small_grid(const Search& search) {
  const Sample& sample = search.sample();
  if (search.settled() || sample.count() <= kMostForDenseSearch ||
      search.space().kernel().products().size() > 1 ||
      !search.space().likelihood().has_exact_sites()) {
    return std::nullopt;
  }
  const auto on_grid = [&](const Sample& rows) {
    const double most =
        kOperationsForStart + kOperationsForStartRow * static_cast<double>(rows.count());
    return search_refined_terms({search.space(), rows, false}, {}, {most, true});
  };
  if (sample.count() > kGrowth * kRowsForGridTrial) {
    const Sample few = sample.subset(evenly_spaced(first_rows(sample.count()), kRowsForGridTrial));
    if (!on_grid(few)) return std::nullopt;
  }
  return on_grid(sample);
}

Vector layered_start(const Search& search, const Record& settings, const InputColumns& columns,
                     const std::shared_ptr<Solver>& whole) {
  const Sample& sample = search.sample();
  const Space& space = search.space();
  const Index count = sample.count();
  const SolverMaker make = maker_for(with_knots(settings, kSubsetKnots));
  if (search.settled() || count <= kMostForDenseSearch) return search.grown_start(make);
  const Rows order = order_by_columns(sample.rows->inputs, columns);
  const bool has_periods = !space.free_with(Role::kPeriod).empty();
  const auto subset = [&](Index size, Index spacings) {
    const Index span = has_periods ? std::max(kPeriodogramRows, kSpanForPeriods * size) : count;
    Rows rows = spread_places(std::min(span, count), size, spacings);
    for (int& row : rows) row = order.empty() ? row : order[row];
    return sample.subset(rows);
  };
  std::vector<Vector> starts = all_starts(space, sample, kLayeredPilot);
  const Vector fine = space.start(fine_recipe(space, count));
  starts.push_back(space.with_periods_of(fine, starts[0]));
  std::vector<Maximum> found = search.climb_all(maker_for(with_knots(settings, kPilotKnots)),
                                                subset(kLayeredPilot, kSpacings), starts, true);
  Index size = count / kGrowth;
  while (size / kGrowth > 2 * kLayeredPilot) size /= kGrowth;
  for (; size > 2 * kLayeredPilot && size < count / 2; size *= kGrowth) {
    found = search.climb_all(make, subset(size, kSpacings),
                             contenders(found, size <= kRowsForRivals), false);
  }
  // All the rows weigh near neighbours far more than those subsets do, and may prefer a maximum
  // with short length scales that only runs of neighbours show.
  const Vector best = found[0].at;
  const Sample runs = subset(std::min(kMostForDenseSearch, count / 2), 1);
  const std::shared_ptr<Solver> probe =
      maker_for(with_knots(settings, kPilotKnots))(space.kernel(), runs.rows);
  const Maximum known = search.climb(probe, runs, best, kRoughEffort);
  const Maximum rival = search.climb(probe, runs, space.with_periods_of(fine, best), kRoughEffort);
  return rival.score.value > known.score.value + 2 * kRoughEffort.tolerance
             ? search.better_of(whole, best, rival.at)
             : best;
}

}  // namespace

Plan search_layered(const Search& search, const Record& settings, const LayerKind& kind) {
  const Kernel& kernel = search.space().kernel();
  const SharedRows& rows = search.sample().rows;
  const Index most = settings["knots"].count();
  const auto solver = std::make_shared<LayeredSolver>(
      kernel, rows, kind, with_knots(settings, {kFinishingSlack, most}));
  std::optional<Plan> on_grid = search_small_grid(search);
  // A grid that passes its tests has the same maximum, to within the search's tolerance. That is
  // confirmed only where passes are cheap.
  if (on_grid && rows->count() > kRowsForRivals)
    return {std::move(on_grid->found), settings, solver};
  const Vector start =
      on_grid ? on_grid->found.maximum.at.head(search.space().box().size())
              : layered_start(search, settings, kind.order(local_part(kernel, settings)), solver);
  Plan plan{search.finish(solver, search.sample(), start), settings, solver};
  if (shared_products(settings).empty()) return plan;
  if (search.settled()) search.evidence(solver, search.sample()).condition(start);
  if (const double left = solver->left_at_limit(); left > kFinishingSlack)
    plan.settings.set("left", left);
  plan.solver = maker_for(settings)(kernel, rows);
  return plan;
}

}  // namespace woodbury
