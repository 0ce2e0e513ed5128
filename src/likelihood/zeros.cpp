// Extra zeros. A response is zero with the odds that are the first parameter, and otherwise follows
// another family: whole if it is zero-inflated, and given that it is positive behind a hurdle.
#include "likelihood/smooth.h"

namespace woodbury {
namespace {

Smooth::Row zero_for(const Smooth& family, const Outcome& outcome) {
  return family.row_of({0, outcome.weight, 0});
}

// Counts, given that they are positive.
class Truncated final : public Smooth {
 public:
  Truncated(const LikelihoodSettings& settings, std::unique_ptr<Smooth> whole)
      : Smooth(settings, whole->laws()), whole_(std::move(whole)) {}

  void set_parameter(Index k, double value) override {
    Smooth::set_parameter(k, value);
    whole_->set_parameter(k, value);
  }

  LinkScale link() const override { return whole_->link(); }
  bool weights_repeat_rows() const override { return whole_->weights_repeat_rows(); }

  ResponseMoments predictive(double weight, double mean, double variance) const override {
    const Row zero = zero_for(*whole_, {0, weights_repeat_rows() ? 1 : weight});
    return averaged_moments(mean, variance, whole_->bend(zero), [&](double f) {
      f = std::max(f, kLeast);
      const ResponseMoments own = whole_->predictive(weight, f, 0);
      const double none = whole_->whole_density(zero, f).value, kept = -std::expm1(none);
      const double average = own.mean / kept;
      return ResponseMoments{
          average, 0, std::max(own.aleatoric / kept - std::exp(none) * square(average), 0.0)};
    });
  }

  double guess(const Outcome& outcome) const override { return whole_->guess(outcome); }
  double constant(const Row& row) const override { return whole_->constant(row); }
  LogDensity log_density(const Row& row, double f) const override {
    f = std::max(f, kLeast);
    return whole_->log_density(row, f) +
           log_complement(whole_->whole_density(zero_for(*whole_, row), f)) * -1;
  }
  double information(const Row& row, double f) const override {
    f = std::max(f, kLeast);
    const LogDensity none = whole_->whole_density(zero_for(*whole_, row), f);
    const double kept = -std::expm1(none.value);
    return std::max(whole_->expected_information(row, f) / kept -
                        std::exp(none.value) * square(none.slope / kept),
                    0.0);
  }
  double cross_information(const Row& row, double f) const override {
    f = std::max(f, kLeast);
    const Row zero = zero_for(*whole_, row);
    const LogDensity none = whole_->whole_density(zero, f);
    const double kept = -std::expm1(none.value);
    return whole_->cross_information(row, f) / kept - std::exp(none.value) * none.slope *
                                                          whole_->slope_by(0, zero, f, none.value) /
                                                          square(kept);
  }
  double below(const Row& row, double f) const override {
    f = std::max(f, kLeast);
    const double kept = -std::expm1(whole_->whole_density(zero_for(*whole_, row), f).value);
    return std::clamp(1 - (1 - whole_->below(row, f)) / kept, 0.0, 1.0);
  }
  Bend bend(const Row& row) const override { return whole_->bend(row); }

 private:
  // Below this, a positive count is 1 but for a probability that rounding would hide.
  static constexpr double kLeast = -14;

  std::unique_ptr<Smooth> whole_;
};

class ExtraZeros final : public Smooth {
 public:
  ExtraZeros(const LikelihoodSettings& settings, std::unique_ptr<Smooth> rest, bool has_zeros)
      : Smooth(settings, laws_with_odds(*rest)), rest_(std::move(rest)), has_zeros_(has_zeros) {}

  void set_parameter(Index k, double value) override {
    Smooth::set_parameter(k, value);
    if (k > 0) rest_->set_parameter(k - 1, value);
  }
  LinkScale link() const override { return rest_->link(); }
  bool weights_repeat_rows() const override { return rest_->weights_repeat_rows(); }

