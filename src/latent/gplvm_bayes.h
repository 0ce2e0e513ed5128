// The Bayesian GP-LVM (Titsias and Lawrence 2010): each position is normal, with a variance for
// each dimension, and the search maximises a lower bound on the evidence.
#pragma once

#include "latent/gplvm_problem.h"

namespace woodbury {

// Positions are in the kernel's units, so it is their prior's SD that is learnt. `scales` in the
// `settings` says whether that is one for "each" dimension, "shared", or "held" at 1. The result
// adds the positions' `sds` and the `prior_sds`, which are 0 for a dimension that is switched off.
// `uncertainty` is the first of those sds, in length scales.
Record integrate_positions(const LatentProblem& problem, LatentState start, double uncertainty,
                           const Record& settings);

}  // namespace woodbury
