// A likelihood that is known by its log density. Quadrature gives its sites and probabilities.
#pragma once

#include <array>
#include <mutex>

#include "likelihood/iterated.h"
#include "likelihood/tabulated.h"

namespace woodbury {

// The steps that exp(-exp(f)) and the logistic function need.
constexpr double kExponentialStep = 0.55;
constexpr double kLogisticStep = 1.1;

// Through exp(), a heavy tail in the function's SD would give a response's mean no bound.
constexpr LinkScale kLogLink{0, 1};
constexpr LinkScale kCountLink{1, 1};
// Classes that can be told apart without error raise the evidence with the SD for ever. At these
// SDs they are as good as told apart.
constexpr LinkScale kClassLink{1, 50, 300, 3};

class Smooth : public Iterated {
 public:
  using Iterated::Iterated;

  // A variance of zero gives the step of Fisher's scoring.
  Tilted tilted(const Outcome& outcome, double mean, double variance) const final;
  double cumulative(const Outcome& outcome, double mean, double variance) const override;
  double largest_sd(const Outcomes& outcomes) const override;

 protected:
  // An outcome, with its guess.
  struct Row : Outcome {
    double peak;
  };

  // A finite value of the function that suits the outcome.
  virtual double guess(const Outcome& outcome) const = 0;
  // The log density is constant(row) + log_density(row, f).
  virtual double constant(const Row& row) const = 0;
  virtual LogDensity log_density(const Row& row, double f) const = 0;
  // The chance of a response no larger than the row's.
  virtual double below(const Row& row, double f) const = 0;
  virtual Bend bend(const Row& row) const = 0;
  // The expected information, where it is not the observed one, or NaN.
  virtual double information(const Row& /*row*/, double /*f*/) const { return kNaN; }
  // Whether the density times a normal one may have two peaks.
  virtual bool has_heavy_tails() const { return false; }
  virtual double least_precision(const Row& row, double mean, double variance, double slope) const;

  Sites guesses(const Outcomes& outcomes) const override;

 private:
  Row row_of(const Outcome& outcome) const { return {outcome, guess(outcome)}; }
  std::optional<LogDensity> tabulated(const Row& row, double mean, double variance) const;

  // For single outcomes of 0 and of 1, each filled when it is first needed.
  mutable std::array<Tabulated, 2> tables_;
  mutable std::array<std::once_flag, 2> filled_;
};

// Of logistic(f): its mean and variance, and the mean of its product with its complement.
ResponseMoments logistic_moments(double mean, double variance);

// Of exp(f), where a response's variance is `linear` times its mean plus `squared` times the
// square.
ResponseMoments exponential_moments(double mean, double variance, double linear, double squared);

}  // namespace woodbury
