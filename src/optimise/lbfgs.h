// Limited-memory BFGS, for objectives with thousands of parameters. It steps back from a value that
// is not finite, and judges convergence by gain in log likelihood, which has no units.
#pragma once

#include "optimise/trust_region.h"

namespace woodbury {

// Multiplies a gradient by a first guess at the inverse curvature.
using Preconditioner = std::function<Vector(const Vector& gradient)>;

// Stops when ten steps together gain less than the tolerance.
Maximum maximise_lbfgs(const Objective& objective, const Vector& start, const Box& box,
                       const Preconditioner& precondition, const Effort& effort);

}  // namespace woodbury
