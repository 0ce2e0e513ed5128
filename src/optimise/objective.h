// What the optimisers see of a problem.
#pragma once

#include <functional>

#include "support/types.h"

namespace woodbury {

struct Score {
  double value = kNaN;
  Vector gradient;
  // A positive semidefinite stand-in for minus the Hessian. L-BFGS needs none.
  Matrix information;

  // A step works with their squares.
  bool usable() const {
    return std::isfinite(value + gradient.squaredNorm() + information.squaredNorm());
  }
};

using Objective = std::function<Score(const Vector& at)>;

struct Box {
  Vector lower;
  Vector upper;

  Index size() const { return lower.size(); }
  Vector clamp(const Vector& at) const { return at.cwiseMax(lower).cwiseMin(upper); }
  // With `count` more coordinates, each within `reach` of zero.
  Box extended(Index count, double reach) const {
    Box box = *this;
    box.lower.conservativeResizeLike(Vector::Constant(size() + count, -reach));
    box.upper.conservativeResizeLike(Vector::Constant(size() + count, reach));
    return box;
  }
};

// Its value is minus infinity if the start could not be scored.
struct Maximum {
  Vector at;
  Score score;
  bool converged = true;
  int passes = 0;

  bool found() const { return std::isfinite(score.value); }
};

}  // namespace woodbury
