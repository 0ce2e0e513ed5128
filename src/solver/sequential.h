// Joint draws at many points without their covariance matrix: each point, in maximin order, is
// drawn given its nearest earlier ones.
#pragma once

#include <functional>

#include "solver/target.h"

namespace woodbury {

// Returns the covariance of the listed new points, of which the last is the one being drawn.
using LocalCovariance = std::function<Matrix(const Rows& members)>;

// Turns standard normal columns into draws of mean zero, in place. Each thread calls
// `make_covariance` for a function of its own.
void correlate_in_sequence(const Kernel& kernel, const Features& points,
                           const std::function<LocalCovariance()>& make_covariance, View normals);

}  // namespace woodbury
