// One step of a trust-region search for a maximum, within a box.
#pragma once

#include "support/types.h"

namespace woodbury {

// The gain from a step s is modelled as gradient' s - s' curvature s / 2.
struct QuadraticModel {
  double gain(const Vector& step) const;

  // Corrects the curvature along `step`, over which the gradient really fell by `fall` (BFGS).
  void correct(const Vector& step, Vector fall);

  Vector gradient;
  Matrix curvature;
};

// The best step whose free part is about `radius` long at most. A coordinate that would leave
// [low, high] stops at the bound, and is no longer free.
Vector trust_step(const QuadraticModel& model, double radius, const ConstVectorView& low,
                  const ConstVectorView& high);

}  // namespace woodbury
