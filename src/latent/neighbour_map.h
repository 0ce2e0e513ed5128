// A map that keeps the distances along the graph of nearest rows: Isomap (Tenenbaum, de Silva and
// Langford 2000), from a few landmarks.
#pragma once

#include "support/types.h"

namespace woodbury {

// The first dimension has an SD of 1. Dimensions that the graph leaves empty, and the signs, come
// from the `principal` components, which are scaled in the same way.
Matrix neighbour_map(const ConstView& values, const ConstView& principal);

}  // namespace woodbury
