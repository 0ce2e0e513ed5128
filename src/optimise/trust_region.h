// A trust-region maximiser for a few parameters whose objective is costly.
#pragma once

#include "optimise/objective.h"

namespace woodbury {

struct Effort {
  // The search stops when a unit step promises less than this gain.
  double tolerance;
  int most_passes;
};

// Tells the search that it need not go on from here.
using GiveUp = std::function<bool(const Vector& at, const Score& score)>;

// A cheaper objective for the first steps, with the same value but noise in its gradient. A step by
// that gradient loses about `uncertainty`.
struct Sketch {
  Objective objective;
  double uncertainty = 0;
};

// The `sketch` is destroyed before the objective is first used, so they need not share memory.
Maximum maximise_newton(const Objective& objective, const Vector& start, const Box& box,
                        const Effort& effort, const GiveUp& give_up = nullptr, Sketch sketch = {});

// A root of the approximate covariance. A direction with no information gets a huge error.
Matrix error_root(const Matrix& information);
inline Vector standard_errors(const Matrix& information) {
  return error_root(information).rowwise().norm();
}

}  // namespace woodbury
