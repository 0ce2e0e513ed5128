#include "likelihood/iterated.h"

#include "support/rows.h"

namespace woodbury {

Iterated::Iterated(const LikelihoodSettings& settings, std::vector<NoiseLaw> laws)
    : settings_(settings),
      laws_(std::move(laws)),
      parameters_(length(laws_)),
      free_count_(settings.given.is_free() && !settings.parameters ? length(laws_) : 0) {
  for (Index k = 0; k < length(laws_); ++k)
    parameters_[k] = given_or(settings.given.held, laws_[k].factor);
  if (settings.parameters) parameters_ = cells_of(*settings.parameters);
  require(parameters_.size() == length(laws_) && (parameters_.array() > 0).all(),
          "a likelihood must have its own number of positive parameters");
  if (!laws_.empty()) log_parameter_ = std::log(parameters_[0]);
}

void Iterated::set_parameter(Index k, double value) {
  parameters_[k] = value;
  if (k == 0) log_parameter_ = std::log(value);
}

LikelihoodSettings Iterated::with_parameters(LikelihoodSettings settings) const {
  settings.parameters = parameters_;
  return settings;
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
  typical_ = std::min(scale.size, std::max(scale.sd, link().least_size)) *
             std::sqrt(!laws_.empty() && laws_[0].is_weighted ? scale.weight : 1);
  Box box{Vector(free_count_), Vector(free_count_)};
  ranges_.clear();
  for (Index k = 0; k < length(laws_); ++k) {
    const NoiseLaw& law = laws_[k];
    const double first = law.power == 0 ? law.factor / law.reach : for_noise(k, kLeastNoise);
    const double last = law.power == 0 ? law.factor * law.reach : for_noise(k, kMostNoise);
    ranges_.push_back(search_range(
        given(k),
        {for_noise(k, 1), std::max(std::min(first, last), least_parameter(scale.total_weight)),
         std::max(first, last)}));
    if (k >= free_count_) continue;
    box.lower[k] = std::log(ranges_[k].lower);
    box.upper[k] = std::log(ranges_[k].upper);
  }
  return box;
}

Vector Iterated::start(double noise_share) const {
  Vector at(free_count_);
  for (Index k = 0; k < free_count_; ++k)
    at[k] = std::log(ranges_.at(k).clamp(given_or(given(k).start, for_noise(k, noise_share))));
  return at;
}

// That of normal noise, carried over to the parameter.
std::vector<LogPrior> Iterated::priors() const {
  std::vector<LogPrior> all(free_count_);
  for (Index k = 0; k < free_count_; ++k) {
    all[k] = prior_or(given(k),
                      {std::log(for_noise(k, 0.25)), std::max(std::abs(laws_[k].power), 1.0), 3});
  }
  return all;
}

Record Iterated::settle(const Vector& at, const Vector& errors, double /*prior_variance*/) {
  return held_at(at, 0)
      .set("limits", (ranges_.empty() ? Range{} : ranges_[0]).record())
      .set("errors", at.size() > 0 ? errors : Vector(Vector::Constant(parameters_.size(), kNaN)));
}

}  // namespace woodbury
