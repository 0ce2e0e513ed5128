// Integrating a process over its hyperparameters.
#pragma once

#include "inference/search.h"

namespace woodbury {

// With more length scales than rows, the evidence's maximum over a few that they are tied to.
std::optional<SmoothedMaximum> tied_maximum(const Search& search);

// The mixture that stands for the posterior, or nothing where the plan's maximum will do (see
// uncertain.h). It has the components' `shares`, kernel `values` and `likelihoods`; the free
// parameters' `quantiles`; and the number of `effective` points behind them. If only some are
// `varied`, it may be that each component `holds_sites` as they are at the maximum, where iterated
// ones must have settled with these `cavities`. The `influential` slots are well known, but move
// the coefficients.
Record integrate_process(const Search& search, const Plan& plan, bool always,
                         const Moments& cavities, const Rows& influential);

}  // namespace woodbury
