// The exact Gaussian process for d responses at each of n inputs, with the covariance
// K (x) B + D (x) N for diagonal D and N. It costs d factors of size n, not one of size n d.
#pragma once

#include <optional>

#include "linear/gls.h"
#include "solver/kernel_solver.h"

namespace woodbury {

// The mixed leaf that gives B, if every product has it and the rows come in runs of d that differ
// only in its inputs, each run in the same way.
std::optional<Index> response_leaf(const Kernel& kernel, const ConstView& inputs);

class KroneckerSolver final : public KernelSolver {
 public:
  KroneckerSolver(Kernel kernel, SharedRows rows, Index leaf);

  double condition(const Sites& sites) override;
  Derivatives differentiate(const Sites& sites, const Wanted& wanted) override;
  Moments leave_out(const Sites& sites) const override;
  Record posterior() override;

 private:
  // The kernel without B.
  Kernel shared_kernel() const;
  Root root() const { return {factors_, rotation_, log_volume_}; }
  ConstView factor(Index component) const { return factors_.middleCols(component * runs_, runs_); }
  // From columns of components to columns of cells.
  Matrix as_cells(const ConstView& components) const;
  // The diagonal of C^-1, from those of the components' inverses.
  Vector cell_diagonal(const Matrix& diagonals) const;

  Index leaf_, run_, runs_;
  Features points_;
  // P, with P' N P = I and P' B P = diag(strengths); and F P, where B = F' F.
  Matrix rotation_, loadings_;
  Vector strengths_;
  double log_volume_ = 0;
  Matrix shared_, factors_;
  Gls fit_;
  bool factorised_ = false;
};

}  // namespace woodbury
