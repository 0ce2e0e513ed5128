// Integrating a linear model over its prior's scale and its noise. Each result has the components'
// `shares` and `likelihoods`, and the `quantiles` of the prior's SDs and then the noise's. It is
// absent where the maximum will do, unless it is `always` wanted.
#pragma once

#include "inference/linear_scales.h"

namespace woodbury {

// By quadrature. The components have a `prior_sd`. With many rows each stands for all the noise
// levels at its ratio, and so `is_student`.
Record integrate_normal(const LinearScales& found, const NoiseProblem& noise, bool always);

// By Gibbs sampling. The components have `relevances` for those `columns` that any of them uses.
Record integrate_relevances(const Shortened& problem, const LinearScales& found,
                            const NoiseProblem& noise, bool always);

}  // namespace woodbury
