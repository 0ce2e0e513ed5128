// The function plus normal noise, known only to lie between an outcome's value and its upper limit.
// A weight divides the variance of the noise.
#include "likelihood/iterated.h"
#include "likelihood/special.h"

namespace woodbury {
namespace {

class Censored final : public Iterated {
 public:
  explicit Censored(const LikelihoodSettings& settings) : Iterated(settings, 1) {}

  Tilted tilted(const Outcome& outcome, double mean, double variance) const override {
    // In SDs. Over a narrower interval the density is as good as constant.
    constexpr double kNarrow = 1e-4;
    const double noise = noise_of(outcome.weight), total = variance + noise, sd = std::sqrt(total);
    const double width = outcome.upper - outcome.value;
    if (width < kNarrow * sd) {
      const double middle = outcome.value + width / 2;
      return {normal_log_density(middle - mean, total) + (width > 0 ? std::log(width) : 0), middle,
              1 / noise};
    }
    // Mirrored so that the interval lies mostly below the mean, where no digits cancel.
    const double side = outcome.value + outcome.upper > 2 * mean ? -1 : 1;
    const double near = side * ((side > 0 ? outcome.upper : outcome.value) - mean) / sd;
    LogDensity own = log_normal_below(near);
    if (std::isfinite(width)) own = log_difference(own, log_normal_below(near - width / sd));
    const double lost = std::clamp(-own.curvature, 0.0, 1.0);
    return site_for(own.value, mean, variance, -side * own.slope / sd,
                    std::max(lost / (noise + (1 - lost) * variance), kLeastPrecision / noise));
  }

  ResponseMoments predictive(double weight, double mean, double variance) const override {
    return {mean, variance, noise_of(weight)};
  }

  double cumulative(const Outcome& outcome, double mean, double variance) const override {
    return normal_below((outcome.upper - mean) / std::sqrt(variance + noise_of(outcome.weight)));
  }

 private:
  double noise_of(double weight) const { return square(parameter()) / weight; }

  Sites guesses(const Outcomes& outcomes) const override {
    Sites sites{Matrix(outcomes.count(), 1), Vector(outcomes.count())};
    for (Index i = 0; i < outcomes.count(); ++i) {
      const auto [lower, weight, upper] = outcomes[i];
      const double finite = std::isinf(lower) ? upper : lower;
      sites.response(i, 0) = std::isinf(upper - lower) ? finite : (lower + upper) / 2;
      sites.precisions[i] =
          1 / (noise_of(weight) +
               (std::isinf(upper - lower) ? noise_of(weight) : square(upper - lower) / 12));
    }
    return sites;
  }
};

}  // namespace

std::unique_ptr<Likelihood> make_censored(const LikelihoodSettings& settings) {
  return std::make_unique<Censored>(settings);
}

}  // namespace woodbury
