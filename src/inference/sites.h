// Expectation propagation (Minka 2001), on all sites at once.
#pragma once

#include "likelihood/likelihood.h"

namespace woodbury {

enum class SiteRule {
  kMoments,
  // Takes each row's function for known, which is Fisher's scoring for the posterior's mode. Under
  // a flat prior that is maximum likelihood, and the evidence is Laplace's.
  kMode,
  // Keeps the best sites that are known.
  kHeld
};

struct SiteEffort {
  SiteRule rule = SiteRule::kMoments;
  // The log likelihood that another sweep may be worth. By default, next to nothing.
  double tolerance = kNaN;
  // Sweeps that halve the change get from any start to the tolerance in a third of these.
  int most_sweeps = 200;
  // If they end on a larger change than this, there is no evidence.
  double most_change = kInfinity;
};

// For the weight of a point in an integral, which may be a few percent off. Sites that do not
// settle are at a point that the rows rule out, and would give it any weight and spoil the next.
constexpr SiteEffort kSitesForWeights{SiteRule::kMoments, 0.04, 30, 5};

struct Settled {
  // NaN if a covariance matrix could not be factorised.
  double log_evidence;
  bool converged = true;
  // Under the mode's rule: some rows' function is held by neither the prior nor the data.
  bool unbounded = false;
  // What each row's likelihood was integrated over, and the sum of those integrals' logarithms.
  Moments cavities{};
  double log_integrals = kNaN;
  // The sites that those cavities ask for.
  Sites proposed{};
};

inline bool iterates(const Likelihood& likelihood, SiteRule rule) {
  return !likelihood.has_exact_sites() && rule != SiteRule::kHeld;
}

// Improves `sites` until they stop changing, and leaves the solver conditioned on them.
Settled settle_sites(Solver& solver, const Likelihood& likelihood, const Outcomes& outcomes,
                     const SiteEffort& effort, Sites& sites);

// Of the function at each row.
inline Vector marginal_means(const Sites& sites, const Moments& cavities) {
  return sites.response.array() + (cavities.mean - sites.response).array() /
                                      (1 + sites.precisions.array() * cavities.variance.array());
}

// Each row moves its own share of the way.
Sites between(const Sites& from, Sites to, const Eigen::ArrayXd& steps);

// A row's site for a cavity. Both leave out the offset.
Tilted tilt(const Likelihood& likelihood, const Outcomes& outcomes, Index row, double mean,
            double variance);

// The same for all the rows. It adds up the logarithms of their integrals if asked to.
Sites sites_for(const Likelihood& likelihood, const Outcomes& outcomes, const Moments& cavities,
                double* log_integrals = nullptr);

// The rows' log integrals over fixed cavities, by the likelihood's parameters. Where the sites have
// settled, its gradient is the evidence's. The cavities' means may move by a column of `drifts`
// with each.
Score score_likelihood(const Likelihood& likelihood, const Outcomes& outcomes,
                       const Moments& cavities, const Vector& at, const Matrix& drifts = {});

// One step for rows that keep no sites, from the `mean` and `variance` of their function under the
// last posterior, or without those from guesses. Gives their `response` and `precisions`, what they
// add to the evidence of those sites (`correction`), and the likelihood's `gradient` and
// `information`.
Record sites_from_marginals(const LikelihoodSettings& settings, const Record& rows);

}  // namespace woodbury
