// The share of successes in as many trials as the row's weight.
#include "likelihood/smooth.h"

namespace woodbury {
namespace {

class Binomial : public Smooth {
 public:
  explicit Binomial(const LikelihoodSettings& settings) : Smooth(settings, 0) {}

  LinkScale link() const final { return kClassLink; }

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

class Probit final : public Binomial {
 public:
  using Binomial::Binomial;

  ResponseMoments predictive(double weight, double mean, double variance) const override {
    const double centre = -std::abs(mean), rare = normal_below(centre / std::sqrt(1 + variance));
    double epistemic = 0;
    over_normal(centre, variance, {0, kExponentialStep}, [&](double f, double share) {
      epistemic += share * square(normal_below(f) - rare);
    });
    return {mean > 0 ? 1 - rare : rare, epistemic,
            std::max(rare * (1 - rare) - epistemic, 0.0) / weight};
  }

 private:
  // The probit is near the logit over 1.6 in the middle, and near the root of twice it far out.
  double guess(const Outcome& outcome) const override {
    const double logit = empirical_logit(outcome);
    return logit / std::pow(6.5 + square(logit) / 3, 0.25);
  }
  LogDensity log_density(const Row& row, double f) const override {
    LogDensity sum{};
    if (row.value > 0) sum = log_normal_below(f) * successes(row);
    return row.value < 1 ? sum + log_normal_below(-f).mirrored() * failures(row) : sum;
  }
  double information(const Row& row, double f) const override {
    return row.weight * log_normal_below(f).slope * log_normal_below(-f).slope;
  }
  double below(const Row& row, double f) const override {
    return below_at_logit(row, log_normal_below(f).value - log_normal_below(-f).value);
  }
  Bend bend(const Row& row) const override {
    return {row.peak, kExponentialStep / std::max(std::abs(row.peak), 1.0)};
  }
};

}  // namespace

std::unique_ptr<Likelihood> make_binomial(const LikelihoodSettings& settings) {
  return std::make_unique<Logit>(settings);
}

std::unique_ptr<Likelihood> make_probit(const LikelihoodSettings& settings) {
  return std::make_unique<Probit>(settings);
}

}  // namespace woodbury
