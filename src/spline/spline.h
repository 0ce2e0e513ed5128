// Regression on a grid's splines. The Cholesky factor of the rows' sums stands in for the rows: it
// has one row for each coefficient, with the same sums, so a pass costs the cube of the grid's size
// however many rows there were. Predictions are the process's own, given what the rows say about
// its values at the nodes.
#pragma once

#include <optional>

#include "linear/gls.h"
#include "spline/spline_rows.h"

namespace woodbury {

// [R, H, Y]: the stand-in rows observe R times the values at the nodes.
struct StandIns {
  StandIns(const Grid& grid, SplineSums all);

  SplineSums sums;
  Matrix lower;
  Matrix on_nodes;
};

class SplineSolver final : public KernelSolver {
 public:
  // Of the rows and any `earlier` ones.
  SplineSolver(Kernel kernel, SharedRows rows, Grid grid, std::optional<SplineSums> earlier = {});
  // Of `held` stand-ins. It never reads the rows, and of the sites only their common scale.
  SplineSolver(Kernel kernel, SharedRows rows, Grid grid, std::shared_ptr<const StandIns> held);

  bool is_exact() const override { return false; }
  double condition(const Sites& sites) override;
  Derivatives differentiate(const Sites& sites, const Wanted& wanted) override;
  Moments leave_out(const Sites& sites) const override;
  Record posterior() override;

  // Both follow condition(). The coefficients of [splines, H, Y] that give the residuals, and the
  // posterior covariance of those of [splines, H].
  Matrix residual_coefficients() const;
  Matrix coefficient_covariance() const;

 private:
  Index size() const { return nodes_.rows(); }
  Index columns() const { return stand_ins_->lower.rows() - size() - flat_count(); }
  Matrix flat_stand_ins() const;
  Matrix weights() const;
  // L, with L L' the covariance at the nodes, and the posterior's root for L's coefficients and
  // H's.
  std::pair<Matrix, Matrix> whitened_posterior() const;
  ResponsePrecision row_precision() const;
  SplineRows spline_rows() const { return {grid_, rows(), response_, no_pools_}; }

  Grid grid_;
  Matrix nodes_;
  std::optional<SplineSums> earlier_;
  bool is_held_ = false;
  std::shared_ptr<const StandIns> stand_ins_;
  Rows no_pools_;
  // The stand-ins' noise variance.
  double scale_ = 1;
  Features points_;
  Matrix prior_, lower_;
  Gls fit_;
};

}  // namespace woodbury
