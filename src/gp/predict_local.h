// Prediction for a Vecchia fit: each new point is conditioned on its own nearest training rows,
// so its prediction does not depend on the other new points.
#pragma once

#include "gp/neighbours.h"
#include "gp/observations.h"
#include "gp/target.h"

namespace woodbury {

struct LocalPosterior {
  Observations data;
  ConstVectorMap coefficients;
  // A square root of the coefficients' covariance.
  ConstMap spread;
  // Rows that every new point is conditioned on, which tell long-range terms from short ones.
  Rows anchors;
  Index neighbours;
  // The weight of each product in the neighbour search.
  Vector searched;
  // New point i is training row i, and must not see itself.
  bool leave_out;
};

class LocalPredictor {
 public:
  LocalPredictor(const Kernel& kernel, const LocalPosterior& posterior,
                 const TargetRequest& request);

  Moments moments(bool with_variance) const;
  // Has the marginal variances of moments(), and the correlations of deviations().
  Matrix covariance() const;
  // Draws about the mean, from `normals` with a row for each new point and then one for each
  // coefficient.
  Matrix deviations(const ConstView& normals) const;

 private:
  class Worker;
  // The mean, the variance at known coefficients, and the root of what they add.
  struct Parts {
    Moments moments;
    Matrix restored;
  };

  Parts predict_each() const;
  void correlate(const View& normals) const;

  const Kernel& kernel_;
  const LocalPosterior& posterior_;
  Features known_;
  Target target_;
  Kernel searched_;
  NeighbourIndex index_;
};

}  // namespace woodbury
