// Joint draws from the prior at many points, in memory linear in their number. A predictor turns
// them into draws from its posterior by taking away what it would have predicted from each
// (Matheron's rule).
//
// A sum of kernels has no one distance, so each product is drawn on its own. The part that some
// knots explain is exact. The rest is drawn a point at a time in maximin order, given the nearest
// earlier points. That misjudges the slow variation that sums rest on, so the sums over some
// clusters of points are then drawn again, exactly.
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
  void find_clusters();
  void regress_on_clusters(const Joint& joint);
  Matrix cluster_sums(const ConstView& loose) const;

  // The columns before this are knots.
  Index first_loose_;
  Matrix explained_;
  // Of the loose points, counted from the first.
  Conditioning sets_;
  Rows term_of_;
  Matrix weights_;
  Vector sds_;
  std::vector<Rows> clusters_;
  // The factor of their sums' covariance, and each point's covariances with those once whitened.
  Matrix cluster_lower_, cluster_gains_;
};

}  // namespace woodbury
