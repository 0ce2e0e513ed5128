// What the likelihoods of all Gaussian process methods take and give.
#pragma once

#include <limits>

#include "kernel/kernel.h"

namespace woodbury {

struct Observations {
  ConstMap inputs;
  ConstVectorMap response;
  // H, whose coefficients have a flat prior.
  ConstMap mean_columns;
  ConstVectorMap noise_variances;
  // d log(noise SD) / d(noise parameter), a column for each parameter.
  ConstMap noise_basis;

  Index count() const { return inputs.rows(); }
  void check() const {
    require(count() > 0 && response.size() == count() && mean_columns.rows() == count() &&
                noise_variances.size() == count() && noise_basis.rows() == count(),
            "inputs, response, mean and noise must have the same rows");
  }
};

// A log likelihood, with derivatives by the kernel's free log parameters and then the noise
// parameters. The value is NaN if a covariance matrix could not be factorised.
struct Score {
  double value = std::numeric_limits<double>::quiet_NaN();
  Vector gradient;
  // A positive semidefinite stand-in for minus the Hessian.
  Matrix information;
  // By the inducing points, where they are learnt.
  Matrix by_points;
};

}  // namespace woodbury
