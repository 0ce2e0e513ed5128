// Maximising over coefficients that have normal priors, whose variances are learnt too.
#pragma once

#include "optimise/trust_region.h"

namespace woodbury {

// A coefficient's bound is ten SDs of the widest prior; it only keeps exp() finite.
constexpr double kSmoothedReach = 20;

struct SmoothedMaximum {
  Maximum maximum;
  // The coefficients' effective number.
  double determined = 0;
  // Of their priors.
  Vector precisions{};
};

// The objective takes the parameters of `start` and `box`, and then a coefficient for each entry of
// `groups`, which count from 0. Those of a group share a prior variance, which follows the update
// of Fellner and Schall (Wood and Fasiolo 2017). The `sketch` is used if there are none.
SmoothedMaximum maximise_smoothed(const Objective& objective, const Vector& start, const Box& box,
                                  const std::vector<Index>& groups, Effort effort,
                                  Sketch sketch = {});

}  // namespace woodbury
