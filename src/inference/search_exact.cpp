// An exact solver's search climbs a ladder of subsets, which must keep the structure that the
// solver lives on.
#include "inference/searches.h"
#include "inference/starts.h"
#include "layered/layered.h"
#include "layered/panel_states.h"
#include "layered/strands.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The starts are tried on so many inputs with all their responses, or so many rows of a layer.
constexpr Index kPilotRuns = 200;
constexpr Index kLayeredPilot = 800;
// A layer's subset takes equal shares of its rows at this many spacings, each in a few stretches.
constexpr Index kSpacings = 4;
constexpr Index kStretches = 4;
// A start for a period holds over the rows that the periodogram saw, and one from a subset over
// many times that subset's span.
constexpr Index kSpanForPeriods = 4;
// Knots may leave more on the way to a maximum, and a start that asks for many is cut short.
constexpr double kSubsetSlack = 0.1;
constexpr Index kLeastSubsetKnots = 100;
constexpr Index kMostSubsetKnots = 400;
constexpr Index kRowsForKnot = 8;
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

// Each input comes with all its responses.
void keep_runs(const Search& search, Index run, Ladder& ladder) {
  const Sample& sample = search.sample();
  const ConstMap by_run(sample.working.data(), run, sample.count() / run);
  ladder.pilot_size = kPilotRuns * run;
  ladder.pick = [order = order_by(Vector(by_run.row(0))), run](Index size) {
    Rows cells;
    for (const int row : evenly_spaced(order, size / run)) {
      for (Index k = 0; k < run; ++k) cells.push_back(static_cast<int>(row * run + k));
    }
    return cells;
  };
}

// Rows that are neighbours in the layer's order stay together, as well as spanning all of it.
void keep_stretches(const Search& search, const MethodSettings& settings, Ladder& ladder) {
  const Sample& sample = search.sample();
  const Space& space = search.space();
  const Index count = sample.count();
  const Kernel local = local_part(space.kernel(), settings.layer);
  const auto order = std::make_shared<const Rows>(order_by_columns(
      sample.rows->inputs,
      settings.name == "series" ? chain_order(local) : common_group_columns(local)));
  const bool has_periods = !space.free_with(Role::kPeriod).empty();
  const auto pick = [=](Index size, Index spacings) {
    const Index span = has_periods ? std::max(kPeriodogramRows, kSpanForPeriods * size) : count;
    Rows rows = spread_places(std::min(span, count), size, spacings);
    for (int& row : rows) row = order->empty() ? row : (*order)[row];
    return rows;
  };
  ladder.pilot_size = kLayeredPilot;
  ladder.pick = [pick](Index size) { return pick(size, kSpacings); };
  ladder.shows_detail = true;
  // All the rows weigh near neighbours far more than those subsets do, and may prefer a maximum
  // with short length scales that only runs of neighbours show.
  ladder.finer_start = [&search, pick, make = ladder.make, count](const Vector& best) {
    const Sample runs = search.sample().subset(pick(std::min(kPeriodogramRows, count / 2), 1));
    return search.finer_start(best, make(search.space().kernel(), runs.rows), runs,
                              2 * kRoughEffort.tolerance);
  };
}

// A subset has some of the sites, for a run of times in the middle.
void keep_sites(const Search& search, const MethodSettings& settings, Ladder& ladder) {
  const Matrix& inputs = search.sample().rows->inputs;
  const Kernel local = local_part(search.space().kernel(), settings.layer);
  const Index time = panel_order(local).at(0);
  Rows sites;
  Index count = 0;
  for (const Product& product : local.products()) {
    PanelSites own(PanelPart(local, product, time), inputs);
    if (own.count() > count) std::tie(count, sites) = std::pair(own.count(), own.of_points);
  }
  ladder.pilot_size = kLayeredPilot;
  ladder.shows_detail = true;
  ladder.pick = [order = order_by(inputs.col(time)), sites, count](Index size) {
    const double share = static_cast<double>(size) / static_cast<double>(order.size());
    const auto kept = static_cast<Index>(std::ceil(std::cbrt(share) * static_cast<double>(count)));
    Vector lots(count);
    for (Index k = 0; k < count; ++k) lots[k] = scrambled_uniform(k);
    const double last = lots[order_by(lots)[std::min(kept, count) - 1]];
    Rows rows;
    std::copy_if(order.begin(), order.end(), std::back_inserter(rows),
                 [&](int row) { return lots[sites[row]] <= last; });
    const Index spare = std::max<Index>(length(rows) - size, 0);
    return Rows(rows.begin() + spare / 2, rows.end() - (spare - spare / 2));
  };
}

MethodSettings with_knots(MethodSettings settings, double slack, Index most) {
  settings.layer.knots = {slack, std::min(most, settings.layer.knots.most)};
  return settings;
}

}  // namespace

Plan search_exact(const Search& search, const MethodSettings& settings) {
  const Kernel& kernel = search.space().kernel();
  const Sample& sample = search.sample();
  const auto operations = [&](Index size) { return cost_of(kernel, size, settings).operations; };
  const SolverMaker make = [&](const Kernel& own, SharedRows rows) {
    const Index count = rows->count();
    if (cost_of(own, count, "exact").operations < operations(count))
      return make_solver(own, std::move(rows), "exact");
    const Index knots = std::clamp(count / kRowsForKnot, kLeastSubsetKnots, kMostSubsetKnots);
    return make_solver(own, std::move(rows), with_knots(settings, kSubsetSlack, knots));
  };
  Ladder ladder{make, operations};
  const bool is_layered = settings.layer.local.size() > 0;
  if (settings.responses > 1) keep_runs(search, settings.responses, ladder);
  if (is_layered && !search.settled())
    (settings.name == "panel" ? keep_sites : keep_stretches)(search, settings, ladder);

  const std::shared_ptr<Solver> solver = make_solver(
      kernel, sample.rows, with_knots(settings, kFinishingSlack, settings.layer.knots.most));
  const Vector start = search.grown_start(ladder, solver);
  Plan plan{search.finish(solver, sample, start, kNaN,
                          settings.name == "exact" ? search.dense_sketch() : Sketch()),
            settings, solver};
  if (shared_products(settings.layer).empty()) return plan;

  if (search.settled()) search.evidence(solver, sample).condition(start);
  const double left = dynamic_cast<const LayeredSolver&>(*solver).left_at_limit();
  if (left > kFinishingSlack) plan.settings.left = left;
  plan.solver = make_solver(kernel, sample.rows, settings);
  return plan;
}

}  // namespace woodbury
