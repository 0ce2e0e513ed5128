// Where to start the search for a period.
#pragma once

#include "support/types.h"

namespace woodbury {

// |sum of values * exp(2 pi i f x)|^2 at f = step, 2 step, ..., for unevenly spaced x.
Vector periodogram(const ConstVectorView& x, const ConstVectorView& values, double step,
                   Index count);

}  // namespace woodbury
