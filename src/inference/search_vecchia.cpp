// Vecchia's neighbours depend on the parameters, so they are found once from the start and once
// more from a rough maximum. The order is kept: finding it again changes the likelihood by no more
// than chance.
#include "inference/methods.h"
#include "solver/vecchia.h"

namespace woodbury {
namespace {

// They place the maximum to about a percent, which is all that the neighbours need.
constexpr Index kRoughTerms = 15000;
// Beyond those, another choice of neighbours moves the log likelihood by tens, so a gain of this
// much is not worth a pass.
constexpr double kLargeTolerance = 0.5;

}  // namespace

Plan search_vecchia(const Search& search, const Record& settings, const Vector& start) {
  const Index neighbours = settings["neighbours"].count();
  const Sample& sample = search.sample();
  auto sets = search.neighbours_at(start, neighbours, kRoughTerms, {});
  const Vector rough = search.climb(search.vecchia_on(sets), sample, start, kRoughEffort).at;
  sets = search.neighbours_at(rough, neighbours, sample.count(), sets->order);
  const std::shared_ptr<Solver> solver = std::make_shared<VecchiaSolver>(
      search.space().kernel(), sample.rows, std::move(sets),
      settings["nearest"].present() ? settings["nearest"].count() : neighbours);
  const double tolerance = sample.count() > kRoughTerms ? kLargeTolerance : kNaN;
  return {search.finish(solver, sample, rough, tolerance), settings, solver};
}

}  // namespace woodbury
