// A normal mixture for rows' positions, which are known only as a posterior each. Real rows often
// lie in clusters, and a gap is better filled from the row's own cluster than from all of them.
#pragma once

#include "latent/ppca.h"

namespace woodbury {

// Each row's share in each cluster. Clusters are added while that improves AIC. A row is scored by
// its expected log density, so positions that are truly normal get one cluster.
Matrix cluster_shares(const Placement& placed);

}  // namespace woodbury
