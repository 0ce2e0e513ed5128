// A map of the graph of nearest rows. Isomap (Tenenbaum, de Silva and Langford 2000) unrolls it, by
// keeping the lengths of its paths. From there t-SNE (van der Maaten and Hinton 2008) keeps only
// neighbours together: it may tear the graph, and so can lay flat what has more dimensions.
#pragma once

#include "support/types.h"

namespace woodbury {

// Its cost is the square of the rows. The first dimension has an SD of 1. Dimensions that the graph
// leaves empty, and the signs, come from the `principal` components, which are scaled in that way.
Matrix neighbour_map(const ConstView& values, const ConstView& principal);

}  // namespace woodbury
