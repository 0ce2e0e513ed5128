// Counts or positive numbers whose mean is a power of the function, and not its exponential: the
// identity, square-root and inverse links of glm(). Those hold only for a positive function, so
// under a floor the log mean goes on in a line.
#include "likelihood/smooth.h"

namespace woodbury {
namespace {

double power_of(const std::string& link) {
  require(link == "identity" || link == "sqrt" || link == "inverse", "a link must be a known one");
  return link == "inverse" ? -1 : (link == "sqrt" ? 2 : 1);
}

class Linked final : public Smooth {
 public:
  Linked(const LikelihoodSettings& settings, const Smooth& usual)
      : Smooth(settings, laws_for(settings, usual)),
        usual_(make_smooth(with_parameters(settings.unlinked()))),
        power_(power_of(settings.link)),
        floor_(settings.floor) {}

  bool weights_repeat_rows() const override { return usual_->weights_repeat_rows(); }

  ResponseMoments predictive(double weight, double mean, double variance) const override {
    // Wide enough for the corner at the floor to cost under a thousandth.
    constexpr double kStepsInSd = 8;
    return averaged_moments(
        mean, variance, {floor_, std::sqrt(variance) / kStepsInSd}, [&](double f) {
          return usual_->predictive(weight, power_ * std::log(std::max(f, floor_)), 0);
        });
  }

  double guess(const Outcome& outcome) const override {
    return std::exp(usual_->guess(outcome) / power_);
  }
  double constant(const Row& row) const override { return usual_->constant(usual_->row_of(row)); }
  LogDensity log_density(const Row& row, double f) const override {
    const double gap = f - held_up(row, f);
    const LogDensity inner = log_mean(held_up(row, f));
    const LogDensity own = usual_->log_density(usual_->row_of(row), inner.value).through(inner);
    if (gap == 0) return own;
    const double wall = information(row, f);
    return {own.value + gap * (own.slope - wall * gap / 2), own.slope - wall * gap, -wall};
  }
  double information(const Row& row, double f) const override {
    const LogDensity inner = log_mean(held_up(row, f));
    return square(inner.slope) * usual_->expected_information(usual_->row_of(row), inner.value);
  }
  double below(const Row& row, double f) const override {
    return usual_->below(usual_->row_of(row), power_ * std::log(std::max(f, floor_)));
  }

  // Unless the peak is far narrower than its distance from zero, steps must shrink towards that.
  Bend bend(const Row& row) const override {
    constexpr double kSharp = 36;
    constexpr double kFineShare = 0.01;
    const double sharpness = information(row, row.peak) * square(row.peak);
    return sharpness > kSharp ? Bend{row.peak, row.peak / std::sqrt(sharpness)}
                              : Bend{0, row.value > 0 ? kFineShare * row.peak : floor_ / 2};
  }
  // As a mean grows, the density of a positive number falls only as a power of it.
  bool has_heavy_tails() const override { return power_ > 0 && !weights_repeat_rows(); }
  double unit_precision(const Row& row) const override { return 1 / square(row.peak); }

 private:
  // The noise is judged on the logarithm's scale.
  static std::vector<NoiseLaw> laws_for(const LikelihoodSettings& settings, const Smooth& usual) {
    std::vector<NoiseLaw> laws = usual.laws();
    const double power = power_of(settings.link);
    for (NoiseLaw& law : laws)
      law.factor *= std::pow(std::abs(power) / std::pow(settings.level, 1 / power), law.power);
    return laws;
  }

  // Under the floor, a positive response's log density goes on as a parabola.
  double held_up(const Row& row, double f) const { return row.value > 0 ? std::max(f, floor_) : f; }

  LogDensity log_mean(double f) const {
    // Further, the mean would overflow or vanish.
    constexpr double kDeepest = -200;
    if (f > floor_) return LogDensity{std::log(f), 1 / f, -1 / square(f)} * power_;
    return LogDensity{std::log(floor_) + std::max(f / floor_ - 1, kDeepest), 1 / floor_, 0} *
           power_;
  }

  std::unique_ptr<Smooth> usual_;
  double power_, floor_;
};

}  // namespace

std::unique_ptr<Likelihood> make_linked(const LikelihoodSettings& settings) {
  return std::make_unique<Linked>(settings, *make_smooth(settings.unlinked()));
}

}  // namespace woodbury
