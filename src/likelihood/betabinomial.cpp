// The share of successes in as many trials as the row's weight, whose own probability is drawn from
// a beta distribution with the mean logistic(f).
#include "likelihood/smooth.h"

namespace woodbury {
namespace {

// log Gamma(x + count) - log Gamma(x), which keeps its digits however large x is.
LogDensity log_rising(double x, double count) {
  constexpr double kMostTerms = 12;
  if (count > kMostTerms) {
    LogDensity own = log_gamma(x + count) + log_gamma(x) * -1;
    own.value = (x - 0.5) * std::log1p(count / x) + count * (std::log(x + count) - 1) +
                stirling_error(x + count) - stirling_error(x);
    return own;
  }
  LogDensity own{1, 0, 0};
  for (int k = 0; k < static_cast<int>(count); ++k)
    own = {own.value * (x + k), own.slope + 1 / (x + k), own.curvature - 1 / square(x + k)};
  own.value = std::log(own.value);
  return own;
}

class BetaBinomial final : public Smooth {
 public:
  explicit BetaBinomial(const LikelihoodSettings& settings) : Smooth(settings, 1, {4, -2, false}) {}

  bool has_zeros() const override { return true; }
  bool weights_repeat_rows() const override { return false; }
  LinkScale link() const override {
    return {kClassLink.least_size, kClassLink.wall, kClassLink.most_sd};
  }
  ResponseMoments predictive(double weight, double mean, double variance) const override {
    ResponseMoments moments = logistic_moments(mean, variance);
    moments.aleatoric *= inflation(weight) / weight;
    return moments;
  }

  double guess(const Outcome& outcome) const override {
    return std::log((successes(outcome) + 0.5) / (failures(outcome) + 0.5));
  }
  double constant(const Row& row) const override {
    return -std::log1p(row.weight) - log_beta(successes(row) + 1, failures(row) + 1) -
           log_rising(parameter(), successes(row) + failures(row)).value;
  }
  LogDensity log_density(const Row& row, double f) const override {
    const double within = std::clamp(f, -kReach, kReach);
    const auto [a, b] = shapes(within);
    const double pace = a * b / parameter(), turn = pace * (b - a) / parameter();
    LogDensity own = log_rising(a, successes(row)).through({a, pace, turn}) +
                     log_rising(b, failures(row)).through({b, -pace, -turn});
    own.value += own.slope * (f - within);
    return own;
  }

  double below(const Row& row, double f) const override {
    // With more trials, a beta distribution with the same two moments is within a thousandth.
    constexpr double kMostTrials = 2000;
    const double count = successes(row), trials = count + failures(row);
    if (count >= trials) return 1;
    const auto [a, b] = shapes(std::clamp(f, -kReach, kReach));
    if (trials > kMostTrials && std::min(count, trials - count) > kMostTrials / 2) {
      const double kept = (trials / inflation(trials) - 1) / parameter();
      return beta_below(kept * a, kept * b, std::log((count + 0.5) / (trials - count - 0.5)));
    }
    return count < trials / 2 ? lower_tail(count, trials, a, b)
                              : 1 - lower_tail(trials - count - 1, trials, b, a);
  }
  Bend bend(const Row& row) const override {
    return {row.peak, kExponentialStep, std::abs(row.peak) / 2};
  }

 private:
  // Further out, a shape would underflow, and the log density is a line.
  static constexpr double kReach = 200;

  static double successes(const Outcome& row) { return std::round(row.weight * row.value); }
  static double failures(const Outcome& row) { return std::round(row.weight * (1 - row.value)); }
  double inflation(double trials) const { return (parameter() + trials) / (parameter() + 1); }
  std::pair<double, double> shapes(double f) const {
    return {parameter() * logistic(f), parameter() * logistic(-f)};
  }

  // Each term follows from the last. They are rescaled as they grow, as the first may underflow.
  static double lower_tail(double count, double trials, double a, double b) {
    constexpr double kLarge = 1e200;
    double scale = log_rising(b, trials).value - log_rising(a + b, trials).value, term = 1, sum = 1;
    for (int done = 0; done < static_cast<int>(count); ++done) {
      const double k = done;
      sum += term *= (trials - k) * (a + k) / ((k + 1) * (b + (trials - k - 1)));
      if (term < kLarge) continue;
      scale += std::log(term);
      sum /= std::exchange(term, 1);
    }
    return std::min(std::exp(scale + std::log(sum)), 1.0);
  }
};

}  // namespace

std::unique_ptr<Likelihood> make_betabinomial(const LikelihoodSettings& settings) {
  return std::make_unique<BetaBinomial>(settings);
}

}  // namespace woodbury
