// QR factors: the triangle alone, from rows that come a block at a time, or the axes too.
#pragma once

#include "support/types.h"

namespace woodbury {

// Updates L so that L L' gains rows' rows, in O(p^2) a row and without squaring the condition
// number. L is the transpose of QR's R, with a diagonal that is not negative. `rows` is destroyed.
void absorb_rows(View lower, View rows);

// L for the given rows alone.
Matrix triangle_of(const ConstView& rows);

// Orthonormal `axes` for the columns that are `kept`: those of which the earlier ones leave over
// the `tolerance` of their length. The axes are the columns times the `weights`.
struct Span {
  std::vector<Index> kept;
  Matrix axes, weights;
};
Span span_of(const ConstView& columns, double tolerance);

}  // namespace woodbury
