// The joint distribution of the errors of local predictions, at known coefficients. Each error is a
// target less a weighted sum of a few noisy rows, so its covariances follow from the prior's.
#pragma once

#include "predict/predictor.h"

namespace woodbury {

// A column for each target: its training rows, padded with -1, and their weights.
struct LocalWeights {
  RowMatrix rows;
  Matrix weights;
};

struct LocalRegression {
  LocalWeights weights;
  Vector variances;
};

// It takes a kernel value for each pair of the `used` rows.
inline bool has_cheap_covariance(Index targets, Index used) {
  constexpr Index kMostUsedRows = 10000;
  return targets <= kLargestDenseDraw && used <= kMostUsedRows;
}

class LocalErrors final : public JointSpread {
 public:
  // `inputs` and `noise` are those of all the training rows. The first two must outlive this.
  LocalErrors(const Kernel& kernel, const TargetRequest& request, const ConstView& inputs,
              const ConstVectorView& noise, LocalRegression regression);

  Matrix covariance() const override;
  Matrix covariances_with(const ConstView& weights) const override;
  // Where PriorPaths are approximate, each target is scaled to its own variance.
  Matrix deviations(Index draws, const NormalSource& normals) const override;

 private:
  // From a column for each used row and then each target, to a column for each target.
  Matrix errors_of(const ConstView& values) const;

  const Kernel& kernel_;
  const TargetRequest& request_;
  Vector variances_;
  // Counted among the rows that some target uses, which the two below describe.
  LocalWeights local_;
  Matrix inputs_;
  Vector noise_;
};

}  // namespace woodbury
