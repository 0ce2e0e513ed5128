// The function plus normal noise, known only to lie between an outcome's value and its upper limit.
// A weight divides the variance of the noise.
#include "likelihood/smooth.h"

namespace woodbury {
namespace {

// In SDs. Over a narrower interval the density is as good as constant.
bool is_narrow(const Outcome& outcome, double sd) {
  constexpr double kNarrowInterval = 1e-4;
  return outcome.upper - outcome.value < kNarrowInterval * sd;
}

// Of the outcome under a normal distribution, with the derivatives by its mean.
LogDensity log_chance(const Outcome& outcome, double mean, double variance) {
  const double sd = std::sqrt(variance), width = outcome.upper - outcome.value;
  if (is_narrow(outcome, sd)) {
    const double gap = outcome.value + width / 2 - mean;
    return {normal_log_density(gap, variance) + (width > 0 ? std::log(width) : 0), gap / variance,
            -1 / variance};
  }
  // Mirrored so that the interval lies mostly below the mean, where no digits cancel.
  const double side = outcome.value + outcome.upper > 2 * mean ? -1 : 1;
  const double near = side * ((side > 0 ? outcome.upper : outcome.value) - mean) / sd;
  LogDensity own = log_normal_below(near);
  if (std::isfinite(width)) own = log_difference(own, log_normal_below(near - width / sd));
  return own.through({0, -side / sd, 0});
}

class Censored final : public Smooth {
 public:
  explicit Censored(const LikelihoodSettings& settings)
      : Smooth(settings, 1), is_censored_(settings.name == "censored") {}

  Tilted tilted(const Outcome& outcome, double mean, double variance) const override {
    const double noise = noise_of(outcome.weight), total = variance + noise;
    const LogDensity own = log_chance(outcome, mean, total);
    if (is_narrow(outcome, std::sqrt(total))) return {own.value, guess(outcome), 1 / noise};
    const double lost = std::clamp(-own.curvature * total, 0.0, 1.0);
    return site_for(own.value, mean, variance, own.slope,
                    std::max(lost / (noise + (1 - lost) * variance), kLeastPrecision / noise));
  }

  ResponseMoments predictive(double weight, double mean, double variance) const override {
    return {mean, variance, noise_of(weight)};
  }

  double cumulative(const Outcome& outcome, double mean, double variance) const override {
    return normal_below((outcome.upper - mean) / std::sqrt(variance + noise_of(outcome.weight)));
  }

  double unit(double weight) const override { return std::sqrt(noise_of(weight)); }

 private:
  double noise_of(double weight) const { return square(parameter()) / weight; }

  double guess(const Outcome& outcome) const override {
    if (std::isinf(outcome.value)) return outcome.upper;
    return std::isinf(outcome.upper) ? outcome.value : (outcome.value + outcome.upper) / 2;
  }
  Sites guesses(const Outcomes& outcomes) const override {
    Sites sites{Matrix(outcomes.count(), 1), Vector(outcomes.count())};
    for (Index i = 0; i < outcomes.count(); ++i) {
      const auto [lower, weight, upper] = outcomes[i];
      sites.response(i, 0) = guess(outcomes[i]);
      sites.precisions[i] =
          1 / (noise_of(weight) +
               (std::isinf(upper - lower) ? noise_of(weight) : square(upper - lower) / 12));
    }
    return sites;
  }

  double constant(const Row& /*row*/) const override { return 0; }
  LogDensity log_density(const Row& row, double f) const override {
    return log_chance(row, f, noise_of(row.weight));
  }
  double below(const Row& row, double f) const override { return cumulative(row, f, 0); }
  Bend bend(const Row& row) const override { return {row.peak, unit(row.weight)}; }

  // That of Gauss and Newton, whose mean is the expected one whatever the limits, and which bounds
  // the noise's steps. An interval's width says of the noise what a value does, as far as it is
  // narrow. Without censoring, the mean between the two functions is known to be zero.
  Index leading_information(const Row& row, double f, View into) override {
    const double own = expected_information(row, f), gap = row.peak - f;
    const double width = (row.upper - row.value) / unit(row.weight);
    const double between = is_censored_ ? own * gap : 0;
    into << own, between, between, own * square(gap) + 1 / (1 + square(width) / 12);
    return 2;
  }

  bool is_censored_;
};

}  // namespace

std::unique_ptr<Likelihood> make_censored(const LikelihoodSettings& settings) {
  return std::make_unique<Censored>(settings);
}

}  // namespace woodbury
