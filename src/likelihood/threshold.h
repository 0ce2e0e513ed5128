// Standard distributions, whose cumulative probabilities are links for classes and laws for the
// logarithm of a time.
#pragma once

#include <string>

#include "likelihood/special.h"

namespace woodbury {

struct Threshold {
  // The logarithms of the probabilities below and above a value.
  LogDensity (*below)(double);
  LogDensity (*above)(double);
  // Roughly the value below which the probability has that logit.
  double (*from_logit)(double);
  // What quadrature needs near the middle.
  double step;
  // Or a stand-in, where there is none.
  double sd;
  bool has_heavy_tails = false;

  // Either end may be infinite. The derivatives are by a shift of both.
  LogDensity between(double lower, double upper) const;
};

// By the name of its link.
const Threshold& threshold_for(const std::string& link);

}  // namespace woodbury
