// A likelihood whose log density is concave in the function. Quadrature gives its sites.
#pragma once

#include "likelihood/likelihood.h"
#include "likelihood/quadrature.h"

namespace woodbury {

// A row's weight multiplies its log density.
class LogConcave : public Likelihood {
 public:
  Sites first_sites(const Outcomes& outcomes, const Vector& at, double prior_variance) const final;
  // A variance of zero gives the step of Newton's method.
  Tilted tilted(const Outcome& outcome, double mean, double variance) const final;
  double largest_sd(const Outcomes& outcomes) const final;

 protected:
  // The log density of y is constant(y) + log_density(y, f).
  virtual double constant(double y) const = 0;
  virtual LogDensity log_density(double y, double f) const = 0;
  // A finite value of the function that suits the response.
  virtual double guess(double y) const = 0;
};

}  // namespace woodbury
