// Inducing points as a basis: with K_uu = L L', a row's coordinates are A = K_fu L^-T, and Q_ff = A
// A'.
#pragma once

#include "kernel/matrices.h"

namespace woodbury {

class InducingBasis {
 public:
  InducingBasis(const Kernel& kernel, const ConstView& inputs);

  bool usable() const { return usable_; }
  Index size() const { return points_.cols(); }
  const Features& points() const { return points_; }
  const Matrix& lower() const { return lower_; }

  // The part of a gradient that passes through K_uu, given A' * dL/dA. That is enough because
  // the bound does not change when A is rotated. `root` is L^-T, and the other arguments are as in
  // contract_symmetric().
  Contraction contract(const Matrix& moment, const Matrix& root, const Vector& vector,
                       Index input_count) const;

  // The prior variance at each row of `inputs` that the points do not explain.
  Vector unexplained(const ConstView& inputs) const;

 private:
  const Kernel& kernel_;
  Features points_;
  Matrix lower_;
  bool usable_;
};

struct GreedyChoice {
  Rows rows;
  // The mean variance that is unexplained after each point.
  std::vector<double> left;
};

// Picks, again and again, the candidate with most variance given those before it (pivoted
// Cholesky), until there are `most` or the mean variance left is below `enough`.
GreedyChoice choose_greedily(const Kernel& kernel, const ConstView& candidates, Index most,
                             double enough);

struct Cover {
  Matrix points;
  bool complete;
};

// Adds rows of `inputs` to the `points`, until no row has more than `enough` variance unexplained
// or there are `most` points.
Cover cover_rows(const Kernel& kernel, Matrix points, Matrix inputs, double enough, Index most);

}  // namespace woodbury
