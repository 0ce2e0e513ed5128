// How a process's posterior mean follows the likelihood's own parameters, to first order. A change
// in those pulls on each row as a change in its site's response would, so each is one more
// response.
#pragma once

#include "inference/sites.h"

namespace woodbury {

// What is not known of the parameters' logarithms. Times a standard normal draw, each column of the
// `root` moves them.
struct ParameterUncertainty {
  Vector errors;
  Matrix root;
};

ParameterUncertainty parameter_uncertainty(const Matrix& information);

// The `sites` have settled with these `cavities`, at the parameters that the `likelihood` holds.
struct SettledSites {
  const Likelihood& likelihood;
  const Outcomes& outcomes;
  const Sites& sites;
  const Moments& cavities;

  // With a further response for each column of `steps` in the parameters' logarithms.
  Sites shifted(const Matrix& steps) const;
  // Allows for the function's following them. Its root is empty if no answer would show it.
  ParameterUncertainty uncertainty(Solver& solver) const;
};

}  // namespace woodbury
