// The function plus noise from a t distribution. A weight divides the square of its scale.
#include "likelihood/smooth.h"
#include "support/rows.h"

namespace woodbury {
namespace {

class Student final : public Smooth {
 public:
  explicit Student(const LikelihoodSettings& settings)
      : Smooth(settings, 1), freedom_(settings.freedom), log_volume_(log_beta(freedom_ / 2, 0.5)) {}

  ResponseMoments predictive(double weight, double mean, double variance) const override {
    return {mean, variance,
            freedom_ > 2 ? square(parameter()) / weight * freedom_ / (freedom_ - 2) : kInfinity};
  }

  // Neighbours that disagree take turns at being the outlier.
  double longest_step() const override { return 0.7; }

  double unit(double weight) const override { return parameter() / std::sqrt(weight); }

 private:
  double scale_squared(const Row& row) const { return square(parameter()) / row.weight; }
  double guess(const Outcome& outcome) const override { return outcome.value; }

  // Gross outliers must not set the response's size, and with it the kernel's priors.
  Sites guesses(const Outcomes& outcomes) const override {
    constexpr Index kRowsForOneAtEachEnd = 10;
    Sites sites = Smooth::guesses(outcomes);
    if (outcomes.count() == 0) return sites;
    auto values = sites.response.col(0);
    if (outcomes.offset.size() > 0) values -= outcomes.offset;
    const Rows order = order_by(values);
    const Index left_out = outcomes.count() / kRowsForOneAtEachEnd;
    const double low = values[order[left_out]], high = values[order.rbegin()[left_out]];
    if (high > low) values = values.cwiseMax(3 * low - 2 * high).cwiseMin(3 * high - 2 * low);
    if (outcomes.offset.size() > 0) values += outcomes.offset;
    return sites;
  }

  double constant(const Row& row) const override {
    return -log_volume_ - std::log(freedom_ * scale_squared(row)) / 2;
  }
  LogDensity log_density(const Row& row, double f) const override {
    const double gap = row.value - f, spread = freedom_ * scale_squared(row);
    const double inverse = 1 / (spread + square(gap));
    return LogDensity{-std::log1p(square(gap) / spread) / 2, gap * inverse,
                      (square(gap) - spread) * inverse * inverse} *
           (freedom_ + 1);
  }
  double information(const Row& row, double /*f*/) const override {
    return (freedom_ + 1) / ((freedom_ + 3) * scale_squared(row));
  }
  Index leading_information(const Row& row, double f, View into) override {
    into << information(row, f), 0, 0, 2 * freedom_ / (freedom_ + 3);
    return 2;
  }

  double below(const Row& row, double f) const override {
    const double tail = beta_below(freedom_ / 2, 0.5,
                                   std::log(freedom_ * scale_squared(row) / square(row.value - f)));
    return row.value < f ? tail / 2 : 1 - tail / 2;
  }

  // The poles are the root of the freedom from the real line, in units of the scale.
  Bend bend(const Row& row) const override {
    return {row.value, std::sqrt(scale_squared(row) * std::min(freedom_, 3.0)) / 3};
  }
  bool has_heavy_tails() const override { return true; }
  double unit_precision(const Row& row) const override { return 1 / scale_squared(row); }

  double freedom_;
  double log_volume_;
};

}  // namespace

std::unique_ptr<Likelihood> make_student(const LikelihoodSettings& settings) {
  return std::make_unique<Student>(settings);
}

}  // namespace woodbury
