// What is asked of a posterior at new rows, and what the predictors for a kernel share.
#pragma once

#include <functional>

#include "predict/target.h"
#include "support/record.h"

namespace woodbury {

struct Moments {
  Matrix mean;
  Vector variance;
};

// Fills a matrix with standard normal draws.
using NormalSource = std::function<Matrix(Index rows, Index columns)>;

// How some normal quantities vary together about their means.
class JointSpread {
 public:
  virtual ~JointSpread() = default;
  virtual Matrix covariance() const = 0;
  // covariance() * weights, without forming the covariance.
  virtual Matrix covariances_with(const ConstView& weights) const = 0;
  // Joint draws, a column each.
  virtual Matrix deviations(Index draws, const NormalSource& normals) const = 0;
};

// The posterior of a target at new rows, less the basis's baseline.
class Predictor : public JointSpread {
 public:
  virtual Moments moments(bool with_variance) const = 0;
  // What it has worked out from all the rows, and would read from the posterior's "checkpoints".
  virtual Record new_checkpoints() const { return {}; }
};

// Up to this many targets, the root of their dense covariance is cheaper than paths.
constexpr Index kLargestDenseDraw = 2000;

Matrix dense_deviations(const Matrix& covariance, Index draws, const NormalSource& normals);

class KernelPredictor : public Predictor {
 public:
  KernelPredictor(Kernel kernel, const ConstMap& known_inputs, TargetRequest request);
  KernelPredictor(const KernelPredictor&) = delete;
  KernelPredictor& operator=(const KernelPredictor&) = delete;

 protected:
  Kernel kernel_;
  ConstMap known_inputs_;
  Features known_;
  TargetRequest request_;
  Target target_;
};

}  // namespace woodbury
