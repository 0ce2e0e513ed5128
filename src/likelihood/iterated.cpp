#include "likelihood/iterated.h"

#include "support/rows.h"

namespace woodbury {

Iterated::Iterated(const LikelihoodSettings& settings, Index count, NoiseLaw law)
    : settings_(settings),
      given_(settings.given),
      law_(law),
      parameters_(Vector::Constant(count, given_or(given_.held, law.factor))),
      free_count_(given_.is_free() && !settings.parameters ? count : 0) {
  if (settings.parameters) parameters_ = cells_of(*settings.parameters);
  require(parameters_.size() == count && (parameters_.array() > 0).all(),
          "a likelihood must have its own number of positive parameters");
  if (count > 0) log_parameter_ = std::log(parameters_[0]);
}

Sites Iterated::first_sites(const Outcomes& outcomes, const Vector& at,
                            double prior_variance) const {
  if (outcomes.has_known_sites()) return outcomes.known;
  if (at.size() > 0) return moved_to(at)->first_sites(outcomes, {}, prior_variance);
  Sites sites = guesses(outcomes);
  if (outcomes.offset.size() > 0) sites.response -= outcomes.offset;
  return sites;
}

Record Iterated::held_at(const Vector& at, double /*prior_variance*/) const {
  return Record::list({{"parameters", at.size() > 0 ? Vector(at.array().exp()) : parameters_}});
}

std::unique_ptr<const Likelihood> Iterated::moved_to(const Vector& at) const {
  LikelihoodSettings moved = settings_;
  moved.parameters = at.size() > 0 ? Vector(at.array().exp()) : parameters_;
  return make_likelihood(moved);
}

Box Iterated::limits(const ResponseScale& scale) {
  // Beside the response's size. With less noise, the sites' variances would be lost in rounding.
  constexpr double kLeastNoise = 1e-4;
  constexpr double kMostNoise = 1e3;
  // A parameter that is no noise gets as wide a range.
  constexpr double kReach = 1e3;
  typical_ = std::min(scale.size, std::max(scale.sd, link().least_size)) *
             std::sqrt(law_.is_weighted ? scale.weight : 1);
  const double first = law_.power == 0 ? law_.factor / kReach : for_noise(kLeastNoise);
  const double last = law_.power == 0 ? law_.factor * kReach : for_noise(kMostNoise);
  range_ = search_range(
      given_, {for_noise(1), std::max(std::min(first, last), least_parameter(scale.total_weight)),
               std::max(first, last)});
  return {Vector::Constant(free_count_, std::log(range_.lower)),
          Vector::Constant(free_count_, std::log(range_.upper))};
}

Vector Iterated::start(double noise_share) const {
  return Vector::Constant(free_count_,
                          std::log(range_.clamp(given_or(given_.start, for_noise(noise_share)))));
}

// That of normal noise, carried over to the parameter.
std::vector<LogPrior> Iterated::priors() const {
  const LogPrior usual{std::log(for_noise(0.25)), std::max(std::abs(law_.power), 1.0), 3};
  return std::vector<LogPrior>(free_count_, prior_or(given_, usual));
}

Record Iterated::settle(const Vector& at, const Vector& errors, double /*prior_variance*/) {
  return held_at(at, 0)
      .set("limits", range_.record())
      .set("errors", at.size() > 0 ? errors : Vector(Vector::Constant(parameters_.size(), kNaN)));
}

}  // namespace woodbury
