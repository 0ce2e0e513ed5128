// Small symmetric matrices are stored a cell to a column and a matrix to a row, so that sums over
// observed cells are matrix products and the inverses run across vector lanes.
#pragma once

#include "support/types.h"

namespace woodbury {

// A matrix of `size` rows has cell(size, 0) cells.
constexpr Index cell(Index i, Index j) {
  return i >= j ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i;
}

// Each row's outer product with itself.
Matrix pair_products(const ConstView& values);

// Inverts each row's matrix by the sweep operator, and returns the log determinants.
Vector invert_each(Matrix& matrices, Index size);

// Each row's matrix times its vector.
Matrix times_each(const Matrix& matrices, const Matrix& vectors);

// The map of packed matrices that goes with v' = v `change`.
Matrix packed_change(const Matrix& change);

// Each row's matrix in full, column after column.
Matrix unpacked(const ConstView& matrices, Index size);

// From the mean products of [position, 1]: the positions' mean, and a root of their covariance.
std::pair<Vector, Matrix> position_moments(const Vector& products, Index size);

}  // namespace woodbury
