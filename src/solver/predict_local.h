// Prediction for a Vecchia fit: each new point is conditioned on its own nearest training rows,
// so its prediction does not depend on the other new points.
#pragma once

#include "solver/kernel_solver.h"
#include "solver/local_errors.h"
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

 private:
  class Worker;

  Matrix deviations_by_paths(Index draws, const NormalSource& normals) const override;
  bool has_cheap_covariance() const override;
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

// Whether the kernel's values at all pairs of some `rows`, of which so many are `used`, take only a
// fraction of a second.
inline bool has_few_pairs(Index rows, Index used) {
  constexpr Index kMostUsedRows = 10000;
  return std::min(rows, used) <= kMostUsedRows;
}

struct LocalRegression {
  LocalWeights weights;
  Vector variances;
};

// Of each target on the `nearest` of some noisy points. The request has no flat columns.
LocalRegression regress_locally(const Kernel& kernel, const TargetRequest& request,
                                const Matrix& inputs, const Vector& noise, Index nearest);

}  // namespace woodbury
