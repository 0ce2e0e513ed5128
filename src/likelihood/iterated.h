// A likelihood whose sites have to be iterated, and the bookkeeping of its own parameters.
#pragma once

#include "likelihood/likelihood.h"

namespace woodbury {

// A site that says next to nothing is a hugely noisy observation, and the solvers get a cavity by
// subtracting that noise. This floor, in units of the noise, leaves them half of their digits.
constexpr double kLeastPrecision = 1e-8;

// A parameter that is `factor` times the SD of the noise on the link's scale, to the `power`.
struct NoiseLaw {
  double factor = 1;
  double power = 1;
  // Whether a row's weight divides the noise's variance.
  bool is_weighted = true;
  // With a power of 0, it is no noise, and lies within this multiple of its factor.
  double reach = 1e3;
};

class Iterated : public Likelihood {
 public:
  // Its parameters, one for each law, are held at the settings' `parameters` or else are as given.
  Iterated(const LikelihoodSettings& settings, std::vector<NoiseLaw> laws);
  Iterated(const LikelihoodSettings& settings, Index count, NoiseLaw law = {})
      : Iterated(settings, std::vector<NoiseLaw>(count, law)) {
    repeats_ = !law.is_weighted;
  }

  Sites first_sites(const Outcomes& outcomes, const Vector& at, double prior_variance) const final;
  std::unique_ptr<const Likelihood> moved_to(const Vector& at) const final;
  bool weights_repeat_rows() const override { return repeats_; }
  Box limits(const ResponseScale& scale) final;
  Vector start(double noise_share) const final;
  std::vector<LogPrior> priors() const final;
  Record held_at(const Vector& at, double prior_variance) const final;
  Record settle(const Vector& at, const Vector& errors, double prior_variance) final;

  const std::vector<NoiseLaw>& laws() const { return laws_; }
  Index parameter_count() const { return parameters_.size(); }
  double parameter(Index k = 0) const { return parameters_[k]; }
  // For a parameter that differs from row to row. Threads must not share the likelihood.
  virtual void set_parameter(Index k, double value);

 protected:
  double log_parameter() const { return log_parameter_; }
  LikelihoodSettings with_parameters(LikelihoodSettings settings) const;
  virtual double least_parameter(double /*total_weight*/) const { return 0; }
  // For each row, a finite value of the function that suits it, and a precision.
  virtual Sites guesses(const Outcomes& outcomes) const = 0;

 private:
  double for_noise(Index k, double share) const {
    return laws_[k].factor * std::pow(share * typical_, laws_[k].power);
  }
  const Given& given(Index k) const { return k == 1 ? settings_.second : settings_.given; }

  LikelihoodSettings settings_;
  std::vector<NoiseLaw> laws_;
  bool repeats_ = false;
  Vector parameters_;
  double log_parameter_ = 0;
  Index free_count_;
  double typical_ = 1;
  std::vector<Range> ranges_;
};

// The site that gives a cavity's log integral that `slope` by its mean.
inline Tilted site_for(double log_integral, double mean, double variance, double slope,
                       double precision) {
  return {log_integral, mean + slope * (variance + 1 / precision), precision};
}

}  // namespace woodbury
