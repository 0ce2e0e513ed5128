// Ordered classes 1, 2, ...: the class is that of the function plus the link's noise, between cut
// points whose mean is 0. The parameters are the gaps between those. A weight repeats its row.
#include "likelihood/smooth.h"
#include "likelihood/threshold.h"

namespace woodbury {
namespace {

class Ordinal final : public Smooth {
 public:
  explicit Ordinal(const LikelihoodSettings& settings)
      : Ordinal(settings, settings.classes,
                threshold_for(settings.link.empty() ? "logit" : settings.link)) {}

  LinkScale link() const override { return kClassLink; }

  bool is_separated_by(const Outcomes& outcomes, const Matrix& values) const override {
    Vector lowest = Vector::Constant(cuts_.size() + 1, kInfinity), highest = -lowest;
    for (Index row = 0; row < outcomes.count(); ++row) {
      const auto k = static_cast<Index>(outcomes.values[row]) - 1;
      lowest[k] = std::min(lowest[k], values(row, 0));
      highest[k] = std::max(highest[k], values(row, 0));
    }
    return lowest.allFinite() &&
           (highest.head(cuts_.size()).array() < lowest.tail(cuts_.size()).array()).all();
  }

  // Of the class's number.
  ResponseMoments predictive(double /*weight*/, double mean, double variance) const override {
    const double span = (cuts_[cuts_.size() - 1] - cuts_[0]) / 2;
    return averaged_moments(mean, variance, {cuts_[0] + span, law_.step, span}, [&](double f) {
      double first = 0, second = 0;
      for (Index k = 0; k < cuts_.size(); ++k) {
        const double above = std::exp(law_.above(cuts_[k] - f).value);
        first += above;
        second += static_cast<double>(2 * k + 1) * above;
      }
      return ResponseMoments{1 + first, 0, second - square(first)};
    });
  }

 private:
  // Equally common classes have about this gap.
  static double usual_gap(double classes, const Threshold& law) {
    return (classes > 2 ? 2 * std::log(classes - 1) / (classes - 2) : 1) * law.sd /
           threshold_for("logit").sd;
  }

  Ordinal(const LikelihoodSettings& settings, Index classes, const Threshold& law)
      : Smooth(settings, std::max<Index>(classes - 2, 0),
               {usual_gap(static_cast<double>(classes), law), 0, false}),
        law_(law),
        is_logit_(settings.link.empty()),
        cuts_(Vector::Zero(std::max<Index>(classes - 1, 1))) {
    for (Index k = 1; k < cuts_.size(); ++k) cuts_[k] = cuts_[k - 1] + parameter(k - 1);
    cuts_.array() -= cuts_.mean();
  }

  std::pair<double, double> limits_of(const Outcome& outcome) const {
    require(outcome.value >= 1 && outcome.value <= static_cast<double>(cuts_.size() + 1),
            "a class must be one of those known");
    const auto k = static_cast<Index>(outcome.value) - 1;
    return {k > 0 ? cuts_[k - 1] : -kInfinity, k < cuts_.size() ? cuts_[k] : kInfinity};
  }

  double guess(const Outcome& outcome) const override {
    const auto [lower, upper] = limits_of(outcome);
    if (std::isinf(lower)) return upper - 1;
    return std::isinf(upper) ? lower + 1 : (lower + upper) / 2;
  }

  // The difference of two logistic functions is a product of them.
  double constant(const Row& row) const override {
    const auto [lower, upper] = limits_of(row);
    return is_logit_ ? row.weight * std::log(-std::expm1(lower - upper)) : 0;
  }
  LogDensity log_density(const Row& row, double f) const override {
    const auto [lower, upper] = limits_of(row);
    if (!is_logit_) return law_.between(lower - f, upper - f).mirrored() * row.weight;
    LogDensity sum{};
    if (std::isfinite(lower)) sum = log_logistic(f - lower, row.weight, 0);
    return std::isfinite(upper) ? sum + log_logistic(f - upper, 0, row.weight) : sum;
  }

  double below(const Row& row, double f) const override {
    const double upper = limits_of(row).second;
    return std::isinf(upper) ? 1 : std::exp(law_.below(upper - f).value);
  }
  Bend bend(const Row& row) const override {
    const auto [lower, upper] = limits_of(row);
    return {row.peak, row.weight > 1 ? kExponentialStep : law_.step,
            (std::isinf(upper - lower) ? 1 + std::abs(std::log(row.weight)) : (upper - lower) / 2)};
  }

  const Threshold& law_;
  bool is_logit_;
  Vector cuts_;
};

}  // namespace

std::unique_ptr<Likelihood> make_ordinal(const LikelihoodSettings& settings) {
  return std::make_unique<Ordinal>(settings);
}

}  // namespace woodbury
