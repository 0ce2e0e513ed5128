// Vecchia's neighbours depend on the parameters, so they are found once from the start and once
// more from a rough maximum. The order is kept: finding it again changes the likelihood by no more
// than chance.
#include "inference/methods.h"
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

}  // namespace

Plan search_vecchia(const Search& search, const Record& settings, const Vector& start) {
  const Index neighbours = settings["neighbours"].count();
  const Sample& sample = search.sample();
  auto sets = search.neighbours_at(
      start, neighbours, std::clamp(sample.count() / 4, kLeastRoughTerms, kRoughTerms), {});
  // By chance alone, the maximum of some terms is half a log unit a parameter from that of all.
  const Effort effort{kRoughEffort.tolerance * static_cast<double>(start.size()),
                      kRoughEffort.most_passes};
  const Vector rough = search.climb(search.vecchia_on(sets), sample, start, effort).at;
  sets = search.neighbours_at(rough, neighbours, sample.count(), sets->order);
  const std::shared_ptr<Solver> solver = std::make_shared<VecchiaSolver>(
      search.space().kernel(), sample.rows, std::move(sets),
      settings["nearest"].present() ? settings["nearest"].count() : neighbours);
  const double tolerance = sample.count() > kRoughTerms ? kLargeTolerance : kNaN;
  return {search.finish(solver, sample, rough, tolerance), settings, solver};
}

}  // namespace woodbury
