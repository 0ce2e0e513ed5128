// Bayesian linear regression in a basis, where the prior on the coordinates' coefficients is
// spherical and that on the constant is flat. The algebra is in units of the sites' scale, in which
// the prior variance is the `ratio`.
#pragma once

#include "linear/basis.h"
#include "linear/gls.h"
#include "solver/solver.h"

namespace woodbury {

class WeightSolver : public Solver {
 public:
  // An infinite `prior_sd` is a flat prior, and has no parameter.
  WeightSolver(Basis basis, const Columns& columns, double prior_sd);

  Index parameter_count() const final { return is_flat() ? 0 : 1; }
  void set_parameters(const ConstVectorView& logs) final;
  // Zero, as the noise needs no floor here.
  PriorSize prior_size() const final { return {0, Vector::Zero(parameter_count())}; }
  Derivatives differentiate(const Sites& sites, const Wanted& wanted) final;
  Moments leave_out(const Sites& sites) const final { return precision(sites).leave_out(sites); }

  // Follows condition(), and lacks the value.
  Derivatives derivatives(const Sites& sites, const Matrix& noise_basis) const;

 protected:
  virtual ResponsePrecision precision(const Sites& sites) const = 0;
  bool is_flat() const { return std::isinf(prior_sd_); }
  Index flat_count() const { return basis_.constants() + (is_flat() ? basis_.size() : 0); }
  double ratio() const { return square(prior_sd_ / std::sqrt(scale_)); }
  // Takes the sites' scale, and checks that they are of a kind that is handled here.
  void observe(const Sites& sites);
  Matrix less_baseline(const Sites& sites) const;

  Basis basis_;
  Columns columns_;
  double prior_sd_;
  double scale_ = 1;
  // Of the constant and the coordinates.
  Matrix coefficients_;
};

// One triangle L, with L L' the weighted cross-products of [constant, coordinates, responses] plus
// the prior precision. It takes O(p^2) a row.
class PrimalSolver final : public WeightSolver {
 public:
  // `known` may be the posterior of other rows, to which these are added, or have a `summary`
  // that stands for all the rows.
  PrimalSolver(Basis basis, const Columns& columns, double prior_sd, Record known = {})
      : WeightSolver(std::move(basis), columns, prior_sd), known_(std::move(known)) {}

  double condition(const Sites& sites) override;
  // The same from a summary of the kept columns and the responses.
  double condition(const Summary& summary, double scale);
  Record posterior() override;

 private:
  ResponsePrecision precision(const Sites& sites) const override;
  double absorb(Matrix rows, double count, double log_precisions);

  Record known_;
  Matrix triangle_;
  double count_ = 0;
  double log_precisions_ = 0;
};

// A Gaussian process with covariance ratio * Z Z' + noise, which never makes a p by p matrix.
class DualSolver final : public WeightSolver {
 public:
  // `known` may be the posterior of the first rows, whose factor is then extended.
  DualSolver(Basis basis, const Columns& columns, double prior_sd, Record known = {})
      : WeightSolver(std::move(basis), columns, prior_sd), known_(std::move(known)) {}

  double condition(const Sites& sites) override;
  // The same from the rows of Z Z' that the known factor lacks.
  double condition(const Sites& sites, const Matrix& products);
  Record posterior() override;

 private:
  ResponsePrecision precision(const Sites& sites) const override;

  Record known_;
  Matrix lower_;
  Gls fit_;
  Vector noise_;
};

// [constant, coordinates, responses less the baseline], each row times the root of its precision.
Matrix weighted_rows(const Basis& basis, const Columns& columns, const Sites& sites);

}  // namespace woodbury
