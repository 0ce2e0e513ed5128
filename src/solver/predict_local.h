// Prediction for a Vecchia fit: each new point is conditioned on its own nearest training rows,
// so its prediction does not depend on the other new points.
#pragma once

#include "solver/kernel_solver.h"
#include "solver/neighbours.h"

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

  Moments moments(bool with_variance) const override;
  // Has the marginal variances of moments(), and the correlations of draws in sequence.
  Matrix covariance() const override;

 private:
  class Worker;
  // The mean, the variance at known coefficients, and the root of what they add.
  struct Parts {
    Moments moments;
    Matrix restored;
  };

  Matrix deviations_in_sequence(Index draws, const NormalSource& normals) const override;
  Parts predict_each() const;
  void correlate(const View& normals) const;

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

}  // namespace woodbury
