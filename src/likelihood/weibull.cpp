// Times with the survival function exp(-(t / exp(f))^shape), each known to lie between an outcome's
// value and its upper limit. A weight repeats its row.
#include "likelihood/smooth.h"
#include "likelihood/threshold.h"

namespace woodbury {
namespace {

class Weibull final : public Smooth {
 public:
  explicit Weibull(const LikelihoodSettings& settings)
      : Smooth(settings, 1, {threshold_for("cloglog").sd, -1, false}) {}

  // Where most times are censored together, their logarithms hardly vary.
  LinkScale link() const override { return kCountLink; }
  ResponseMoments predictive(double /*weight*/, double mean, double variance) const override {
    const double first = log_gamma(1 + 1 / shape()).value;
    return exponential_moments(mean + first, variance, 0,
                               std::expm1(log_gamma(1 + 2 / shape()).value - 2 * first));
  }

  double guess(const Outcome& outcome) const override {
    if (!(outcome.upper > outcome.value)) return std::log(outcome.value);
    if (std::isinf(outcome.upper)) return std::log(outcome.value) + 1 / shape();
    return std::log((std::max(outcome.value, 0.0) + outcome.upper) / 2);
  }
  double constant(const Row& row) const override {
    return is_censored(row) ? 0 : row.weight * (log_parameter() - row.peak);
  }
  LogDensity log_density(const Row& row, double f) const override {
    const LogDensity own =
        is_censored(row)
            ? gumbel_.between(score(row.value, f), score(row.upper, f))
            : gumbel_.above(shape() * (row.peak - f)) + LogDensity{shape() * (row.peak - f), 1, 0};
    return own.through({0, -shape(), 0}) * row.weight;
  }
  // That of Gauss and Newton, whose mean is the expected one under any censoring.
  double cross_information(const Row& row, double f) const override {
    const double place = is_censored(row) && row.value > 0 ? std::log(row.value) : row.peak;
    return (place - f) * log_density(row, f).curvature;
  }
  double below(const Row& row, double f) const override {
    return -std::expm1(gumbel_.above(score(is_censored(row) ? row.upper : row.value, f)).value);
  }
  Bend bend(const Row& row) const override {
    return {row.peak, kExponentialStep / shape(), is_censored(row) ? 1 / shape() : 0};
  }

 private:
  double shape() const { return parameter(); }
  static bool is_censored(const Outcome& outcome) { return outcome.upper > outcome.value; }
  double score(double time, double f) const {
    return shape() * (std::log(std::max(time, 0.0)) - f);
  }

  const Threshold& gumbel_ = threshold_for("cloglog");
};

}  // namespace

std::unique_ptr<Likelihood> make_weibull(const LikelihoodSettings& settings) {
  return std::make_unique<Weibull>(settings);
}

}  // namespace woodbury
