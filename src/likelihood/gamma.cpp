// Positive numbers with the mean exp(f). A weight multiplies the shape, as in glm().
#include "likelihood/smooth.h"

namespace woodbury {
namespace {

class Gamma final : public Smooth {
 public:
  explicit Gamma(const LikelihoodSettings& settings) : Smooth(settings, 1, {1, -2}) {}

  LinkScale link() const override { return kLogLink; }
  ResponseMoments predictive(double weight, double mean, double variance) const override {
    return exponential_moments(mean, variance, 0, 1 / (weight * parameter()));
  }

 private:
  double shape(const Row& row) const { return row.weight * parameter(); }
  double guess(const Outcome& outcome) const override { return std::log(outcome.value); }

  double constant(const Row& row) const override {
    return std::log(shape(row) / kTwoPi) / 2 - stirling_error(shape(row)) - row.peak;
  }
  LogDensity log_density(const Row& row, double f) const override {
    const double excess = std::expm1(row.peak - f);
    return LogDensity{row.peak - f - excess, excess, -1 - excess} * shape(row);
  }
  double information(const Row& row, double /*f*/) const override { return shape(row); }

  double below(const Row& row, double f) const override {
    return 1 - gamma_above(shape(row), shape(row) * std::exp(row.peak - f));
  }
  Bend bend(const Row& row) const override {
    return {row.peak + std::log(std::min(shape(row), 1.0)), kExponentialStep};
  }
};

}  // namespace

std::unique_ptr<Likelihood> make_gamma(const LikelihoodSettings& settings) {
  return std::make_unique<Gamma>(settings);
}

}  // namespace woodbury
