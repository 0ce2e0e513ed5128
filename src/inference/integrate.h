// Integrating a process over its hyperparameters.
#pragma once

#include "inference/search.h"

namespace woodbury {

// With more length scales than rows, the evidence's maximum over a few that they are tied to.
std::optional<SmoothedMaximum> tied_maximum(const Search& search);

// The mixture that stands for the posterior, or nothing where the plan's maximum will do. Unless
// `always`, that maximum keeps a share that grows with the rows. It has the components' `shares`,
// kernel `values` and `likelihood` settings; the free parameters' `quantiles`; and the number of
// `effective` points behind them.
Record integrate_process(const Search& search, const Plan& plan, bool always);

}  // namespace woodbury
