// The layer for a field under little noise: Vecchia's approximation of the noisy rows themselves.
#pragma once

#include "layered/layer.h"

namespace woodbury {

std::unique_ptr<Layer> nearby_layer(const Kernel& kernel, const ConstMap& inputs,
                                    const LayerSettings& settings);

// The Vecchia solver's posterior, laid out as this layer's with nothing on top.
Record as_nearby_posterior(const Record& vecchia);

}  // namespace woodbury
