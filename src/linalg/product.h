// Threaded matrix products that do not depend on the BLAS that R was built with.
#pragma once

#include "linalg/routines.h"
#include "support/types.h"

namespace woodbury {

// One side of a product: a matrix in memory, read as it is or transposed.
struct Factor {
  const double* data;
  Index rows;
  Index columns;
  Index row_step;
  Index column_step;
};

template <typename Derived>
Factor plain(const Eigen::MatrixBase<Derived>& matrix) {
  const Derived& stored = matrix.derived();
  return {stored.data(), stored.rows(), stored.cols(), stored.rowStride(), stored.colStride()};
}

template <typename Derived>
Factor transposed(const Eigen::MatrixBase<Derived>& matrix) {
  const Factor factor = plain(matrix);
  return {factor.data, factor.columns, factor.rows, factor.column_step, factor.row_step};
}

enum class Shape {
  kFull,
  // Only the lower triangle is wanted; cells above it are left with arbitrary values.
  kLower,
  // As kLower, and the left factor is upper triangular, with its zeros stored.
  kLowerFromUpper
};

// result = scale * left * right
void set_product(View result, const Factor& left, const Factor& right, double scale = 1,
                 Shape shape = Shape::kFull);

// result += scale * left * right
void add_product(View result, const Factor& left, const Factor& right, double scale = 1,
                 Shape shape = Shape::kFull);

Matrix product(const Factor& left, const Factor& right);

// Multiplies each run of as many columns as `right` has rows by it.
void times_each(View blocks, const Factor& right);

// factor * factor', both triangles.
Matrix outer_square(const Factor& factor);

// root * root' * weights
inline Matrix outer_square_times(const ConstView& root, const ConstView& weights) {
  return product(plain(root), plain(product(transposed(root), plain(weights))));
}

// Copies the lower triangle onto the upper one.
void mirror_lower(View matrix);

// target += scale * source, for runs of any length.
inline void add_scaled(double* target, double scale, const double* source, Index size) {
  constexpr Index kWorthACall = 8;
  if (size >= kWorthACall) return routines().add_scaled(target, scale, source, size);
  for (Index k = 0; k < size; ++k) target[k] += scale * source[k];
}

// The sum of squares of each row, read down the columns.
Vector row_squares(const ConstView& matrix);

}  // namespace woodbury
