// Special functions that threads may share. The C library's lgamma() writes to a global, and R's
// functions may raise warnings.
#pragma once

#include "support/types.h"

namespace woodbury {

// A logarithm, and its first two derivatives.
struct LogDensity {
  double value;
  double slope;
  double curvature;

  LogDensity operator+(const LogDensity& other) const {
    return {value + other.value, slope + other.slope, curvature + other.curvature};
  }
  LogDensity operator*(double times) const {
    return {times * value, times * slope, times * curvature};
  }
  // Of the same function of minus its argument.
  LogDensity mirrored() const { return {value, -slope, curvature}; }
  // By the chain rule, where its argument is the value of `inner`.
  LogDensity through(const LogDensity& inner) const {
    return {value, slope * inner.slope, curvature * square(inner.slope) + slope * inner.curvature};
  }
};

// log(1 - p) from log(p).
inline LogDensity log_complement(const LogDensity& own) {
  const double odds = 1 / std::expm1(-own.value);
  if (odds == 0) return {0, 0, 0};
  const double slope = -odds * own.slope;
  return {-std::log1p(odds), slope, slope * (own.slope - slope) - odds * own.curvature};
}

// The logarithm of the difference of two probabilities, from theirs.
inline LogDensity log_difference(const LogDensity& larger, const LogDensity& smaller) {
  return smaller.value < larger.value ? larger + log_complement(smaller + larger * -1)
                                      : LogDensity{-kInfinity, larger.slope, larger.curvature};
}

inline double normal_log_density(double deviation, double variance) {
  return -(kLogTwoPi + std::log(variance) + square(deviation) / variance) / 2;
}

inline double logistic(double x) { return 1 / (1 + std::exp(-x)); }
inline double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

// successes * log(p) + failures * log(1 - p), for p = logistic(x).
inline LogDensity log_logistic(double x, double successes, double failures) {
  const double small = std::exp(-std::abs(x)), likelier = 1 / (1 + small);
  const double rarer = small * likelier, trials = successes + failures;
  const double against = x > 0 ? failures : successes, slope = trials * rarer - against;
  // As exact as log1p(), which is slower.
  const double logarithm = std::log(1 + small) + (small - ((1 + small) - 1)) * likelier;
  return {-trials * logarithm - against * std::abs(x), x > 0 ? slope : -slope,
          -trials * rarer * likelier};
}

// Accurate however far out in the tail.
LogDensity log_normal_below(double z);

// Arguments are positive.
LogDensity log_gamma(double x);
double log_beta(double a, double b);
// log Gamma(x) less Stirling's approximation to it.
double stirling_error(double x);

// The probability that a gamma variable exceeds x, and that a beta variable's logit is below it.
double gamma_above(double shape, double x);
double beta_below(double a, double b, double x);

}  // namespace woodbury
