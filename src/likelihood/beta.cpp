// Shares with the mean m = logistic(f) and the variance m (1 - m) / (1 + precision). A weight
// repeats its row.
#include "likelihood/smooth.h"

namespace woodbury {
namespace {

class Beta final : public Smooth {
 public:
  explicit Beta(const LikelihoodSettings& settings) : Smooth(settings, 1, {4, -2, false}) {}

  LinkScale link() const override { return {0, kClassLink.wall}; }
  ResponseMoments predictive(double /*weight*/, double mean, double variance) const override {
    ResponseMoments moments = logistic_moments(mean, variance);
    moments.aleatoric /= 1 + parameter();
    return moments;
  }

 private:
  // Further out, a shape would underflow, and the log density is a line.
  static constexpr double kReach = 200;

  std::pair<double, double> shapes(double f) const {
    f = std::clamp(f, -kReach, kReach);
    return {parameter() * logistic(f), parameter() * logistic(-f)};
  }
  static double logit(const Outcome& outcome) {
    return std::log(outcome.value / (1 - outcome.value));
  }

  // A share very near an end says far less than its logit does.
  double guess(const Outcome& outcome) const override {
    const double own = logit(outcome), usual = std::log1p(parameter()) + 2;
    return std::abs(own) < usual ? own
                                 : std::copysign(usual + std::log(std::abs(own) / usual), own);
  }

  double constant(const Row& row) const override {
    return row.weight * (log_gamma(parameter()).value - std::log(row.value) +
                         (parameter() - 1) * std::log1p(-row.value));
  }

  LogDensity log_density(const Row& row, double f) const override {
    const auto [a, b] = shapes(f);
    const LogDensity first = log_gamma(a), second = log_gamma(b);
    const double own = logit(row), pace = a * b / parameter();
    const double slope = pace * (own - first.slope + second.slope);
    return LogDensity{a * own - first.value - second.value - std::max(std::abs(f) - kReach, 0.0),
                      slope,
                      slope * (b - a) / parameter() -
                          square(pace) * (first.curvature + second.curvature)} *
           row.weight;
  }

  double information(const Row& row, double f) const override {
    const auto [a, b] = shapes(f);
    return row.weight * square(a * b / parameter()) *
           (log_gamma(a).curvature + log_gamma(b).curvature);
  }

  double cross_information(const Row& row, double f) const override {
    const auto [a, b] = shapes(f);
    return row.weight * a * b / parameter() *
           (a * log_gamma(a).curvature - b * log_gamma(b).curvature);
  }

  double below(const Row& row, double f) const override {
    const auto [a, b] = shapes(f);
    return beta_below(a, b, logit(row));
  }
  Bend bend(const Row& row) const override {
    return {row.peak, kExponentialStep, std::abs(row.peak) / 2};
  }
};

}  // namespace

std::unique_ptr<Likelihood> make_beta(const LikelihoodSettings& settings) {
  return std::make_unique<Beta>(settings);
}

}  // namespace woodbury
