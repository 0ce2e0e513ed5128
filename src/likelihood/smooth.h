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
  Tilted tilted(const Outcome& outcome, double mean, double variance) const override;
  double cumulative(const Outcome& outcome, double mean, double variance) const override;
  double largest_sd(const Outcomes& outcomes) const override;
  void set_parameter(Index k, double value) override;

  // An outcome, with its guess.
  struct Row : Outcome {
    double peak;
  };

  // A finite value of the function that suits the outcome.
  virtual double guess(const Outcome& outcome) const = 0;
  // The log density is constant(row) + log_density(row, f).
  virtual double constant(const Row& row) const = 0;
  virtual LogDensity log_density(const Row& row, double f) const = 0;
  // The probability of a response no larger than the row's.
  virtual double below(const Row& row, double f) const = 0;
  virtual Bend bend(const Row& row) const = 0;
  // The expected information, where it is not the observed one, or NaN.
  virtual double information(const Row& /*row*/, double /*f*/) const { return kNaN; }
  // Whether the density times a normal one may have two peaks.
  virtual bool has_heavy_tails() const { return false; }
  // What a site's least precision is measured in.
  virtual double unit_precision(const Row& /*row*/) const { return 1; }
  // Whether a zero has a probability of its own.
  virtual bool has_zeros() const { return false; }

  // For parameters that are functions too (see joint.h): the change in the function that matters as
  // much as 1 does in a logit.
  virtual double unit(double /*weight*/) const { return 1; }
  // The expected information between the function and the first one's logarithm.
  virtual double cross_information(const Row& /*row*/, double /*f*/) const { return 0; }
  // Sets the first rows of that about the function and all the logarithms, and counts them.
  virtual Index leading_information(const Row& row, double f, View into);
  // Guesses at the same quantities, with their precisions. The parameters' come in.
  virtual void guess_all(const Outcome& outcome, VectorView values, VectorView precisions) const;

  Row row_of(const Outcome& outcome) const { return {outcome, guess(outcome)}; }
  LogDensity whole_density(const Row& row, double f) const {
    return log_density(row, f) + LogDensity{constant(row), 0, 0};
  }
  double expected_information(const Row& row, double f) const;
  // The slope of the whole log density by a parameter's logarithm, given its `value` here.
  double slope_by(Index k, const Row& row, double f, double value);

 protected:
  Sites guesses(const Outcomes& outcomes) const override;

 private:
  double least_precision(const Row& row, double mean, double variance, double slope) const;
  std::optional<LogDensity> tabulated(const Row& row, double mean, double variance) const;

  // For single outcomes of 0 and of 1, each filled when it is first needed.
  mutable std::array<Tabulated, 2> tables_;
  mutable std::array<std::once_flag, 2> filled_;
  bool has_moved_ = false;
};

std::unique_ptr<Smooth> make_smooth(const LikelihoodSettings& settings);

// Over a normal function, from the moments that `given(f)` has at each of its values.
template <typename Given>
ResponseMoments averaged_moments(double mean, double variance, const Bend& bend,
                                 const Given& given) {
  // About the value at the mean, no digits cancel.
  const double centre = given(mean).mean;
  double change = 0, squares = 0, spread = 0, total = 0;
  over_normal(mean, variance, bend, [&](double f, double share) {
    const ResponseMoments own = given(f);
    change += share * (own.mean - centre);
    squares += share * square(own.mean - centre);
    spread += share * own.aleatoric;
    total += share;
  });
  change /= total;
  return {centre + change, std::max(squares / total - square(change), 0.0), spread / total};
}

// Of logistic(f): its mean and variance, and the mean of its product with its complement.
ResponseMoments logistic_moments(double mean, double variance);

// Of exp(f), where a response's variance is `linear` times its mean plus `squared` times the
// square.
ResponseMoments exponential_moments(double mean, double variance, double linear, double squared);

}  // namespace woodbury
