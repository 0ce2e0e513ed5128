// Adaptive importance sampling on a fixed low-discrepancy sequence. The proposal has a Student's t
// at each maximum. Each round refits those to the weighted points, and every point is weighed
// against all the rounds' proposals (Cornuet, Marin, Mira and Robert 2012).
#pragma once

#include "optimise/cloud.h"
#include "optimise/objective.h"

namespace woodbury {

// For a point in each column. NaN counts as no density.
using LogDensities = std::function<Vector(const Matrix& points)>;

struct SamplingEffort {
  Index points_in_round;
  int usual_rounds;
  // The effective points at which it stops.
  double enough;
};

// The cloud's mass is the density's. It is empty if no point had any.
Cloud sample_around(const LogDensities& log_densities, const std::vector<Maximum>& maxima,
                    const SamplingEffort& effort);

}  // namespace woodbury
