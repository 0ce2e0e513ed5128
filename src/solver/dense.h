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

  // From now on the gradient comes from so many random vectors, in place of the inverse. Its error
  // has the covariance of the information over `probes`, and depends on the order of the rows.
  void sketch_with(Index probes) { probes_ = probes; }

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

  // Both set the weights, and return the lower triangle of W.
  const Matrix& exact_sensitivity();
  const Matrix& sketched_sensitivity();
  // columns' Q columns
  Matrix quadratic_form(const Matrix& columns) const;

  Record known_;
  Index probes_ = 0;
  Features points_;
  Matrix square_, sketch_;
  Gls fit_;
  bool factorised_ = false;
  // U = L^-T, from its first use until the next factor.
  mutable Matrix root_;
  // E and Q Y, once inverted.
  Matrix flat_part_, weights_;
};

// Of a response with covariance `scale` times L L', from the `root` L^-T.
ResponsePrecision response_precision(const Matrix& root, const Gls& fit, double scale = 1);

}  // namespace woodbury
