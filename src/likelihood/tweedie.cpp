// Amounts with the mean m = exp(f) and the variance dispersion * m^power: a Poisson number of gamma
// jumps, and so exactly zero where there are none. A weight divides the dispersion. The power lies
// between 1 and 2, and its parameter is (power - 1) / (2 - power), the inverse of a jump's shape.
#include "likelihood/smooth.h"

namespace woodbury {
namespace {

// Calls visit(count, stride) outwards from a `mode` for as long as that is true. Terms that are
// smooth over their `width` are taken in strides, which is the trapezoidal rule.
template <typename Visit>
void over_counts(double mode, double width, const Visit& visit) {
  constexpr double kClearWidths = 7;
  constexpr int kMostTerms = 10000;
  const double stride = mode > kClearWidths * width ? std::max(std::floor(width / 1.5), 1.0) : 1;
  const double first = std::max(std::round(mode), 1.0);
  for (const int side : {1, -1}) {
    for (int k = std::min(side, 0); std::abs(k) < kMostTerms; k += side) {
      if (first + k * stride < 1 || !visit(first + k * stride, stride)) break;
    }
  }
}

class Tweedie final : public Smooth {
 public:
  explicit Tweedie(const LikelihoodSettings& settings)
      : Smooth(settings, laws_for(settings)), fixed_(settings.fixed), level_(settings.level) {}

  LinkScale link() const override { return kCountLink; }
  ResponseMoments predictive(double weight, double mean, double variance) const override {
    ResponseMoments moments = exponential_moments(mean, variance, 0, 0);
    moments.aleatoric =
        dispersion(weight) * std::exp(power() * mean + square(power()) * variance / 2);
    return moments;
  }

  double guess(const Outcome& outcome) const override {
    constexpr double kShareForZero = 0.1;
    return std::log(outcome.value + kShareForZero * level_);
  }

  // The series of Dunn and Smyth (2005).
  double constant(const Row& row) const override {
    constexpr double kDepth = 30;
    if (row.value == 0) return 0;
    const double p = power(), shape = 1 / odds(), scale = dispersion(row.weight);
    const double rate =
        shape * std::log(row.value / (p - 1)) - (1 + shape) * std::log(scale) - std::log(2 - p);
    const double mode = std::pow(row.value, 2 - p) / (scale * (2 - p));
    double top = kNaN, sum = 0;
    over_counts(mode, std::sqrt(mode / (1 + shape)), [&](double count, double stride) {
      const double own = count * rate - log_gamma(count + 1).value - log_gamma(count * shape).value;
      top = given_or(top, own);
      sum += stride * std::exp(own - top);
      return own > top - kDepth;
    });
    return top + std::log(sum / row.value);
  }
  LogDensity log_density(const Row& row, double f) const override {
    const double rise = 2 - power(), fall = 1 - power(), jumps = std::exp(rise * f);
    const double sizes = row.value > 0 ? row.value * std::exp(fall * f) : 0;
    return LogDensity{sizes / fall - jumps / rise, sizes - jumps, fall * sizes - rise * jumps} *
           (1 / dispersion(row.weight));
  }
  double information(const Row& row, double f) const override {
    return std::exp((2 - power()) * f) / dispersion(row.weight);
  }

  double below(const Row& row, double f) const override {
    constexpr double kNegligible = 1e-10;
    const double p = power(), scale = dispersion(row.weight);
    const double jumps = std::exp((2 - p) * f) / (scale * (2 - p));
    const double size = row.value / (scale * (p - 1) * std::exp((p - 1) * f));
    double probability = std::exp(-jumps);
    if (row.value == 0 || !std::isfinite(jumps)) return probability;
    over_counts(jumps, std::sqrt(jumps / (1 + 1 / odds())), [&](double count, double stride) {
      const double share =
          stride * std::exp(count * std::log(jumps) - jumps - log_gamma(count + 1).value);
      probability += share * (1 - gamma_above(count / odds(), size));
      return share > kNegligible;
    });
    return std::min(probability, 1.0);
  }
  Bend bend(const Row& row) const override {
    const double rise = 2 - power();
    const double middle =
        row.value > 0 ? std::log(row.value) : std::log(rise * dispersion(row.weight)) / rise;
    const double step = kExponentialStep / std::max(rise, 1 - rise);
    return {middle, step, 2 * step};
  }

 private:
  // For the dispersion and the power, unless they are fixed.
  static std::vector<NoiseLaw> laws_for(const LikelihoodSettings& settings) {
    require(settings.fixed.size() == 2, "a Tweedie must say what it holds");
    std::vector<NoiseLaw> laws;
    if (std::isnan(settings.fixed[0]))
      laws.push_back({4 * std::pow(settings.level, 1 / (1 + given_or(settings.fixed[1], 1))), 2});
    if (std::isnan(settings.fixed[1])) laws.push_back({1, 0, true, 50});
    return laws;
  }

  double dispersion(double weight) const {
    return (std::isnan(fixed_[0]) ? parameter() : fixed_[0]) / weight;
  }
  double odds() const {
    return std::isnan(fixed_[1]) ? parameter(parameter_count() - 1) : fixed_[1];
  }
  double power() const { return 2 - 1 / (1 + odds()); }

  Vector fixed_;
  double level_;
};

}  // namespace

std::unique_ptr<Likelihood> make_tweedie(const LikelihoodSettings& settings) {
  return std::make_unique<Tweedie>(settings);
}

}  // namespace woodbury
