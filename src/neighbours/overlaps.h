// New points that lie close together have most of their neighbours in common, and the work on those
// rows need only be done once. Each point is still conditioned on its own neighbours alone.
#pragma once

#include "support/types.h"

namespace woodbury {

// Of some consecutive sets of rows. Both lists are sorted.
struct Overlap {
  Index sets;
  Rows in_all;
  Rows in_some;
};

// Takes in sorted sets from `first` on, for as long as that lowers the cost of each.
Overlap overlap_from(const std::vector<Rows>& sets, Index first);

}  // namespace woodbury
