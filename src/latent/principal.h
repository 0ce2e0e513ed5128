// The leading singular triplets of a data matrix, without its larger Gram matrix.
#pragma once

#include "support/types.h"

namespace woodbury {

struct Principal {
  // Squared singular values, in decreasing order.
  Vector squares;
  // Right singular vectors, and the data's coordinates along them.
  Matrix axes;
  Matrix scores;
  // The sum of squares that is left, measured directly since a difference would cancel.
  double leftover;
};

Principal principal_axes(const ConstView& data, Index count);

}  // namespace woodbury
