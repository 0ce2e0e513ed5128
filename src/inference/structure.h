// Reading a kernel for the layer that makes its passes cheapest.
#pragma once

#include "inference/methods.h"

namespace woodbury {

struct Structure {
  MethodSettings settings;
  // Whether the knots of a product on top depend on its parameters, and so may turn out too many.
  bool is_open = false;
};

// Its operations are infinite if the kernel has none. It is left to the caller to limit the knots.
Structure find_structure(const Kernel& kernel, const ConstView& inputs);

// The knots that the kernel's only product should take, and whether that is only a guess.
struct RankGuess {
  double rank;
  bool is_open;
};
RankGuess guess_rank(const Kernel& kernel, const ConstView& inputs);

}  // namespace woodbury
