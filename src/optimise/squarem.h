// A slow iteration such as EM, accelerated by SQUAREM (Varadhan and Roland 2008): each cycle
// extrapolates two steps, and falls back on them if that does worse.
#pragma once

#include <functional>

#include "support/types.h"

namespace woodbury {

struct FixedStep {
  // Of the point that the step started from. Higher is better.
  double value;
  Vector to;
};

struct SquaremRule {
  // From the value after a cycle, and its gain in that cycle.
  std::function<bool(double value, double gain)> is_done;
  // How much worse an extrapolation may be, and still be taken.
  double slack;
  int most_cycles;
};

// The search ends at once on a value that is not finite.
struct FixedPoint {
  Vector at;
  double value;
  double gain;
};

FixedPoint accelerate(const std::function<FixedStep(const Vector&)>& step, Vector at,
                      const SquaremRule& rule);

}  // namespace woodbury
