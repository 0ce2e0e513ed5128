// Counts whose mean is exp(f). A weight repeats its row.
#include "likelihood/smooth.h"

namespace woodbury {
namespace {

// A count's guess, and the log of its probability at that rate.
struct CountPeak {
  explicit CountPeak(double count)
      : place(std::log(count + 0.5)),
        height(0.5 - count * std::log1p(0.5 / (count + 0.5)) - stirling_error(count + 1) -
               std::log(kTwoPi * (count + 1)) / 2) {}

  double place, height;
};

// Null unless the count is small, as most are. Each sweep would take four logarithms for it.
const CountPeak* known_peak(double count) {
  constexpr int kKnownCounts = 64;
  static const std::vector<CountPeak> peaks = [] {
    std::vector<CountPeak> all;
    all.reserve(kKnownCounts);
    for (int k = 0; k < kKnownCounts; ++k) all.emplace_back(k);
    return all;
  }();
  const int place = count >= 0 && count < kKnownCounts ? static_cast<int>(count) : 0;
  return place == count ? &peaks[place] : nullptr;
}

class Poisson final : public Smooth {
 public:
  explicit Poisson(const LikelihoodSettings& settings) : Smooth(settings, 0, {1, 1, false}) {}

  bool has_zeros() const override { return true; }
  LinkScale link() const override { return kCountLink; }
  ResponseMoments predictive(double /*weight*/, double mean, double variance) const override {
    return exponential_moments(mean, variance, 1, 0);
  }

 private:
  double guess(const Outcome& outcome) const override {
    const CountPeak* known = known_peak(outcome.value);
    return known != nullptr ? known->place : std::log(outcome.value + 0.5);
  }

  // Both parts are measured from the peak, so that large counts keep their digits.
  double constant(const Row& row) const override {
    const CountPeak* known = known_peak(row.value);
    return row.weight * (known != nullptr ? *known : CountPeak(row.value)).height;
  }

  LogDensity log_density(const Row& row, double f) const override {
    const double gap = f - row.peak, at_peak = row.value + 0.5;
    // Only the peak needs expm1(), which is the slower.
    const bool is_near = std::abs(gap) < 0.5 && row.value > 0;
    const double found = is_near ? at_peak * std::expm1(gap) : std::exp(f);
    const double excess = is_near ? found : found - at_peak;
    const double rate = is_near ? at_peak + found : found;
    return LogDensity{row.value * gap - excess, row.value - rate, -rate} * row.weight;
  }

  double below(const Row& row, double f) const override {
    return gamma_above(row.value + 1, std::exp(f));
  }
  Bend bend(const Row& row) const override {
    return {row.peak - (row.value == 0 ? std::log(row.weight) : 0), kExponentialStep};
  }
};

}  // namespace

std::unique_ptr<Likelihood> make_poisson(const LikelihoodSettings& settings) {
  return std::make_unique<Poisson>(settings);
}

}  // namespace woodbury
