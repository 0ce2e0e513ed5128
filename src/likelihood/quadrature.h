// Integrals over one row's latent value.
#pragma once

#include <functional>

#include "support/types.h"

namespace woodbury {

inline double normal_log_density(double deviation, double variance) {
  return -(kLogTwoPi + std::log(variance) + square(deviation) / variance) / 2;
}

// A logarithm, and its first two derivatives.
struct LogDensity {
  double value;
  double slope;
  double curvature;
};

using Concave = std::function<LogDensity(double)>;

// Where exp(log_density) has its mass.
struct Extent {
  double lower;
  double mode;
  double upper;
  double top;
};

Extent find_extent(const Concave& log_density, double guess);

// Calls visit(node, weight) for a Gauss-Legendre rule on each stretch between the sorted `cuts`.
// A rule that follows the integrand holds where a Gauss-Hermite rule on the cavity fails: when the
// likelihood is much the narrower, or cuts the cavity off on one side.
void integrate(const std::vector<double>& cuts, const std::function<void(double, double)>& visit);

// The chance that a draw from exp(log_density), once normalised, exceeds one from a normal.
double chance_above(const Concave& log_density, double guess, double mean, double variance);

// log |Gamma(x)| for x > 0. The C library's writes to a global, so threads may not share it.
double log_gamma(double x);

}  // namespace woodbury
