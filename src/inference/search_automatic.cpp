// The settings have those of `inducing` and `vecchia`, and of a `layered` solver if the kernel has
// that structure. For a sample of data in pieces they have the `total` of the rows.
#include "inference/trust.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A Vecchia prediction averages about 100 rows, so it cannot know the function better than to a
// hundredth of the noise variance. Inducing points are better if they leave under a third of that.
constexpr double kBetterShare = 3e-3;
// What the knots on top of a layer may leave for each of them, in units of a row's noise.
constexpr double kLeftForKnot = 0.05;
// A pass on a grid this large takes a third of a second.
constexpr double kMostGridNodes = 1600;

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
  if (settings["total"].present()) {
    const double share = static_cast<double>(search.sample().count()) / settings["total"].number();
    std::optional<Plan> plan = search_spline(search, share, kMostGridNodes);
    return plan ? std::move(*plan)
                : method_of(settings["inducing"]).search(search, settings["inducing"]);
  }
  if (std::optional<Plan> plan = search_spline(search, 1, kMostGridNodes)) return std::move(*plan);
  if (const Record& layered = settings["layered"]; layered.present()) {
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
