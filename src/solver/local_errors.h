// The joint distribution of the errors of local predictions, at known coefficients. Each error is a
// target less a weighted sum of a few noisy rows, so its covariances follow from the prior's.
#pragma once

#include "solver/solver.h"
#include "solver/target.h"

namespace woodbury {

// A column for each target: its training rows, padded with -1, and their weights.
struct LocalWeights {
  RowMatrix rows;
  Matrix weights;
};

class LocalErrors {
 public:
  // `inputs` and `noise` are those of all the training rows. The first two must outlive this.
  LocalErrors(const Kernel& kernel, const TargetRequest& request, const ConstView& inputs,
              const ConstVectorView& noise, LocalWeights weights);

  // Each takes a kernel value for each pair of rows that the targets use.
  Matrix covariance() const;
  Matrix covariances_with(const ConstView& weights) const;

  // A row for each draw, from PriorPaths. Where those are approximate, each target is scaled to
  // its own variance.
  Matrix draw(const Vector& variances, Index draws, const NormalSource& normals) const;

 private:
  // From a column for each used row and then each target, to a column for each target.
  Matrix errors_of(const ConstView& values) const;

  const Kernel& kernel_;
  const TargetRequest& request_;
  // Counted among the rows that some target uses, which the two below describe.
  LocalWeights local_;
  Matrix inputs_;
  Vector noise_;
};

}  // namespace woodbury
