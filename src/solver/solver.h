// A solver does the linear algebra of one Gaussian prior under Gaussian observations. It knows
// nothing of the likelihood, which reaches it as sites, nor of the search.
#pragma once

#include <functional>

#include "predict/predictor.h"

namespace woodbury {

// Each column of `response` observes its own draw of the function. Row i has the noise variance
// scale / precisions[i] + jitter. Empty `precisions` are all 1, and NaN marks a missing cell.
struct Sites {
  Matrix response;
  Vector precisions;
  double scale = 1;
  double jitter = 0;

  Vector variances() const {
    if (precisions.size() == 0) return Vector::Constant(response.rows(), scale + jitter);
    require(precisions.size() == response.rows(), "each row must have one precision");
    return scale / precisions.array() + jitter;
  }
};

struct Wanted {
  // d log(noise SD) / d(noise parameter), a column for each parameter.
  const Matrix& noise_basis;
  bool information = true;
  // By the rows' inputs and by any inducing points.
  bool by_inputs = false;
  bool by_points = false;
  // Whether the solver is still conditioned on these sites, so that it may use that work.
  bool is_conditioned = false;
};

// The log evidence, with derivatives by the solver's parameters and then the noise parameters.
struct Derivatives {
  double value = kNaN;
  Vector gradient;
  // A positive semidefinite stand-in for minus the Hessian.
  Matrix information;
  Matrix by_inputs;
  Matrix by_points;
  // The residuals' degrees of freedom, where the one direction is the noise's level and the solver
  // knows them.
  double residual_freedom = kNaN;
};

// The function's typical prior variance, and the derivatives of its log SD by the parameters.
struct PriorSize {
  double variance;
  Vector slopes;
};

class Solver {
 public:
  virtual ~Solver() = default;

  // Parameters are logarithms.
  virtual Index parameter_count() const = 0;
  virtual void set_parameters(const ConstVectorView& logs) = 0;
  virtual PriorSize prior_size() const = 0;
  virtual bool is_exact() const { return true; }

  // The log evidence, or NaN if a covariance matrix could not be factorised.
  virtual double condition(const Sites& sites) = 0;
  // One pass gives the evidence too. It leaves the solver unconditioned.
  virtual Derivatives differentiate(const Sites& sites, const Wanted& wanted) = 0;

  // The two below follow condition(). The function at each row given the other rows, or NaN where
  // the row alone determines a coefficient.
  virtual Moments leave_out(const Sites& sites) const = 0;
  // What the solver's predictor reads. It may take the solver's memory.
  virtual Record posterior() = 0;
};

// With Q the precision of the response, leaving out row i gives the residual (Q y)[i] / Q[i, i]
// and the variance 1 / Q[i, i].
struct ResponsePrecision {
  Matrix weights;
  Vector diagonal;
  // The diagonal before the flat-prior columns took their share.
  Vector unrestricted;

  Moments leave_out(const Sites& sites) const {
    // Less than this share of the precision is what rounding leaves of none.
    constexpr double kNothingLeft = 1e-10;
    const Eigen::ArrayXd variances =
        (diagonal.array() < kNothingLeft * unrestricted.array()).select(kNaN, 1 / diagonal.array());
    const Eigen::ArrayXd own = variances - sites.variances().array();
    return {sites.response.array() - weights.array().colwise() * variances,
            (own < 0).select(0, own)};
  }
};

}  // namespace woodbury
