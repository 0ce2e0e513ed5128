// Reading a kernel for the layer that makes its passes cheapest.
#pragma once

#include "kernel/kernel.h"

namespace woodbury {

// The settings of a layered method that is well ahead of the dense solver on these inputs, or
// nothing. Beside what the solver reads they have the `operations` and the `cells` of memory that a
// pass should take, and `is_open`: whether a shared product's knots depend on its parameters, and
// so may turn out too many.
Record find_structure(const Kernel& kernel, const ConstView& inputs);

// What a pass of the dense solver costs, in the same units.
double dense_operations(const Kernel& kernel, double rows);

// The knots that the kernel's only product should take, and whether that is only a guess.
struct RankGuess {
  double rank;
  bool is_open;
};
RankGuess guess_rank(const Kernel& kernel, const ConstView& inputs);

}  // namespace woodbury
