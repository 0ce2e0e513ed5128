// The Cholesky factor of a sparse matrix that is a sum of small dense cliques.
//
// Crossed factors fill in the factor's last columns, where nearly all the work then lies. Those are
// kept as one dense triangle, for the blocked and threaded routines, which also take the runs of
// like columns that a field has. Eigen gives only the order:
// its own factorisation takes a column at a time, and cannot be interrupted.
#pragma once

#include <algorithm>

#include "support/record.h"

namespace woodbury {

// New places for `size` coordinates that keep the factor sparse. Each column is a clique.
Rows fill_reducing_places(const RowMatrix& cliques, Index size);

inline RowMatrix renumbered(RowMatrix cliques, const Rows& places) {
  for (Index cell = 0; cell < cliques.size(); ++cell) cliques(cell) = places[cliques(cell)];
  return cliques;
}

// Puts another of its coordinates, or else 0, in each place of a clique that has -1.
inline RowMatrix filled(RowMatrix cliques) {
  for (Index number = 0; number < cliques.cols() && cliques.rows() > 0; ++number) {
    auto own = cliques.col(number);
    own = (own.array() < 0).select(std::max(own.maxCoeff(), 0), own).eval();
  }
  return cliques;
}

class SparseFactor {
 public:
  // Refuses a factor of more than `most_cells`.
  SparseFactor(const RowMatrix& cliques, Index size, double most_cells);
  explicit SparseFactor(const Record& stored);
  Record record() const;

  Index size() const { return size_; }

  // Of the sum of weight * v v', for each column v of `values` at its clique's coordinates. A
  // clique may repeat a coordinate with the value 0.
  bool factorise(const RowMatrix& cliques, const Matrix& values, const Vector& weights);
  // Of the matrix that has these cells, each at its place().
  bool factorise(Vector cells);
  Index cell_count() const { return length(rows_) + tail() * tail(); }
  // What a factorisation and its selected inverse cost, in a dense product's operations.
  double operations() const;
  double log_determinant() const;

  // Each row x of `vectors` becomes L^-1 x, or L^-T x.
  void solve_forward(View vectors) const;
  void solve_backward(View vectors) const;
  // v' A^-1 v for each column of `values`, at any `coordinates`. Those beyond the size are skipped.
  Vector quadratic_forms(const RowMatrix& coordinates, const Matrix& values) const;

  // The cells of the inverse where the factor has cells, which include every clique's (Takahashi,
  // Fagan and Chen 1973).
  Vector selected_inverse() const;
  // A^-1 v for each column v of `values`, at its clique's coordinates.
  Matrix solve_within(const RowMatrix& cliques, const Matrix& values) const;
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
  // The same for the cells of a clique, whose places are first sorted into `order`.
  template <typename Visit>
  void for_each_cell(const int* clique, Rows& order, const Visit& visit) const;

  // Adds the sparse columns that depend on this one to those `reached`, which are in order.
  void reach_from(int column, Rows& reached) const;

  // Runs of sparse columns with the same rows below them are worked on as dense panels.
  bool joins_next(Index j) const;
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
