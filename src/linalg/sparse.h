// The Cholesky factor of a sparse matrix.
//
// Columns are padded into runs with the same rows, which the blocked and threaded routines take as
// dense panels. The last run, where crossed factors put nearly all the work, is kept as one square.
// Eigen gives only the order: its own factorisation takes a column at a time, and cannot be
// interrupted.
#pragma once

#include <algorithm>

#include "support/record.h"

namespace woodbury {

// A column for each cell off the diagonal, in either triangle, with its two coordinates.
using Ties = Eigen::Matrix2Xi;

// New places for coordinates that keep the factor sparse, and where each run of columns ends.
struct SparseOrder {
  Rows places, ends;
};

SparseOrder fill_reducing_order(const Ties& ties, Index size);

inline Ties renumbered(Ties ties, const Rows& places) {
  for (Index cell = 0; cell < ties.size(); ++cell) ties(cell) = places[ties(cell)];
  return ties;
}

class SparseFactor {
 public:
  // Refuses a factor of more than `most_cells`.
  SparseFactor(const Ties& ties, const SparseOrder& order, double most_cells);
  explicit SparseFactor(const Record& stored);
  Record record() const;

  Index size() const { return size_; }

  // Of the matrix that has these cells, each at its place().
  bool factorise(Vector cells);
  Index cell_count() const { return length(rows_) + tail() * tail(); }
  // What a factorisation and its selected inverse cost, in a dense product's operations.
  double operations() const;
  double log_determinant() const;

  // Each row x of `vectors` becomes L^-1 x, or L^-T x.
  void solve_forward(View vectors) const;
  void solve_backward(View vectors) const;
  // v' A^-1 v for each column of `values`, at any `coordinates`. Those that are -1 or beyond the
  // size are skipped. The selected `inverse` is used where it has the cells, unless it is empty.
  Vector quadratic_forms(const RowMatrix& coordinates, const Matrix& values,
                         const Vector& inverse) const;
  // What one of those costs without it.
  double solve_operations() const;
  // The cells of the inverse where the factor has cells (Takahashi, Fagan and Chen 1973).
  Vector selected_inverse() const;

  Index place(Index first, Index second) const {
    const Index row = std::max(first, second), column = std::min(first, second);
    if (column >= head()) return length(rows_) + (column - head()) * tail() + row - head();
    if (row == column) return starts_[column];
    const auto begin = rows_.begin();
    return std::lower_bound(begin + starts_[column] + 1, begin + starts_[column + 1], row) - begin;
  }

 private:
  Index head() const { return length(starts_) - 1; }
  Index tail() const { return size_ - head(); }
  ConstMap tail_factor() const { return {cells_.vector().data() + length(rows_), tail(), tail()}; }
  // Calls visit(a, b, place) for entries a <= b below the diagonal of column j.
  template <typename Visit>
  void for_each_pair(Index j, const Visit& visit) const;
  // NaN if the factor lacks one of the cells.
  double form_within(const int* coordinates, const ConstVectorView& values,
                     const Vector& inverse) const;
  // Adds the sparse columns that depend on this one to those `reached`, which are in order.
  void reach_from(int column, Rows& reached) const;

  // Runs of sparse columns with the same rows below them are worked on as dense panels.
  bool joins_next(Index j) const;
  // Calls visit(first, width, is_panel) for each run, until it returns false.
  template <typename Visit>
  bool for_each_run(bool is_forward, const Visit& visit) const;
  Matrix panel_of(const ConstVectorView& cells, Index first, Index width) const;
  void store_panel(const Matrix& panel, Index first, Vector& cells) const;
  bool eliminate_panel(Index first, Index width, Vector& cells) const;
  void invert_panel(Index first, Index width, Vector& inverse) const;

  Index size_;
  // The sparse columns, each with its diagonal first.
  Rows starts_, rows_;
  // Theirs, and then the dense square's.
  Record cells_;
};

}  // namespace woodbury
