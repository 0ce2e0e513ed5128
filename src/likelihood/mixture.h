// Quantiles of mixtures of normal distributions.
#pragma once

#include "support/types.h"

namespace woodbury {

// Each row is a mixture, with a column for each component. The `shares` have one row or that many.
// The `score` is the standard normal's quantile at the `probability`.
// With each row's `largest`, see ceiling.h.
Vector mixture_quantiles(const ConstView& means, const ConstView& sds, const ConstView& shares,
                         double probability, double score,
                         const ConstVectorView& largest = Vector());

}  // namespace woodbury
