// The share of successes in as many trials as the row's weight.
#include "likelihood/smooth.h"
#include "likelihood/threshold.h"

namespace woodbury {
namespace {

class Binomial : public Smooth {
 public:
  explicit Binomial(const LikelihoodSettings& settings) : Smooth(settings, 0) {}

  bool has_zeros() const final { return true; }
  LinkScale link() const override { return kClassLink; }

 protected:
  static double successes(const Outcome& row) { return row.weight * row.value; }
  static double failures(const Outcome& row) { return row.weight * (1 - row.value); }

  static double empirical_logit(const Outcome& row) {
    // Most rows are single trials.
    constexpr double kLogThree = 1.0986122886681098;
    if (row.weight == 1 && (row.value == 0 || row.value == 1))
      return kLogThree * (2 * row.value - 1);
    return std::log((successes(row) + 0.5) / (failures(row) + 0.5));
  }
  static double below_at_logit(const Row& row, double logit) {
    return row.value < 1 ? beta_below(failures(row), successes(row) + 1, -logit) : 1;
  }

 private:
  double constant(const Row& row) const final {
    if (row.value == 0 || row.value == 1) return 0;
    return -std::log1p(row.weight) - log_beta(successes(row) + 1, failures(row) + 1);
  }
};

class Logit final : public Binomial {
 public:
  using Binomial::Binomial;

  ResponseMoments predictive(double weight, double mean, double variance) const override {
    ResponseMoments moments = logistic_moments(mean, variance);
    moments.aleatoric /= weight;
    return moments;
  }

 private:
  double guess(const Outcome& outcome) const override { return empirical_logit(outcome); }
  LogDensity log_density(const Row& row, double f) const override {
    return log_logistic(f, successes(row), failures(row));
  }
  double below(const Row& row, double f) const override { return below_at_logit(row, f); }
  Bend bend(const Row& row) const override {
    return row.weight > 1 ? Bend{row.peak, kExponentialStep} : Bend{0, kLogisticStep};
  }
};

// The probability is that below the function, under another distribution than the logistic.
class Thresholded final : public Binomial {
 public:
  explicit Thresholded(const LikelihoodSettings& settings)
      : Binomial(settings),
        law_(threshold_for(settings.link)),
        is_log_(settings.link == "log"),
        is_gumbel_(settings.link == "cloglog") {}

  ResponseMoments predictive(double weight, double mean, double variance) const override {
    // On the side of the rarer outcome, no digits cancel.
    const bool is_high = law_.below(mean).value > law_.above(mean).value;
    ResponseMoments moments = averaged_moments(mean, variance, {0, law_.step}, [&](double f) {
      const double probability = std::exp((is_high ? law_.above : law_.below)(f).value);
      return ResponseMoments{probability, 0, probability * (1 - probability) / weight};
    });
    if (is_high) moments.mean = 1 - moments.mean;
    return moments;
  }

 private:
  double guess(const Outcome& outcome) const override {
    return law_.from_logit(empirical_logit(outcome));
  }
  LogDensity log_density(const Row& row, double f) const override {
    LogDensity sum{};
    if (row.value > 0) sum = law_.below(f) * successes(row);
    return row.value < 1 ? sum + law_.above(f) * failures(row) : sum;
  }
  double information(const Row& row, double f) const override {
    return -row.weight * law_.below(f).slope * law_.above(f).slope;
  }
  double below(const Row& row, double f) const override {
    return below_at_logit(row, law_.below(f).value - law_.above(f).value);
  }
  // A log link has a corner where the probability reaches 1.
  Bend bend(const Row& row) const override {
    // A Gumbel's tail is steepest this far from a single outcome's guess.
    constexpr double kSteepSpan = 3;
    return is_log_ ? Bend{0, law_.step}
                   : Bend{row.peak, law_.step / std::max(std::abs(row.peak), 1.0),
                          is_gumbel_ ? kSteepSpan : 0};
  }
  bool has_heavy_tails() const override { return law_.has_heavy_tails; }

  const Threshold& law_;
  bool is_log_, is_gumbel_;
};

}  // namespace

std::unique_ptr<Likelihood> make_binomial(const LikelihoodSettings& settings) {
  if (settings.link.empty()) return std::make_unique<Logit>(settings);
  return std::make_unique<Thresholded>(settings);
}

}  // namespace woodbury
