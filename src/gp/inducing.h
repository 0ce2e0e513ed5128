// Titsias's (2009) bound. With Z = [A, H] it is Bayesian linear regression on Z, with a unit
// prior on A's coefficients and a flat one on H's, less a penalty for the variance that A leaves.
#pragma once

#include "gp/inducing_basis.h"
#include "gp/observations.h"
#include "linear/gls.h"

namespace woodbury {

// Sums over rows, each weighted by its noise precision. They add up over pieces of data.
struct InducingSums {
  // Of [A, H, y], lower triangle.
  Matrix gram;
  // Of log(2 pi noise variance) + (k(x, x) - |A|^2) / noise variance.
  double penalty = 0;

  InducingSums& operator+=(const InducingSums& other);
};

InducingSums inducing_sums(const Kernel& kernel, const InducingBasis& basis,
                           const Observations& data);

// The log evidence is NaN if the sums cannot be factorised.
Posterior inducing_posterior(const InducingBasis& basis, const InducingSums& sums);

enum class InducingGradient { kNone, kParameters, kPointsToo };

Score inducing_score(const Kernel& kernel, const ConstView& points, const Observations& data,
                     InducingGradient wanted);

}  // namespace woodbury
