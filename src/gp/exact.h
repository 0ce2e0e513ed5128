// The exact Gaussian process.
#pragma once

#include "gp/observations.h"

namespace woodbury {

// Fills `factor` with the Cholesky factor of K + noise. Its first `done` rows must be that factor
// already, and are kept. False if the matrix is singular to working precision.
bool factorise_covariance(const Kernel& kernel, const Features& points,
                          const ConstVectorView& noise_variances, View factor, Index done = 0);

// The restricted likelihood, its gradient and average information, in two n by n matrices.
Score exact_score(const Kernel& kernel, const Observations& data, bool with_gradient);

}  // namespace woodbury
