// Counts whose mean is exp(f).
#include "likelihood/log_concave.h"

namespace woodbury {
namespace {

class Poisson final : public LogConcave {
 public:
  ResponseMoments predictive(double /*weight*/, double mean, double variance) const override {
    const double rate = std::exp(mean + variance / 2);
    return {rate, square(rate) * std::expm1(variance), rate};
  }

  // A count is at most k when event k + 1 of a unit process comes after exp(f), and the logarithm
  // of that event's time has a density in proportion to the likelihood of k + 1.
  double cumulative(const Outcome& outcome, double mean, double variance) const override {
    if (outcome.value < 0) return 0;
    const double events = std::floor(outcome.value) + 1;
    return chance_above([&](double f) { return log_density(events, f); }, guess(events), mean,
                        variance);
  }

 private:
  // Both parts are measured from the peak, so that large counts keep their digits.
  double constant(double y) const override {
    return y * guess(y) - std::exp(guess(y)) - log_gamma(y + 1);
  }

  LogDensity log_density(double y, double f) const override {
    const double gap = f - guess(y);
    const double rate = std::exp(f);
    return {y * gap - (y + kHalfCount) * std::expm1(gap), y - rate, -rate};
  }

  double guess(double y) const override { return std::log(y + kHalfCount); }

  static constexpr double kHalfCount = 0.5;
};

}  // namespace

std::unique_ptr<Likelihood> make_poisson(const Record& /*settings*/) {
  return std::make_unique<Poisson>();
}

}  // namespace woodbury
