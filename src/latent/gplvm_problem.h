// What the GP-LVM's searches share: the data, the kernel, and the regression at any positions.
#pragma once

#include <optional>

#include "inference/methods.h"
#include "latent/gplvm_map.h"
#include "optimise/lbfgs.h"
#include "solver/kernel_solver.h"
#include "support/range.h"

namespace woodbury {

struct LatentState {
  // The kernel's free parameters, and then the noise SD if it is free.
  Vector logs;
  Matrix positions;
  Matrix points;
  double objective = -kInfinity;
  bool converged = false;
};

class LatentProblem {
 public:
  // See gplvm.h for its fields. The `method` stands in for its own, and any `rows` for all.
  LatentProblem(const Record& problem, const Record& method, const Rows& rows = {});

  const Matrix& values() const { return values_; }
  const MethodSettings& method() const { return method_; }
  double cells() const { return static_cast<double>(values_.array().isFinite().count()); }
  // The typical length scale, which sets the positions' units.
  double unit() const { return unit_; }
  const Vector& start() const { return start_; }
  const Box& box() const { return box_; }
  Index noise_count() const { return noise_count_; }
  double noise_variance(const LatentState& state) const;

  std::unique_ptr<KernelSolver> solver_at(const LatentState& state) const;
  // None if the covariance cannot be factorised.
  std::optional<LatentMap> map_of(const LatentState& state, const Matrix& values) const;
  // What a fit keeps, from a solver that was conditioned.
  Record describe(const LatentState& state, KernelSolver& solver, double log_evidence) const;

  // Inducing points that cover the whole map.
  Matrix covering_points(const Matrix& positions) const;
  // Moving one position is stiff, while warping a whole region costs little, as the mapping
  // follows. Adding B B' times the gradient to a step lets both go at their own pace. This is B.
  Matrix smoothing_basis(const Matrix& places) const;

 private:
  Vector logs_of(const Vector& parameters, double noise) const;

  MethodSettings method_;
  Matrix values_;
  Kernel kernel_;
  double unit_;
  Range noise_;
  Index noise_count_;
  Vector start_;
  Box box_;
};

}  // namespace woodbury
