// A subset keeps the Kronecker form only if it takes each of its inputs with all the responses.
#include "inference/methods.h"
#include "solver/kronecker.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The starts are tried on this many inputs, where a pass takes a millisecond for each response.
constexpr Index kPilotRuns = 200;
// Up to this many, a subset cannot hide detail that is much finer than its own spacing.
constexpr Index kRunsWithoutProbe = 2 * kPilotRuns;

}  // namespace

Plan search_kronecker(const Search& search, const Record& settings) {
  const Sample& sample = search.sample();
  const Kernel& kernel = search.space().kernel();
  const std::optional<Index> leaf = response_leaf(kernel, sample.rows->inputs);
  if (!leaf) return search_exact(search, settings);
  const SolverMaker make = [&](const Kernel& own, SharedRows rows) {
    return method_of(settings).solver(own, std::move(rows), settings, {});
  };
  const Index run = kernel.leaves()[*leaf].feature_count(), runs = sample.count() / run;
  const Rows order = order_by(Vector(ConstMap(sample.working.data(), run, runs).row(0)));
  const auto subset = [&](Index size) {
    Rows cells;
    for (const int row : evenly_spaced(order, size)) {
      for (Index k = 0; k < run; ++k) cells.push_back(static_cast<int>(row * run + k));
    }
    return sample.subset(cells);
  };
  Index size = runs < 3 * kPilotRuns / 2 ? runs : kPilotRuns;
  Vector start = search.best_start(make, subset(size), static_cast<double>(size));
  while ((size *= 2) <= runs / 2) {
    const Sample part = subset(size);
    start = search.climb(make(kernel, part.rows), part, start, kRoughEffort).at;
  }
  const std::shared_ptr<Solver> solver = make(kernel, sample.rows);
  if (runs > kRunsWithoutProbe) start = search.with_fine_detail(solver, start);
  return {search.finish(solver, sample, start), settings, solver};
}

}  // namespace woodbury
