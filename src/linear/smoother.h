// How much of each of many responses a kernel can predict.
#pragma once

#include "kernel/kernel.h"

namespace woodbury {

// For each column of the centred `values`, the least mean square of its leave-one-out errors over
// a range of noise levels. Only cells that are `observed` (1, not 0) count.
Vector least_errors(const Kernel& kernel, const ConstView& inputs, const ConstView& values,
                    const ConstView& observed);

}  // namespace woodbury
