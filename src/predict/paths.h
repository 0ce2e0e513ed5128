// Joint draws from the prior at many points, in memory linear in their number. A predictor turns
// them into draws from its posterior by taking away what it would have predicted from each
// (Matheron's rule).
//
// A sum of kernels has no one distance, so each product is drawn on its own. The part that some
// knots explain is exact. The rest is drawn a point at a time in maximin order, given the nearest
// earlier points.
#pragma once

#include "neighbours/neighbours.h"
#include "predict/predictor.h"

namespace woodbury {

// Its matrices have a column for the function at each known point, and then one for each target.
class PriorPaths {
 public:
  // If `known_are_knots`, nothing about the known points is approximated.
  PriorPaths(const Kernel& kernel, Index product, const TargetRequest& request,
             const ConstView& known_inputs, bool known_are_knots);

  // A row for each draw.
  Matrix draw(Index draws, const NormalSource& normals) const;

  // A square root of the knots' part of the covariance, with a row for each knot.
  const Matrix& explained() const { return explained_; }
  // Draws of the rest.
  Matrix residuals(Index draws, const NormalSource& normals) const;

 private:
  class Joint;

  void explain(const Joint& joint, const Matrix& lower);
  void regress_residuals(const Joint& joint);

  // The columns before this are knots.
  Index first_loose_;
  Matrix explained_;
  // Of the loose points, counted from the first.
  Conditioning sets_;
  Rows term_of_;
  Matrix weights_;
  Vector sds_;
};

}  // namespace woodbury
