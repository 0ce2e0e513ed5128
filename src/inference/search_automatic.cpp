// The settings have those of `terms`, and of the cheapest `exact` method if one is affordable.
// Otherwise they have those of `inducing` and `vecchia`, and of a `layered` solver if the kernel
// has that structure. For a sample of data in pieces they have the `total` of the rows.
#include "inference/structure.h"
#include "inference/trust.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A Vecchia prediction averages about 100 rows, so it cannot know the function better than to a
// hundredth of the noise variance. Inducing points are better if they leave under a third of that.
constexpr double kBetterShare = 3e-3;
// What the knots on top of a layer may leave for each of them, in units of a row's noise.
constexpr double kLeftForKnot = 0.05;
// An exact pass is kept if it costs no more than a fit's work in R, and reading the rows a few
// times.
constexpr double kFreeOperations = 1e8;
constexpr double kFreeOperationsForRow = 1e4;
// Otherwise forms are tried while they cost under this share of it. They take a few times as many
// passes as an exact search does on all the rows, and a failure should waste little.
constexpr double kShareOfExact = 0.08;
// Or, with no exact method, up to a dense corner of 1600 weights and a pass by neighbours.
constexpr double kMostTermOperations = 3.3e10;
constexpr double kMostTermOperationsForRow = 1e5;

// Sites that are iterated take a few sweeps at each point of an exact search, where climbs on the
// sums of terms take none.
constexpr double kSweepsInPass = 5;
constexpr double kOperationsForSite = 3e4;

double exact_operations(const Search& search, const Record& exact) {
  const Sample& sample = search.sample();
  const double once =
      exact["operations"].present()
          ? exact["operations"].number()
          : dense_operations(search.space().kernel(), static_cast<double>(sample.count()));
  if (search.space().likelihood().has_exact_sites()) return once;
  return kSweepsInPass * (once + kOperationsForSite * static_cast<double>(sample.outcomes.count()));
}

double most_beside(double exact) { return kFreeOperations / 2 + kShareOfExact * exact; }

Plan search_beside_exact(const Search& search, const Record& settings) {
  const Record& exact = settings["exact"];
  const auto rows = static_cast<double>(search.sample().count());
  const double operations = exact_operations(search, exact);
  // The knots of terms on top of a layer are picked again in each pass, which is never free.
  const bool is_free = operations <= kFreeOperations + kFreeOperationsForRow * rows &&
                       (exact["local"].vector().array() != 0).all();
  // With nothing to learn, there is only one pass to pay for.
  if (!search.settled() && !is_free) {
    std::optional<Plan> plan =
        search_refined_terms(search, settings["terms"], {most_beside(operations), true});
    if (plan) return std::move(*plan);
  }
  return method_of(exact).search(search, exact);
}

Plan approximate(const Search& search, const Record& settings, const Vector& start) {
  const Vector noise = search.noise_at(start);
  const double variance = neighbour_variance(search, search.space().kernel_at(start), noise,
                                             settings["vecchia"]["nearest"].count());
  // Without nodes, points are better as soon as they leave less than neighbours do.
  const bool lacks_nodes = search.space().scales().varying_columns() > kMostFieldInputs ||
                           search.sample().count() > kMostRowsForNodes;
  const double allowed = std::max(kBetterShare * median(noise), lacks_nodes ? variance : 0);
  if (std::optional<Plan> plan = search_few_points(search, settings["inducing"], start, allowed))
    return std::move(*plan);
  return search_field(search, settings["vecchia"], start, variance);
}

}  // namespace

Plan search_automatic(const Search& search, const Record& settings) {
  if (settings["exact"].present()) return search_beside_exact(search, settings);
  const auto rows = static_cast<double>(search.sample().count());
  const Record& total = settings["total"];
  const Record& layered = settings["layered"];
  const double most =
      std::min(kMostTermOperations + kMostTermOperationsForRow * rows,
               layered.present() ? most_beside(exact_operations(search, layered)) : kInfinity);
  const TermLimits limits{most, false, total.present(),
                          total.present() ? rows / total.number() : 1};
  if (std::optional<Plan> plan = search_refined_terms(search, settings["terms"], limits))
    return std::move(*plan);
  if (total.present()) return method_of(settings["inducing"]).search(search, settings["inducing"]);
  if (layered.present()) {
    Plan plan = method_of(layered).search(search, layered);
    const Record& left = plan.settings["left"];
    if (!left.present() || left.number() < kLeftForKnot * layered["knots"].number()) return plan;
  }
  const Plan plan = with_weak_inputs(search, search.local_start(), [&](const Vector& start) {
    return approximate(search, settings, start);
  });
  return plan.settings["locations"].present() ? with_enough_points(search, plan) : plan;
}

}  // namespace woodbury
