// Prediction for a Vecchia fit: each new point is conditioned on its own nearest training rows,
// so its prediction does not depend on the other new points.
#pragma once

#include "neighbours/neighbours.h"
#include "predict/local_errors.h"
#include "predict/predictor.h"

namespace woodbury {

struct NeighbourRule {
  Index nearest;
  // The weight of each product in the search.
  Vector searched;
  // New point i is training row i, and must not see itself.
  bool leave_out;
};

class LocalPredictor final : public KernelPredictor {
 public:
  // `posterior` must outlive the predictor.
  LocalPredictor(Kernel kernel, const Record& posterior, TargetRequest request, NeighbourRule rule);

  // The mean, the variance at known coefficients, and the root of what they add.
  struct Parts {
    Moments moments;
    Matrix restored;
  };
  // Fills `weights` too, unless it is null.
  Parts predict_each(LocalWeights* weights = nullptr) const;

  Moments moments(bool with_variance) const override;
  Matrix covariance() const override;
  Matrix covariances_with(const ConstView& weights) const override;
  Matrix deviations(Index draws, const NormalSource& normals) const override;

 private:
  class Worker;

  std::pair<Parts, LocalErrors> with_errors() const;
  Index most_rows() const { return std::min(rule_.nearest + length(anchors_), known_.cols()); }

  // The flat columns, and then the response's.
  ConstMap columns_;
  ConstVectorMap noise_;
  ConstMap coefficients_, restoring_;
  // Rows that every new point is conditioned on.
  const Rows& anchors_;
  NeighbourRule rule_;
  Kernel searched_;
  NeighbourIndex index_;
};

// Of each target on the `nearest` of some noisy points. The request has no flat columns.
LocalRegression regress_locally(const Kernel& kernel, const TargetRequest& request,
                                const Matrix& inputs, const Vector& noise, Index nearest);

}  // namespace woodbury
