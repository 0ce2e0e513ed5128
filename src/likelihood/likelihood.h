// How a response depends on the latent function. A likelihood reaches a solver only as sites.
#pragma once

#include <memory>

#include "optimise/objective.h"
#include "solver/solver.h"
#include "support/range.h"

namespace woodbury {

// A search keeps the sites' variances above this share of the prior's, so that the covariance can
// always be factorised, with a few digits to spare.
constexpr double kLeastNoiseShare = 1e-10;

// A row's response is drawn given function + offset.
struct Outcome {
  double value;
  double weight;
};

// Empty weights are all 1, and an empty offset is zero.
struct Outcomes {
  Vector values;
  Vector weights;
  Vector offset;
  // Columns on which the likelihood's smoothed coefficients act, or none.
  Matrix basis;
  // Unless it is empty, each row's place among the solver's rows (see solver/pooled.h).
  Rows pools{};

  Index count() const { return values.size(); }
  Outcome operator[](Index row) const {
    return {values[row], weights.size() > 0 ? weights[row] : 1};
  }
  double offset_of(Index row) const { return offset.size() > 0 ? offset[row] : 0; }
  // For some of the solver's rows.
  Outcomes subset(const Rows& picked) const;
};

// From `response`, and optionally `weights`, `offset`, `basis` and `pools`.
Outcomes read_outcomes(const Record& rows);

// One row's likelihood times a normal cavity: the log of its integral, and the Gaussian site that
// gives the same mean and variance in its place.
struct Tilted {
  double log_integral;
  double response;
  double precision;
};

// Of a response whose function is normal: E y, Var E[y | f] and E Var[y | f].
struct ResponseMoments {
  double mean;
  double epistemic;
  double aleatoric;
};

// How the sites' noise follows the parameters.
struct NoiseSlopes {
  // Each row's d log(noise SD), along a few directions.
  Matrix basis;
  // How far each direction moves with the log of the prior's SD, and then with each parameter.
  Matrix chain;
};

// The size of the variation in the first sites, and a typical row's weight.
struct ResponseScale {
  double size;
  double sd;
  double weight;
};

// Points in a search hold the logarithms of the likelihood's free parameters and then, in the last
// stage only, its smoothed coefficients. The defaults are for a likelihood with neither.
class Likelihood {
 public:
  virtual ~Likelihood() = default;

  // If the first sites are not exact, they are a guess that tilted() improves on.
  virtual bool has_exact_sites() const { return false; }
  virtual Sites first_sites(const Outcomes& outcomes, const Vector& at,
                            double prior_variance) const = 0;
  virtual Tilted tilted(const Outcome& outcome, double mean, double variance) const = 0;
  virtual ResponseMoments predictive(double weight, double mean, double variance) const = 0;
  // The chance of a response no larger than the outcome's.
  virtual double cumulative(const Outcome& outcome, double mean, double variance) const = 0;

  // Sets the bounds, and must precede the calls below.
  virtual Box limits(const ResponseScale& /*scale*/) { return {}; }
  virtual Vector start(double /*noise_share*/) const { return {}; }
  // One for each entry of the box.
  virtual std::vector<LogPrior> priors() const { return {}; }
  // The settings that hold the parameters at `at`.
  virtual Record held_at(const Vector& /*at*/, double /*prior_variance*/) const { return {}; }
  virtual std::vector<Index> smoothed_groups() const { return {}; }
  virtual NoiseSlopes slopes(const Outcomes& outcomes, const Vector& /*at*/,
                             double /*prior_variance*/) const {
    return {Matrix(outcomes.count(), 0), Matrix(0, 1)};
  }
  // The largest prior SD beside which the sites' variances are not lost in rounding.
  virtual double largest_sd(const Outcomes& /*outcomes*/) const { return kInfinity; }
  // The least noise variance that keeps a covariance matrix factorisable, where the parameters
  // leave less; otherwise zero.
  virtual double needed_jitter(const Vector& /*at*/, double /*prior_variance*/) const { return 0; }
  // Holds the parameters at `at` from now on, and describes them.
  virtual Record settle(const Vector& /*at*/, const Vector& /*errors*/, double /*prior_variance*/) {
    return {};
  }
};

// The likelihood that `settings` names.
std::unique_ptr<Likelihood> make_likelihood(const Record& settings);

// For each of the `rows`, whose function is normal with a `mean` and a `variance`: the response's
// "moments", or the "log_density" or "cumulative" probability of its outcome.
Record respond(const Likelihood& likelihood, const Record& rows, const std::string& wanted);

}  // namespace woodbury
