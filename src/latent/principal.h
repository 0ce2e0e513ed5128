// The leading singular triplets of a data matrix, without its larger Gram matrix.
#pragma once

#include "linear/columns.h"

namespace woodbury {

struct Principal {
  // Squared singular values, in decreasing order.
  Vector squares;
  // Right singular vectors, and the data's coordinates along them.
  Matrix axes;
  Matrix scores;
  // The sum of squares that is left.
  double leftover;
};

Principal principal_axes(const Columns& data, Index count);

}  // namespace woodbury
