// Normal noise. A row's SD is the level, times exp(basis * coefficients) if it changes, over the
// root of the row's weight.
#include "likelihood/likelihood.h"
#include "likelihood/special.h"
#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The level's bounds, beside the response's size: far below the floor, and far above any use.
constexpr double kLowest = 1e-7;
constexpr double kHighest = 100;

class Gaussian final : public Likelihood {
 public:
  explicit Gaussian(const LikelihoodSettings& settings)
      : given_(settings.given), groups_(settings.owners), scale_(settings.scale) {}

  bool has_exact_sites() const override { return true; }
  LinkScale link() const override { return scale_; }
  double largest_sd(const Outcomes& /*outcomes*/) const override { return scale_.most_sd; }

  Sites first_sites(const Outcomes& outcomes, const Vector& at,
                    double prior_variance) const override {
    Sites sites{outcomes.values, outcomes.weights, own(at) + floor(prior_variance)};
    if (outcomes.offset.size() > 0) sites.response -= outcomes.offset;
    if (outcomes.shifts.size() > 0)
      sites.response =
          side_by_side(sites.response, outcomes.shifts.colwise() + sites.response.col(0));
    const Vector coefficients = coefficients_in(at);
    if (coefficients.size() == 0) return sites;
    sites.precisions = (-2 * product(plain(outcomes.basis), plain(coefficients))).array().exp();
    if (outcomes.weights.size() > 0) sites.precisions.array() *= outcomes.weights.array();
    return sites;
  }

  Tilted tilted(const Outcome& outcome, double mean, double variance) const override {
    const double noise = noise_of(outcome.weight);
    return {normal_log_density(outcome.value - mean, variance + noise), outcome.value, 1 / noise};
  }

  ResponseMoments predictive(double weight, double mean, double variance) const override {
    return {mean, variance, noise_of(weight)};
  }

  double cumulative(const Outcome& outcome, double mean, double variance) const override {
    return normal_below((outcome.value - mean) / std::sqrt(variance + noise_of(outcome.weight)));
  }

  Box limits(const ResponseScale& scale) override {
    weight_ = scale.weight;
    // Without an intercept the size includes the response's mean, which is no guide to the noise.
    typical_ = std::min(scale.size, scale.sd) * std::sqrt(weight_);
    range_ = search_range(
        given_, {typical_, kLowest * typical_, kHighest * scale.size * std::sqrt(weight_)});
    return {if_free(range_.lower), if_free(range_.upper)};
  }

  Vector start(double noise_share) const override {
    return if_free(given_or(given_.start, noise_share * typical_));
  }

  std::vector<LogPrior> priors() const override {
    // Two times in three, noise is between a tenth and three quarters of the response's SD.
    const LogPrior usual{std::log(typical_ / 4), 1, 3};
    return std::vector<LogPrior>(free_count(), prior_or(given_, usual));
  }

  Record held_at(const Vector& at, double prior_variance) const override {
    return Record::list({{"sd", given_or(given_.held, std::sqrt(own(at) + floor(prior_variance)))},
                         {"coefficients", coefficients_in(at)}});
  }

  std::vector<Index> smoothed_groups() const override { return groups_; }

  // The first direction is the log of the level with its floor.
  NoiseSlopes slopes(const Outcomes& outcomes, const Vector& at,
                     double prior_variance) const override {
    const Index count = at.size() - free_count();
    NoiseSlopes result{
        side_by_side(Matrix::Ones(outcomes.count(), 1), outcomes.basis.leftCols(count)),
        Matrix::Zero(1 + count, 1 + at.size())};
    const double total = own(at) + floor(prior_variance);
    result.chain(0, 0) = floor(prior_variance) / total;
    if (given_.is_free()) result.chain(0, 1) = own(at) / total;
    result.chain.bottomRightCorner(count, count).setIdentity();
    return result;
  }

  double needed_jitter(const Vector& at, double prior_variance) const override {
    return !given_.is_free() && own(at) < floor(prior_variance) ? kLeastNoiseShare * prior_variance
                                                                : 0;
  }

  Record settle(const Vector& at, const Vector& errors, double prior_variance) override {
    // Within twice the floor's SD, the floor is what holds the level up.
    const bool on_floor = own(at) < 4 * floor(prior_variance);
    Record report = Record::list({{"searched", std::sqrt(own(at))},
                                  {"range", range_.record()},
                                  {"on_floor", on_floor},
                                  {"error", given_.is_free() && !on_floor ? errors[0] : kNaN},
                                  {"coefficients", coefficients_in(at)}});
    if (given_.is_free()) given_.held = std::sqrt(own(at) + floor(prior_variance));
    settled_ = report["coefficients"].vector();
    weight_ = 0;
    return report.set("sd", given_.held);
  }

 private:
  Index free_count() const { return given_.is_free() ? 1 : 0; }
  Vector if_free(double level) const { return Vector::Constant(free_count(), std::log(level)); }
  double own(const Vector& at) const {
    if (!given_.is_free()) return square(given_.held);
    return at.size() > 0 ? std::exp(2 * at[0]) : 1;
  }
  // It is added rather than clipped to, which keeps the objective smooth.
  double floor(double prior_variance) const { return kLeastNoiseShare * prior_variance * weight_; }
  double noise_of(double weight) const { return square(given_.held) / weight; }
  Vector coefficients_in(const Vector& at) const {
    return at.size() > free_count() ? Vector(at.tail(at.size() - free_count())) : settled_;
  }

  Given given_;
  std::vector<Index> groups_;
  LinkScale scale_;
  Vector settled_;
  Range range_{};
  double typical_ = 1;
  // Zero, and so no floor, outside a search.
  double weight_ = 0;
};

}  // namespace

std::unique_ptr<Likelihood> make_gaussian(const LikelihoodSettings& settings) {
  return std::make_unique<Gaussian>(settings);
}

}  // namespace woodbury
