// Vecchia's neighbours depend on the parameters, so they are found once from the start and once
// more from a rough maximum. The order is kept: finding it again changes the likelihood by no more
// than chance.
#include "inference/searches.h"
#include "inference/trust.h"
#include "solver/vecchia.h"

namespace woodbury {
namespace {

// A quarter of the rows, within these limits, place the maximum to a percent or two, which is all
// that the neighbours need.
constexpr Index kLeastRoughTerms = 4000;
constexpr Index kRoughTerms = 15000;
// Beyond those, another choice of neighbours moves the log likelihood by tens, so a gain of this
// much is not worth a pass.
constexpr double kLargeTolerance = 0.5;

// A layer has no likelihood of some rows alone, so its rough maximum is by fewer neighbours.
Plan search_nearby(const Search& search, MethodSettings settings, const Vector& start) {
  constexpr Index kRoughNeighbours = 10;
  const Sample& sample = search.sample();
  const auto solver_at = [&](const Vector& at, Index neighbours) -> std::shared_ptr<Solver> {
    settings.layer.metric = search.space().kernel_at(at).parameters();
    settings.neighbours = neighbours;
    return make_solver(search.space().kernel(), sample.rows, settings);
  };
  const Index neighbours = settings.neighbours;
  const Vector rough =
      search.climb(solver_at(start, kRoughNeighbours), sample, start, kRoughEffort).at;
  const std::shared_ptr<Solver> solver = solver_at(rough, neighbours);
  return {search.finish(solver, sample, rough), settings, solver};
}

}  // namespace

Plan search_vecchia(const Search& search, MethodSettings settings, const Vector& start) {
  if (settings.layer.local.size() > 0) return search_nearby(search, std::move(settings), start);
  const Index neighbours = settings.neighbours;
  const Sample& sample = search.sample();
  auto sets = search.neighbours_at(
      start, neighbours, std::clamp(sample.count() / 4, kLeastRoughTerms, kRoughTerms), {});
  // By chance alone, the maximum of some terms is half a log unit a parameter from that of all.
  const Effort effort{kRoughEffort.tolerance * static_cast<double>(start.size()),
                      kRoughEffort.most_passes};
  const Vector rough = search.climb(search.vecchia_on(sets), sample, start, effort).at;
  sets = search.neighbours_at(rough, neighbours, sample.count(), sets->order);
  const std::shared_ptr<Solver> solver =
      std::make_shared<VecchiaSolver>(search.space().kernel(), sample.rows, std::move(sets),
                                      settings.nearest > 0 ? settings.nearest : neighbours);
  const double tolerance = sample.count() > kRoughTerms ? kLargeTolerance : kNaN;
  return {search.finish(solver, sample, rough, tolerance), settings, solver};
}

Plan with_enough_neighbours(const Search& search, Plan plan, const Vector& local) {
  // A prediction's cost grows with the cube of its rows.
  constexpr Index kMostNearest = 400;
  if (!plan.found.maximum.found()) return plan;
  const Vector& at = plan.found.maximum.at;
  const Kernel field = search.space().kernel_at(at).reweighted(local);
  MethodSettings& own = plan.settings;
  own.uncertainty = neighbour_gap(search, field, search.noise_at(at), own.nearest);
  if (own.uncertainty > kTrustedGap && 3 * own.nearest <= kMostNearest)
    own.uncertainty = neighbour_gap(search, field, search.noise_at(at), own.nearest *= 3);
  return plan;
}

}  // namespace woodbury
