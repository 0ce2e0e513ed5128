// The layer for kernels on one time, exact in time and memory linear in the rows.
#pragma once

#include "layered/layer.h"

namespace woodbury {

std::unique_ptr<Layer> chain_layer(const Kernel& kernel, const ConstMap& inputs,
                                   const LayerSettings& settings);

// With `checkpoints`, the inputs are a stretch from row `first` on, as in Layer::given_stretch().
std::unique_ptr<LayerPosterior> chain_posterior(Layer& layer, const Kernel& kernel,
                                                const ConstMap& inputs,
                                                const ConstVectorView& noise,
                                                const TargetRequest& request,
                                                const Record& checkpoints = {}, Index first = 0);

Record chain_checkpoints(Layer& layer, const Kernel& kernel, const ConstMap& inputs,
                         const ConstVectorView& noise, const ConstView& columns, double most_cells);

}  // namespace woodbury
