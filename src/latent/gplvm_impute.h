// A row's missing cells, with its position integrated out. The position's prior is a normal of SD
// `spread` about each of the map's `positions`, over which the map is taken to be linear. So a row
// is a mixture of PPCA models, and may fit in several places.
#pragma once

#include "latent/gplvm_map.h"

namespace woodbury {

// The request has the `positions`, and their `keys` and `weights`; the rows' `values`, their
// `own_keys`, and which of their cells are `wanted`; and pairs of `spreads` and `noise_variances`.
// A position with a row's own key is of that row, and is passed over. The result has a `mean` and
// a `variance` for each wanted cell, a row after another, with a column for each pair. Given
// `shocks` (for each row a uniform number, and a normal one for each dimension), they are instead
// those at a position that is drawn.
Record impute_cells(const LatentMap& map, const Record& request);

}  // namespace woodbury
