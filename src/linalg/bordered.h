// The Cholesky factor of a matrix whose first coordinates are sparse among themselves, and whose
// last ones, the corner, are tied to all. The order that keeps the factor sparse is hidden in it.
#pragma once

#include "linalg/sparse.h"

namespace woodbury {

// For coordinates that each have the number of their piece, or -1.
inline Index count_pieces(const Rows& pieces) {
  return pieces.empty() ? 0 : 1 + *std::max_element(pieces.begin(), pieces.end());
}

class BorderedFactor {
 public:
  BorderedFactor(const Ties& ties, Index sparse_size, double most_cells);
  explicit BorderedFactor(const Record& stored);
  Record record() const;

  const SparseFactor& sparse() const { return sparse_; }
  Index size() const { return sparse_.size() + lower_.rows(); }
  // Of a pair of sparse coordinates, among the cells of sparse() and of its selected inverse.
  Index place(Index first, Index second) const {
    return sparse_.place(places_[first], places_[second]);
  }

  // The `border` has a row for each of the corner's coordinates. If the sparse ones have `pieces`,
  // all that follows is for the normal whose precision this is, given that each piece sums to zero
  // (Rue and Held 2005).
  bool factorise(Vector cells, const ConstView& border, Matrix corner, const Rows& pieces = {});
  double log_determinant() const;

  // Each row x of `vectors` becomes L^-1 x, or L^-T x.
  void solve_forward(View vectors) const;
  void solve_backward(View vectors) const;
  // v' A^-1 v for vectors with a column of `values` at sparse `coordinates`, where those that are
  // -1 or beyond the sparse size are skipped, and a row of `corner`. The first call prepares for so
  // many.
  void expect_forms(Index count);
  Vector quadratic_forms(RowMatrix coordinates, const Matrix& values, Matrix corner) const;

  // The inverse is that of the sparse part, plus C' C with C = [-spread, root'], less S' S for the
  // `sums()` S.
  struct CornerInverse {
    Matrix root, spread;
  };
  CornerInverse corner_inverse() const;
  const Matrix& sums() const { return sums_; }

 private:
  BorderedFactor(const Ties& ties, const SparseOrder& order, double most_cells);
  Matrix in_factor_order(const ConstView& vectors) const;
  void from_factor_order(const ConstView& ordered, View vectors) const;
  bool constrain(const Rows& pieces);
  void without_sums(View whitened) const;

  Rows places_;
  SparseFactor sparse_;
  // The border times the sparse part's inverse, and the factor of what that leaves of the corner.
  Matrix slopes_, lower_;
  Vector inverse_;
  // A row for each piece: orthonormal whitened directions that the sums fix, and those solved.
  Matrix fixed_, sums_;
  double of_sums_ = 0;
};

}  // namespace woodbury
