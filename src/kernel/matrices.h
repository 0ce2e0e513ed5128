// Whole kernel matrices, and their contraction with W = dL/dK, a tile at a time.
#pragma once

#include "kernel/tile.h"

namespace woodbury {

// result = K(rows, columns)
void fill_cross(Tile& tile, const Features& row_points, const Selection& rows,
                const Features& column_points, const Selection& columns, View result);

// The same for all points, on all threads.
void fill_cross(const Kernel& kernel, const Features& row_points, const Features& column_points,
                View result);

// The lower triangle of K(points, points), from row `first_row` on.
void fill_lower(const Kernel& kernel, const Features& points, View result, Index first_row = 0);

// The lower triangle of K for some of the points, on the calling thread.
void fill_lower(Tile& tile, const Features& points, const Selection& selection, View result);

// M * weights, where fill(tile, rows, columns, result) gives any block of the matrix M, which has
// `count` rows. Runs of zero weights cost nothing.
using BlockFiller = std::function<void(Tile&, const Selection&, const Selection&, View)>;
Matrix product_by_blocks(const Kernel& kernel, Index count, const BlockFiller& fill,
                         const ConstView& weights);

// k(x, x) for each selected point.
Vector kernel_diagonal(Tile& tile, const Features& points, const Selection& selection);

// dK(points, points) / d log(parameter) for each slot, or an empty matrix where that is zero.
std::vector<Matrix> kernel_derivatives(const Kernel& kernel, const Features& points);

// Of a function of a covariance L, which is a kernel matrix plus noise.
struct CovarianceDerivatives {
  Vector gradient;
  // dL times the probe, a column for each parameter.
  Matrix moved;
  // Twice the derivative by each row's noise variance.
  Vector by_noise;
};

// What a contraction adds to. Members left empty are not computed.
struct Contraction {
  // dL / d log(parameter)
  Vector parameters;
  // dL / d(input), a row for each point.
  Matrix row_inputs, column_inputs;
  // (dK / d log(parameter)) * right and its transpose times left, a column for each parameter.
  Matrix row_products, column_products;

  Contraction& operator+=(const Contraction& other);
};

// Contracts W with K(rows, all columns), on the calling thread. Row outputs follow `rows`.
void contract_cross(Tile& tile, const Features& row_points, const Selection& rows,
                    const Features& column_points, const ConstView& weights, const Vector& left,
                    const Vector& right, Contraction& sums);

// Contracts a diagonal W with k(x, x), into `parameters` and `row_inputs`.
void contract_diagonal(Tile& tile, const Features& points, const Selection& selection,
                       const ConstVectorView& weights, Contraction& sums);

// Contracts a symmetric W, of which the lower triangle is given, with K(points, points). Fills
// `row_products` unless `vector` is empty, and `row_inputs` unless `input_count` is zero.
Contraction contract_symmetric(const Kernel& kernel, const Features& points,
                               const ConstView& weights, const Vector& vector, Index input_count);

}  // namespace woodbury
