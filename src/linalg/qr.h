// Householder QR that takes its rows a block at a time and keeps only the triangle.
#pragma once

#include "support/types.h"

namespace woodbury {

// Updates L so that L L' gains rows' rows, in O(p^2) a row and without squaring the condition
// number. L is the transpose of QR's R, with a diagonal that is not negative. `rows` is destroyed.
void absorb_rows(View lower, View rows);

// L for the given rows alone.
Matrix triangle_of(const ConstView& rows);

}  // namespace woodbury
