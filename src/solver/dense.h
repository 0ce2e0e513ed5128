// The exact Gaussian process, by the Cholesky factor of K + noise, in two n by n matrices.
#pragma once

#include "linear/gls.h"
#include "solver/kernel_solver.h"

namespace woodbury {

class DenseSolver final : public KernelSolver {
 public:
  // `known` may be the posterior of the first rows under the same kernel and noise, whose factor
  // is then extended.
  DenseSolver(Kernel kernel, SharedRows rows, Record known = {})
      : KernelSolver(std::move(kernel), std::move(rows)), known_(std::move(known)) {}

  double condition(const Sites& sites) override;
  Derivatives differentiate(const Sites& sites, const Wanted& wanted) override;
  Moments leave_out(const Sites& sites) const override;
  Record posterior() override;
  Expansion expansion() override;

 private:
  // Replaces the factor by the lower triangle of `scale` times U U'.
  void invert(double scale);
  // Replaces the factor by the columns' mean Q, and returns what the gaps add to the evidence.
  double invert_with_gaps();

  Record known_;
  Features points_;
  Matrix square_;
  Gls fit_;
  bool factorised_ = false;
  // U = L^-T, E and Q Y, once inverted.
  Matrix root_, flat_part_, weights_;
};

// Of a response with covariance `scale` times L L'.
ResponsePrecision response_precision(const ConstView& lower, const Gls& fit, double scale = 1);

}  // namespace woodbury
