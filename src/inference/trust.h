// How an approximation tests itself. A gap is the root mean square of the change in the posterior
// mean, in posterior SDs, when the approximation is made finer.
#pragma once

#include "inference/search.h"

namespace woodbury {

// At this gap a 95% interval covers 94.7%.
constexpr double kTrustedGap = 0.15;

// The posterior at a few rows, with the parameters `at`, unless it cannot be factorised.
std::optional<Moments> probe(const Search& search, const MethodSettings& settings,
                             const Vector& at);
double gap_between(const Moments& coarse, const Moments& fine);

// The mean variance that the `nearest` rows leave at a row, under the kernel and each row's noise.
double neighbour_variance(const Search& search, const Kernel& kernel, const Vector& noise,
                          Index nearest);
// The gap of their predictions from those of three times as many.
double neighbour_gap(const Search& search, const Kernel& kernel, const Vector& noise,
                     Index nearest);

// A start from few rows or few neighbours cannot see a weak input, and gives it a length scale too
// long to come back from. This plans again while the residuals vary with such inputs. Those that
// remain are the settings' `missed` columns.
Plan with_weak_inputs(const Search& search, const Vector& start,
                      const std::function<Plan(const Vector& start)>& plan_from);

}  // namespace woodbury
