// Counts with the mean m = exp(f) and the variance m + m^2 / size. A weight repeats its row.
#include "likelihood/smooth.h"

namespace woodbury {
namespace {

class NegativeBinomial final : public Smooth {
 public:
  explicit NegativeBinomial(const LikelihoodSettings& settings)
      : Smooth(settings, 1, {1, -2, false}) {}

  bool has_zeros() const override { return true; }
  LinkScale link() const override { return kCountLink; }
  ResponseMoments predictive(double /*weight*/, double mean, double variance) const override {
    return exponential_moments(mean, variance, 1, 1 / size());
  }

  // At any size, a site's precision is at most about its count.
  double largest_sd(const Outcomes& outcomes) const override {
    const double weight = outcomes.weights.size() > 0 ? outcomes.weights.maxCoeff() : 1;
    return 1 / std::sqrt(kLeastNoiseShare * weight * (outcomes.values.maxCoeff() + 1));
  }

 private:
  double size() const { return parameter(); }
  // Under a flat prior, the mean count has no variance unless the rows' sizes add up to more
  // than 2. A few counts among zeros would otherwise pass for a huge mean with a tiny size.
  double least_parameter(double total_weight) const override {
    return 2 / std::max(total_weight, 2.0);
  }
  double guess(const Outcome& outcome) const override { return std::log(outcome.value + 0.5); }

  double constant(const Row& row) const override {
    // Most counts are small, and a product is far cheaper than the gamma function.
    constexpr double kMostTerms = 20;
    if (row.value <= kMostTerms && size() < 1e12) {
      double above = 1, below = 1;
      for (int k = 0; k < static_cast<int>(row.value); ++k) {
        above *= size() + k;
        below *= k + 1;
      }
      return row.value > 0 ? row.weight * std::log(above / below) : 0;
    }
    return -row.weight * (log_beta(size(), row.value + 1) + std::log(row.value + size()));
  }
  LogDensity log_density(const Row& row, double f) const override {
    return log_logistic(f - log_parameter(), row.value, size()) * row.weight;
  }
  double information(const Row& row, double f) const override {
    return row.weight * size() * logistic(f - log_parameter());
  }

  double below(const Row& row, double f) const override {
    return beta_below(size(), row.value + 1, log_parameter() - f);
  }
  Bend bend(const Row& row) const override {
    return {row.peak + std::min(log_parameter(), 0.0), kExponentialStep};
  }
};

}  // namespace

std::unique_ptr<Likelihood> make_negbin(const LikelihoodSettings& settings) {
  return std::make_unique<NegativeBinomial>(settings);
}

}  // namespace woodbury
