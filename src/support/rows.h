// Picking, ordering and joining rows.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>

#include "support/scramble.h"
#include "support/types.h"

namespace woodbury {

// A matrix or vector without rows stands for a default, and stays as it is.
template <typename Derived, typename List>
typename Derived::PlainObject take_rows(const Eigen::MatrixBase<Derived>& values,
                                        const List& rows) {
  if (values.rows() == 0) return values;
  typename Derived::PlainObject taken(length(rows), values.cols());
  for (Index j = 0; j < values.cols(); ++j) {
    for (Index i = 0; i < length(rows); ++i) taken(i, j) = values(rows[i], j);
  }
  return taken;
}

template <typename Derived, typename List>
typename Derived::PlainObject take_columns(const Eigen::MatrixBase<Derived>& values,
                                           const List& columns) {
  typename Derived::PlainObject taken(values.rows(), length(columns));
  for (Index j = 0; j < taken.cols(); ++j) taken.col(j) = values.col(columns[j]);
  return taken;
}

inline Rows first_rows(Index count) {
  Rows rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

// The rows in increasing order of their keys. Ties keep their order.
Rows order_by(const ConstVectorView& keys);

// Rows that are equal make a pool. Each row's pool, or nothing if there would be more than `most`.
Rows find_pools(const ConstView& values, Index most);
// The first row of each pool. `pools` has each row's, numbered from 0 in order of appearance.
Rows first_of_pools(const Rows& pools);

// At most `most` of the rows, from the middles of equal stretches.
inline Rows evenly_spaced(const Rows& rows, Index most) {
  if (length(rows) <= most) return rows;
  Rows picked(most);
  for (Index k = 0; k < most; ++k) {
    picked[k] = rows[block_count((2 * k + 1) * length(rows), 2 * most) - 1];
  }
  return picked;
}

inline Vector join(const ConstVectorView& first, const ConstVectorView& second) {
  Vector whole(first.size() + second.size());
  whole.head(first.size()) = first;
  whole.tail(second.size()) = second;
  return whole;
}

inline Matrix side_by_side(const ConstView& left, const ConstView& right) {
  Matrix whole(left.rows(), left.cols() + right.cols());
  whole.leftCols(left.cols()) = left;
  if (right.cols() > 0) whole.rightCols(right.cols()) = right;
  return whole;
}

inline Matrix stacked(const ConstView& top, const ConstView& bottom) {
  Matrix whole(top.rows() + bottom.rows(), top.cols());
  whole.topRows(top.rows()) = top;
  if (bottom.rows() > 0) whole.bottomRows(bottom.rows()) = bottom;
  return whole;
}

inline ConstVectorMap cells_of(const Matrix& matrix) { return {matrix.data(), matrix.size()}; }

inline double median(Vector values) {
  double* middle = values.data() + values.size() / 2;
  std::nth_element(values.data(), middle, values.data() + values.size());
  return values.size() % 2 == 1 ? *middle
                                : (*middle + *std::max_element(values.data(), middle)) / 2;
}

// A repeatable uniform number for each row, which depends on that row's values alone.
inline Vector scramble_rows(const ConstView& rows) {
  Vector uniform(rows.rows());
  for (Index i = 0; i < rows.rows(); ++i) {
    std::uint64_t key = 0;
    for (Index j = 0; j < rows.cols(); ++j) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, rows.col(j).data() + i, sizeof bits);
      key = scramble(key ^ bits);
    }
    uniform[i] = scrambled_uniform(key);
  }
  return uniform;
}

}  // namespace woodbury
