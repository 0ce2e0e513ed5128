// Expectation propagation (Minka 2001), on all sites at once.
#pragma once

#include "likelihood/likelihood.h"

namespace woodbury {

enum class SiteRule {
  kMoments,
  // Takes each row's function for known, which is Newton's method for the posterior's mode. Under
  // a flat prior that is maximum likelihood, and the evidence is Laplace's.
  kMode,
  // Keeps the first sites.
  kFirst
};

struct Settled {
  // NaN if a covariance matrix could not be factorised.
  double log_evidence;
  bool converged = true;
  // Some row's function is held by neither the prior nor the data.
  bool unbounded = false;
};

inline bool iterates(const Likelihood& likelihood, SiteRule rule) {
  return !likelihood.has_exact_sites() && rule != SiteRule::kFirst;
}

// Improves `sites` until they stop changing, and leaves the solver conditioned on them.
Settled settle_sites(Solver& solver, const Likelihood& likelihood, const Outcomes& outcomes,
                     SiteRule rule, Sites& sites);

}  // namespace woodbury
