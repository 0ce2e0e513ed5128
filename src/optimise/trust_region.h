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

Maximum maximise_newton(const Objective& objective, const Vector& start, const Box& box,
                        const Effort& effort, const GiveUp& give_up = nullptr);

// Approximate standard errors. A direction with no information gets a huge one.
Vector standard_errors(const Matrix& information);

}  // namespace woodbury
