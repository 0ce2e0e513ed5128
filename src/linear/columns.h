// A design matrix as a list of columns that stay where the caller has them, and the products that
// read it a block at a time.
#pragma once

#include <functional>

#include "support/record.h"

namespace woodbury {

// Column j stands for (values[j] - origin[j]) * scale[j].
struct Columns {
  std::vector<const double*> values;
  Index rows = 0;
  Vector origin;
  Vector scale;
  // The values' owner, where they were computed rather than given.
  Record storage;

  Index count() const { return length(values); }
  ConstVectorMap raw(Index column) const { return {values[column], rows}; }
  // Fills `block` from row `top` and column `first` on.
  void read(Index top, Index first, View block) const;
};

// From a list of `blocks` (vectors and matrices) and `rows`, and optionally `origin` and `scale`.
Columns read_columns(const Record& columns);
Columns columns_of(Matrix values);
// `columns` and then those of `more`, which must outlive the result.
Columns append(Columns columns, const ConstView& more);
Columns select(const Columns& columns, const std::vector<Index>& kept);

bool all_finite(const Columns& columns);

void read_all(const Columns& columns, View matrix);
Matrix to_matrix(const Columns& columns);

// Weighted means of the raw columns, and sums of squares about them. A constant column gets
// exactly its value and zero. Empty `weights` are all 1.
struct ColumnMoments {
  Vector means;
  Vector squares;
  double weight;
  double count;

  // Standard deviations, or root mean squares without an intercept, as R's scale() takes them. A
  // column that varies only by rounding gets 0.
  Vector sds(bool intercept) const;
};
ColumnMoments column_moments(const Columns& columns, const ConstVectorView& weights);

// X * coefficients
Vector combine(const Columns& columns, const ConstVectorView& coefficients);

// X' * vector
Vector correlate(const Columns& columns, const ConstVectorView& vector);

// first * second', for matrices with many columns.
Matrix row_products(const Columns& first, const Columns& second);

// X * X'
Matrix row_gram(const Columns& columns);

// X * X' * vectors, which reads X once for every kProjectedVectors of them.
Matrix gram_product(const Columns& columns, const ConstView& vectors);

// The squared length of each row of [constant, X] * L^-T. `constant` is present if L has room
// for it; an empty L stands for the identity. Threads show each block of [constant, X] to
// `visit`, which spares the caller another pass.
using RowVisitor = std::function<void(Index top, const ConstView& block)>;
Vector solved_row_squares(const Columns& columns, double constant, const ConstView& lower,
                          const RowVisitor& visit = nullptr);

}  // namespace woodbury
