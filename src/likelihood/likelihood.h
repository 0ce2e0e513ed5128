// How a response depends on the latent function. A likelihood reaches a solver only as sites.
#pragma once

#include <memory>

#include <optional>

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
  // A censored response lies between the value and this.
  double upper = kNaN;
};

// A faint normal factor on every row's function, which bounds it where the data do not.
struct Anchor {
  double mean = 0;
  double precision = 0;

  Record record() const { return Record::list({{"mean", mean}, {"precision", precision}}); }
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
  // Empty unless some rows are censored.
  Vector uppers{};
  Anchor anchor{};
  // The best sites that a search has found so far, if any, and the likelihood's part of their
  // point. Only the calling thread may set them.
  mutable Sites known{};
  mutable Vector known_at{};
  // For exact sites: a further response is the first plus each of these (see shifts.h).
  Matrix shifts{};

  bool has_known_sites() const { return known.precisions.size() > 0; }
  Index count() const { return values.size(); }
  Outcome operator[](Index row) const {
    return {values[row], weights.size() > 0 ? weights[row] : 1,
            uppers.size() > 0 ? uppers[row] : values[row]};
  }
  double offset_of(Index row) const { return offset.size() > 0 ? offset[row] : 0; }
  // For some of the solver's rows.
  Outcomes subset(const Rows& picked) const;
};

// From `response`, and optionally `weights`, `offset`, `basis`, `pools`, `uppers`, `anchor` and
// known `sites`.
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

// The size of the variation in the first sites, a typical row's weight, and that of all the rows.
struct ResponseScale {
  double size;
  double sd;
  double weight;
  double total_weight;
};

ResponseScale scale_of(const Outcomes& outcomes, double size, double sd);

// What is known of the function's SD before the rows are seen.
struct LinkScale {
  // Guesses from classes and small counts understate the function's size, which is at least this.
  double least_size = 0;
  // In units of that size. Beyond it the SD's prior falls as a half-normal one does.
  double wall = kInfinity;
  double most_sd = kInfinity;
  // The variance of the noise that turns the function into a class.
  double class_noise = kInfinity;
};

struct LikelihoodSettings {
  std::string name;
  // What the user said of its first parameter, or else the values that all are held at: a column
  // for each set of them.
  Given given{};
  std::optional<Matrix> parameters{};
  // The group of each smoothed coefficient.
  std::vector<Index> owners{};
  // Constants that some families have.
  double freedom = kNaN;
  Index classes = 0;
  Vector fixed{};
  // The positions of the parameters that are functions (see joint.h).
  std::vector<Index> varying{};
  // Empty for the family's usual one.
  std::string link{};
  // The family that has extra zeros.
  std::string inner{};
  // What the user said of a second parameter.
  Given second{};
  // The responses' mean size, and the least function for a link that needs a positive one.
  double level = 1, floor = 1e-3;
  // Where Gaussian rows are the sites of another likelihood, what that knows of the function.
  LinkScale scale{};

  LikelihoodSettings unlinked() const {
    LikelihoodSettings usual = *this;
    usual.link.clear();
    return usual;
  }
};

LikelihoodSettings read_likelihood(const Record& from);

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
  // The probability of a response no larger than the outcome's.
  virtual double cumulative(const Outcome& outcome, double mean, double variance) const = 0;

  // The share of the way that sites may safely move in one sweep.
  virtual double longest_step() const { return 1; }
  virtual bool weights_repeat_rows() const { return false; }
  virtual LinkScale link() const { return {}; }
  // Whether some multiple of a function's `values` would make every outcome certain, once the
  // likelihood's own parameters had grown with it.
  virtual bool is_separated_by(const Outcomes& /*outcomes*/, const Matrix& /*values*/) const {
    return false;
  }
  // A copy whose sites and predictions are for the parameters `at`, where sites are iterated.
  virtual std::unique_ptr<const Likelihood> moved_to(const Vector& /*at*/) const { return {}; }

  // Sets the bounds, and must precede the calls below.
  virtual Box limits(const ResponseScale& /*scale*/) { return {}; }
  virtual Vector start(double /*noise_share*/) const { return {}; }
  // One for each entry of the box.
  virtual std::vector<LogPrior> priors() const { return {}; }
  // The settings that hold the parameters at `at`.
  virtual Record held_at(const Vector& /*at*/, double /*prior_variance*/) const { return {}; }
  virtual std::vector<Index> smoothed_groups() const { return {}; }
  virtual NoiseSlopes slopes(const Outcomes& outcomes, const Vector& at,
                             double /*prior_variance*/) const {
    return {Matrix(outcomes.count(), 0), Matrix(0, 1 + at.size())};
  }
  // The largest prior SD beside which the sites' variances are not lost in rounding.
  virtual double largest_sd(const Outcomes& /*outcomes*/) const { return kInfinity; }
  // The least noise variance that keeps a covariance matrix factorisable, where the parameters
  // leave less; otherwise zero.
  virtual double needed_jitter(const Vector& /*at*/, double /*prior_variance*/) const { return 0; }
  // Ends the search at `at`, and describes the parameters. Exact sites follow those from now on.
  virtual Record settle(const Vector& /*at*/, const Vector& /*errors*/, double /*prior_variance*/) {
    return {};
  }
};

std::unique_ptr<Likelihood> make_likelihood(const LikelihoodSettings& settings);

}  // namespace woodbury
