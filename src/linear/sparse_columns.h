// A sparse matrix in compressed columns, which is centred and scaled without being filled in.
#pragma once

#include "linalg/routines.h"
#include "linear/columns.h"

namespace woodbury {

inline bool is_sparse(const Record& columns) { return columns["starts"].present(); }

class SparseColumns {
 public:
  // Some vectors, a row each.
  using Lanes = Eigen::Matrix<double, kSideBySide, Eigen::Dynamic>;

  // From `rows`, the cells' `places` and `values`, each column's `starts` among those, and
  // optionally `origin` and `scale`. It keeps a view of the record.
  explicit SparseColumns(const Record& columns);

  Index count() const { return origin.size(); }
  // Of the raw columns.
  ColumnMoments moments() const;
  // X * vectors
  Matrix times(const ConstView& vectors) const;
  // X' * vectors
  Matrix transposed_times(const ConstView& vectors) const;
  // X' X * vectors or, if that is the smaller, X X' * vectors
  Matrix gram_times(const ConstView& vectors) const;

  Index rows;
  // Column j stands for (values[j] - origin[j]) * scale[j].
  Vector origin, scale;

 private:
  Lanes lanes_times(const Lanes& vectors) const;
  Lanes lanes_transposed_times(const Lanes& vectors) const;
  // Calls visit(column, its cells from there on, bottom) for one stretch of rows after another, so
  // that the vectors' rows stay in the cache. That returns how many cells lay above the bottom.
  template <typename Visit>
  void for_runs(Index begin, Index end, const Visit& visit) const;

  const Rows &places_, &starts_;
  ConstVectorMap values_;
};

}  // namespace woodbury
