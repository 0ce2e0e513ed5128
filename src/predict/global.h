// Prediction from one set of points for all new rows: the training rows of an exact fit, or the
// inducing points. The formulas are beside Gls in linear/gls.h.
#pragma once

#include "linear/root.h"
#include "predict/predictor.h"

namespace woodbury {

class GlobalPredictor final : public KernelPredictor {
 public:
  // `posterior` must outlive the predictor.
  GlobalPredictor(Kernel kernel, const Record& posterior, TargetRequest request);

  // Streams over the new points in blocks.
  Moments moments(bool with_variance) const override;
  Matrix covariance() const override;
  Matrix covariances_with(const ConstView& weights) const override;
  Matrix deviations(Index draws, const NormalSource& normals) const override;

 private:
  // A and [A, h] * restoring for a run of new points.
  std::pair<Matrix, Matrix> whiten(const Selection& targets) const;

  const Record& posterior_;
  Root lower_;
  ConstMap weights_, coefficients_, restoring_;
};

}  // namespace woodbury
