// Normal noise about exp(f) or 1 / f. A weight divides its variance.
#include "likelihood/smooth.h"

namespace woodbury {
namespace {

class Normal final : public Smooth {
 public:
  explicit Normal(const LikelihoodSettings& settings)
      : Smooth(settings, 1, {std::pow(settings.level, settings.link == "log" ? 1 : 2), 1}),
        is_log_(settings.link == "log"),
        level_(settings.level),
        floor_(settings.floor) {}

  LinkScale link() const override { return is_log_ ? kLogLink : LinkScale{}; }
  ResponseMoments predictive(double weight, double mean, double variance) const override {
    constexpr double kStepsInSd = 8;
    ResponseMoments moments =
        is_log_ ? exponential_moments(mean, variance, 0, 0)
                : averaged_moments(mean, variance, {floor_, std::sqrt(variance) / kStepsInSd},
                                   [&](double f) {
                                     return ResponseMoments{1 / std::max(f, floor_), 0, 0};
                                   });
    moments.aleatoric = square(parameter()) / weight;
    return moments;
  }

  // A response near zero, or below it, says only that the mean is small.
  double guess(const Outcome& outcome) const override {
    constexpr double kLeastShare = 0.05;
    const double mean = std::max(outcome.value, kLeastShare * level_);
    return is_log_ ? std::log(mean) : 1 / mean;
  }
  double constant(const Row& row) const override { return normal_log_density(0, noise(row)); }
  LogDensity log_density(const Row& row, double f) const override {
    const LogDensity mean = mean_at(f);
    const double gap = row.value - mean.value;
    return LogDensity{-square(gap) / 2, gap, -1}.through(mean) * (1 / noise(row));
  }
  double information(const Row& row, double f) const override {
    return square(mean_at(f).slope) / noise(row);
  }
  double below(const Row& row, double f) const override {
    return normal_below((row.value - mean_at(f).value) / std::sqrt(noise(row)));
  }

  Bend bend(const Row& row) const override {
    const LogDensity mean = mean_at(row.peak);
    const double reach = std::min(std::sqrt(noise(row)), mean.value / 2) / std::abs(mean.slope);
    return {row.peak, kExponentialStep * reach};
  }
  // However small the mean, the density stays above that at zero.
  bool has_heavy_tails() const override { return true; }
  double unit_precision(const Row& row) const override { return information(row, row.peak); }

 private:
  double noise(const Row& row) const { return square(parameter()) / row.weight; }

  // With its two derivatives. Under its floor, an inverse goes on in a line.
  LogDensity mean_at(double f) const {
    constexpr double kMostLog = 150;
    if (is_log_) return LogDensity{1, 1, 1} * std::exp(std::min(f, kMostLog));
    if (f > floor_) return {1 / f, -1 / square(f), 2 / (f * square(f))};
    return {(2 - f / floor_) / floor_, -1 / square(floor_), 0};
  }

  bool is_log_;
  double level_, floor_;
};

}  // namespace

std::unique_ptr<Likelihood> make_normal(const LikelihoodSettings& settings) {
  return std::make_unique<Normal>(settings);
}

}  // namespace woodbury
