// Prediction from one set of points for all new rows: the training rows of an exact fit, or the
// inducing points. The formulas are beside Posterior in linear/gls.h.
#pragma once

#include "gp/target.h"

namespace woodbury {

struct GlobalPosterior {
  ConstMap inputs;
  ConstMap lower;
  ConstVectorMap weights;
  ConstVectorMap coefficients;
  ConstMap spread;
};

class GlobalPredictor {
 public:
  GlobalPredictor(const Kernel& kernel, const GlobalPosterior& posterior,
                  const TargetRequest& request);

  // Streams over the new points in blocks.
  Moments moments(bool with_variance) const;
  Matrix covariance() const;
  // Draws about the mean, from `normals` with a row for each new point and then one for each
  // column of the spread.
  Matrix deviations(const ConstView& normals) const;

 private:
  // A' and [A, h] * spread for all new points.
  std::pair<Matrix, Matrix> whiten_all() const;

  const GlobalPosterior& posterior_;
  Features known_;
  Target target_;
};

}  // namespace woodbury
