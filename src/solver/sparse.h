// The exact posterior of effects for groups, by a sparse factor of A = I + Z' Lambda Z, with Lambda
// the noise's precision (Bates, Maechler, Bolker and Walker 2015).
#pragma once

#include "linalg/sparse.h"
#include "solver/effects.h"
#include "solver/kernel_solver.h"

namespace woodbury {

class SparseSolver final : public KernelSolver {
 public:
  SparseSolver(Kernel kernel, SharedRows rows, double most_cells);

  double condition(const Sites& sites) override;
  Derivatives differentiate(const Sites& sites, const Wanted& wanted) override;
  Moments leave_out(const Sites& sites) const override;
  Record posterior() override;

 private:
  // Some vectors v, a column each, split into the posterior means of the `effects` and the
  // `residuals` over the noise's SD.
  struct Split {
    Matrix effects, residuals;
  };

  Split split(const Matrix& vectors) const;
  // v' C^-1 w for each pair.
  static Matrix products(const Split& left, const Split& right);
  // Takes the flat columns' part out, and returns it in their whitened coordinates.
  Matrix remove_flat(Split& vectors) const;
  ResponsePrecision precision(const Vector& inverse) const;
  // Twice the derivative by a term's whitened covariance.
  Matrix term_weights(Index term, const Vector& inverse) const;

  Effects effects_;
  RowMatrix coordinates_;
  SparseFactor factor_;
  Matrix values_;
  Vector precisions_, roots_;
  // The flat columns times `restoring_`, which makes them orthonormal; and the response less them.
  Split flat_, rest_;
  Matrix restoring_, coefficients_;
};

}  // namespace woodbury
