// Vecchia's (1988) likelihood: a product of each row's density given its nearest earlier rows,
// with the gradient and Fisher information of Guinness (2021) from the same sweep.
#pragma once

#include "neighbours/neighbours.h"
#include "solver/kernel_solver.h"

namespace woodbury {

class VecchiaSolver final : public KernelSolver {
 public:
  // A row that is left out is predicted from `nearest` others.
  VecchiaSolver(Kernel kernel, SharedRows rows, std::shared_ptr<const Conditioning> sets,
                Index nearest = 0);

  bool is_exact() const override { return false; }
  double condition(const Sites& sites) override;
  Derivatives differentiate(const Sites& sites, const Wanted& wanted) override;
  Moments leave_out(const Sites& sites) const override;
  Record posterior() override { return record(); }

 private:
  struct Sums;
  class Sweep;

  // Stores each term's u in a column of `factor`, unless that is null.
  Sums sum_terms(const Wanted* wanted, Index parameters, Matrix* factor) const;
  // The precision times some columns, and its diagonal.
  std::pair<Matrix, Vector> apply_precision(const Matrix& columns) const;
  Derivatives sweep(const Sites& sites, const Wanted* wanted);
  Derivatives conclude(const Sums& sums, Index parameters);
  Record record() const;

  std::shared_ptr<const Conditioning> sets_;
  Index nearest_;
  Matrix coefficients_;
  // A square root of the coefficients' covariance.
  Matrix restoring_;
  // The kernel's parameters at the last whole sweep, and its log likelihood.
  Vector swept_at_;
  double swept_value_ = kNaN;
};

}  // namespace woodbury
