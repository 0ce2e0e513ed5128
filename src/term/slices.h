// A term may have a *slice* of weights for each group and time. Groups are independent, and times
// follow a Matern kernel with nu = 1/2, so each slice is a regression on the one before it.
#pragma once

#include "kernel/kernel.h"

namespace woodbury {

inline bool is_markov_leaf(const Leaf& leaf) {
  return leaf.profile.matern_degree == 0 && leaf.inputs.size() == 1 && !leaf.inputs[0].is_level;
}

struct Slices {
  Index count() const { return keys.rows(); }
  // How many length scales apart two rows of keys are.
  double distance(const ConstView& left, Index i, const ConstView& right, Index j) const;
  // From the slice before.
  double gap(Index slice) const {
    return slice == 0 ? kInfinity : distance(keys, slice, keys, slice - 1);
  }

  // A row for each, in order: its groups, and then its time.
  Matrix keys;
  // 0 if they have no time.
  double lengthscale;
};

// Their prior. A matrix `by_slice` has a column for each.
class SlicePrior {
 public:
  explicit SlicePrior(const Slices& slices);

  // A column for each slice: its own weight in its contrast, and that of the slice before. The
  // second are their derivatives by the log of the length scale.
  const Matrix& steps() const { return steps_; }
  const Matrix& changes() const { return changes_; }
  // Of the precision, and half of its derivative.
  double log_determinant() const { return 2 * steps_.row(0).array().log().sum(); }
  double determinant_slope() const { return changes_.row(0).cwiseQuotient(steps_.row(0)).sum(); }

  // Each slice's contrast under such `weights`.
  static Matrix contrasts_of(const ConstView& by_slice, const Matrix& weights);
  void undo_contrasts(View by_slice) const;
  // Times the precision, and then the derivative of the correlations.
  Matrix moved(const ConstView& by_slice) const;

 private:
  Vector gaps_;
  Matrix steps_, changes_;
};

// Targets as regressions on the slices to either side. Each has a row of keys.
struct SliceRegression {
  SliceRegression(Slices slices, Matrix targets);

  // The correlation that the slices leave between two targets.
  double left_between(Index first, Index second) const;

  Slices known;
  Matrix keys;
  // A column for each target. They have one row if every target is at a slice.
  RowMatrix sources;
  Matrix weights;
  // The share of each target's variance that is left.
  Vector left;
};

}  // namespace woodbury
