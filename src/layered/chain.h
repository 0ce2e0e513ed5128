// The layer for kernels on one time, exact in time and memory linear in the rows.
#pragma once

#include "layered/layer.h"

namespace woodbury {

std::unique_ptr<Layer> chain_layer(const Kernel& kernel, const ConstMap& inputs,
                                   const LayerSettings& settings);

std::unique_ptr<LayerPosterior> chain_posterior(Layer& layer, const Kernel& kernel,
                                                const ConstMap& inputs,
                                                const ConstVectorView& noise,
                                                const TargetRequest& request);

}  // namespace woodbury
