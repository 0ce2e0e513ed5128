// The coarse forms that the search for a sum of terms starts on.
#pragma once

#include <optional>

#include "inference/space.h"
#include "term/form.h"

namespace woodbury {

constexpr Index kFirstCurveCells = 16;

// One for each product. A term that has a step, which cannot be interpolated, or too many numbers
// for a basis, gets nodes that are yet to be chosen. They can show the cycles of all the `starts`.
// Periods at the positions that are `varying` count as free. If `is_dense`, groups get axes too, as
// the sums over pieces of data need.
Forms first_forms(const Space& space, const Matrix& inputs, const std::vector<Vector>& starts,
                  const std::vector<Index>& varying, bool is_dense);

}  // namespace woodbury
