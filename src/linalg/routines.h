// The single-threaded loops under all dense algebra, as a table that is picked at run time.
// Matrices are column-major; a stride is the distance between columns.
#pragma once

#include <cstddef>
#include <cstdint>

#include "linalg/instruction_set.h"

namespace woodbury {

using Index = std::ptrdiff_t;

// Element (i, k) is at data[i * step + k * depth_step]; k runs along the sum of a product.
struct Operand {
  const double* data;
  Index step;
  Index depth_step;
};

// result = (or +=) scale * left * right'
struct ProductTask {
  double* result;
  Index stride;
  Index rows;
  Index columns;
  Index depth;
  Operand left;
  Operand right;
  double scale;
  bool accumulate;
  // Cells with row + diagonal < column may be skipped.
  Index diagonal;
  // left(i, k) is zero for k < i + left_zeros.
  Index left_zeros;
};

// Cache blocks: up to kMostBlockRows by kDepthBlock of the left operand stays in the level 2 cache.
constexpr Index kDepthBlock = 256;
constexpr Index kMostBlockRows = 192;
// Both sides of every instruction set's register tile divide this.
constexpr Index kTileMultiple = 24;

constexpr Index kThinColumns = 8;

// result += X X' * vectors, where column j of X is (columns[j] - origins[j]) * scales[j]. Both
// matrices are `rows` by kProjectedVectors, with no gaps between their columns.
constexpr Index kProjectedVectors = 4;
struct Projection {
  const double* const* columns;
  const double* origins;
  const double* scales;
  Index count;
  Index rows;
  const double* vectors;
  double* result;
};

constexpr Index kPointsMeasured = 64;
constexpr Index kPointsAtOnce = 16;
// Squared distances stop here, so that every point is within an infinite radius.
constexpr double kFarthest = 1e200;

// From `query` to at most kPointsMeasured points, which are stored a dimension at a time and read
// up to the next multiple of kPointsAtOnce. Each squared difference has a cap, unless that is null.
struct Scan {
  const double* points;
  Index stride;
  Index count;
  Index dimensions;
  const double* query;
  const double* caps;
};

// Values at increasing places.
struct SparseVector {
  const int* places;
  const double* values;
  Index count;
};

// A sparse cell is read once for so many vectors, whose values in a row lie side by side.
constexpr Index kSideBySide = 16;

struct Routines {
  // `scratch` holds (kMostBlockRows + columns + 8) * min(depth, kDepthBlock) + 8 numbers.
  void (*product)(const ProductTask& task, double* scratch);
  // The same for at most kThinColumns columns and a left operand that is not packed, so one of its
  // steps must be 1. The right one's depth_step must be.
  void (*thin_product)(const ProductTask& task);
  void (*project)(const Projection& task);
  // Cholesky factor L of the top square, in place; the rows below it become rows * L^-T.
  bool (*factorise)(double* matrix, Index stride, Index rows, Index columns);
  // values = values * L^-T
  void (*solve)(double* values, Index stride, Index rows, const double* lower, Index lower_stride,
                Index columns);
  double (*dot)(const double* first, const double* second, Index size);
  // target += scale * source
  void (*add_scaled)(double* target, double scale, const double* source, Index size);
  // matrix += scale * x x' in the lower triangle, with arbitrary values a little above it; and
  // x' matrix x, for a matrix that has both triangles.
  void (*add_outer)(const SparseVector& x, double scale, double* matrix, Index stride);
  double (*quadratic)(const SparseVector& x, const double* matrix, Index stride);
  // Stores the squared distances, and returns a bit for each that is below `radius`.
  std::uint64_t (*measure)(const Scan& scan, double radius, double* distances);
  // Stores 1 / (1 + squared distance) for any multiple of kPointsAtOnce points, and returns their
  // sum. The `pushes` get the sum of its square times the query's difference, for each dimension.
  double (*repel)(const Scan& scan, double* nearness, double* pushes);
  // rows[place] += value * factors, and sums += value * rows[place], for the cells whose places are
  // below `end`. They return how many those were.
  Index (*scatter)(const SparseVector& x, Index end, const double* factors, double* rows);
  Index (*gather)(const SparseVector& x, Index end, const double* rows, double* sums);
};

Routines portable_routines();
Routines avx2_routines();
Routines avx512_routines();

const Routines& routines();

}  // namespace woodbury