  ResponseMoments predictive(double weight, double mean, double variance) const override {
    const ResponseMoments own = rest_->predictive(weight, mean, variance);
    return {kept() * own.mean, square(kept()) * own.epistemic,
            kept() * (own.aleatoric + extra() * (square(own.mean) + own.epistemic))};
  }
  // Only its integral, as the odds are always a function and so the sites are joint ones.
  Tilted tilted(const Outcome& outcome, double mean, double variance) const override {
    const double own = outcome.value > 0 || has_zeros_
                           ? rest_->tilted(outcome, mean, variance).log_integral
                           : -kInfinity;
    return {outcome.value > 0 ? own - std::log1p(parameter())
                              : std::log(extra() + kept() * std::exp(own)),
            kNaN, kNaN};
  }
  double cumulative(const Outcome& outcome, double mean, double variance) const override {
    return extra() + (outcome.value > 0 || has_zeros_
                          ? kept() * rest_->cumulative(outcome, mean, variance)
                          : 0);
  }

  double guess(const Outcome& outcome) const override {
    return outcome.value > 0 || has_zeros_ ? rest_->guess(outcome) : 0;
  }
  double constant(const Row& row) const override {
    return (row.value > 0 ? rest_->constant(row) : 0) - std::log1p(parameter());
  }
  LogDensity log_density(const Row& row, double f) const override {
    if (row.value > 0) return rest_->log_density(row, f);
    if (!has_zeros_) return {log_parameter(), 0, 0};
    const LogDensity none = rest_->whole_density(row, f);
    LogDensity own = (log_logistic(none.value - log_parameter(), 0, 1) * -1).through(none);
    own.value += log_parameter();
    return own;
  }

  // The rows for the function and for the odds. An extra zero hides what the rest would have shown.
  Index leading_information(const Row& row, double f, View into) override {
    const bool has_own = parameter_count() > 1, is_seen = has_zeros_ || row.value > 0;
    const double share = has_zeros_ ? kept() : 1;
    into.topRows(2).setZero();
    into(1, 1) = extra() * kept();
    if (is_seen) into(0, 0) = share * rest_->expected_information(row, f);
    if (is_seen && has_own) into(0, 2) = share * rest_->cross_information(row, f);
    if (!has_zeros_) return 2;
    const Row zero = zero_for(*rest_, row);
    const LogDensity none = rest_->whole_density(zero, f);
    const double blamed = logistic(log_parameter() - none.value);
    const double hidden = kept() * std::exp(none.value) * blamed;
    if (!(hidden > 0)) return 2;
    into(0, 0) -= hidden * square(none.slope);
    into(0, 1) = into(1, 0) = hidden * none.slope;
    into(1, 1) -= hidden;
    if (!has_own) return 2;
    into(1, 2) = hidden * rest_->slope_by(0, zero, f, none.value);
    into(0, 2) -= none.slope * into(1, 2);
    return 2;
  }

  // A zero is taken for an extra one at first.
  void guess_all(const Outcome& outcome, VectorView values, VectorView precisions) const override {
    constexpr double kFaint = 1e-3;
    Smooth::guess_all(outcome, values, precisions);
    if (outcome.value == 0) precisions[0] = kFaint;
    values[1] = outcome.value == 0 ? 1 : -2;
  }

  double below(const Row& row, double f) const override { return cumulative(row, f, 0); }
  Bend bend(const Row& row) const override { return rest_->bend(row); }

 private:
  static std::vector<NoiseLaw> laws_with_odds(const Smooth& rest) {
    std::vector<NoiseLaw> laws = rest.laws();
    laws.insert(laws.begin(), {1, 0});
    return laws;
  }

  double kept() const { return 1 / (1 + parameter()); }
  double extra() const { return parameter() / (1 + parameter()); }

  std::unique_ptr<Smooth> rest_;
  // Whether the rest gives zeros too.
  bool has_zeros_;
};

LikelihoodSettings rest_of(LikelihoodSettings settings) {
  require(settings.parameters && settings.parameters->size() > 0, "extra zeros must have odds");
  settings.name = settings.inner;
  settings.parameters = Matrix(settings.parameters->bottomRows(settings.parameters->rows() - 1));
  return settings;
}

}  // namespace

std::unique_ptr<Likelihood> make_zero_inflated(const LikelihoodSettings& settings) {
  return std::make_unique<ExtraZeros>(settings, make_smooth(rest_of(settings)), true);
}

std::unique_ptr<Likelihood> make_hurdle(const LikelihoodSettings& settings) {
  const LikelihoodSettings own = rest_of(settings);
  std::unique_ptr<Smooth> rest = make_smooth(own);
  if (rest->has_zeros()) rest = std::make_unique<Truncated>(own, std::move(rest));
  return std::make_unique<ExtraZeros>(settings, std::move(rest), false);
}

}  // namespace woodbury
