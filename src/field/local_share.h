// What a kernel adds to some targets, as regressions on the nearest of some noisy points.
#pragma once

#include "solver/predict_local.h"

namespace woodbury {

class LocalShare {
 public:
  LocalShare(Kernel kernel, const TargetRequest& request, Matrix inputs, Vector noise,
             Index nearest);

  // Empty if the kernel has no part in the targets.
  const LocalWeights& weights() const { return own_.weights; }
  // The regressions' values, given a row for each point. The average's comes last.
  Matrix apply(const ConstView& values) const;
  // The points' weights in the average, and the variance that it leaves at each reference point.
  const Vector& average() const { return average_; }
  const Vector& reference_variances() const { return reference_variances_; }

  // Of the targets' errors.
  const Vector& variances() const { return own_.variances; }
  Matrix covariance() const;
  Matrix covariances_with(const ConstView& weights) const;
  Matrix deviations(Index draws, const NormalSource& normals) const;

 private:
  Index count() const { return request_.inputs.rows(); }
  bool is_included() const { return !request_.included.isZero(0); }
  LocalErrors errors() const { return {kernel_, request_, inputs_, noise_, own_.weights}; }

  Kernel kernel_;
  TargetRequest request_;
  Matrix inputs_;
  Vector noise_;
  LocalRegression own_;
  Vector average_, reference_variances_;
};

}  // namespace woodbury
