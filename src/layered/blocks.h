// The layer for products that are zero between groups: a dense factor for each group.
#pragma once

#include "layered/layer.h"

namespace woodbury {

std::unique_ptr<Layer> blocks_layer(const Kernel& kernel, const ConstMap& inputs,
                                    const LayerSettings& settings);

}  // namespace woodbury
