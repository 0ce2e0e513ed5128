// A row that starts in the wrong cluster cannot slide across the others to its own. So the rows
// that fit worst are taken out and placed afresh, and move if they fit better there.
#pragma once

#include <functional>
#include <optional>

#include "latent/gplvm_map.h"

namespace woodbury {

// The mapping that some rows give, or none if their covariance cannot be factorised.
using MapMaker =
    std::function<std::optional<LatentMap>(const Matrix& positions, const Matrix& values)>;

// `all` has every row's values, and `unit` is the kernel's length scale.
void relocate_misfits(const MapMaker& map_of, const Matrix& all, const PlacementRule& rule,
                      double unit, Matrix& positions);

}  // namespace woodbury
