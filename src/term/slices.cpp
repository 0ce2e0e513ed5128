#include "term/slices.h"

#include "kernel/groups.h"

namespace woodbury {

double Slices::distance(const ConstView& left, Index i, const ConstView& right, Index j) const {
  const Index groups = left.cols() - (lengthscale > 0 ? 1 : 0);
  if (left.row(i).head(groups) != right.row(j).head(groups)) return kInfinity;
  return lengthscale > 0 ? std::abs(left(i, groups) - right(j, groups)) / lengthscale : 0;
}

SlicePrior::SlicePrior(const Slices& slices)
    : gaps_(slices.count()), steps_(2, slices.count()), changes_(2, slices.count()) {
  for (Index k = 0; k < slices.count(); ++k) {
    const double gap = slices.gap(k), kept = std::exp(-gap);
    const double own = 1 / std::sqrt(-std::expm1(-2 * gap));
    gaps_[k] = kept > 0 ? gap : 0;
    steps_.col(k) << own, -kept * own;
    changes_.col(k) << kept, -1;
    changes_.col(k) *= gaps_[k] * kept * own * square(own);
  }
}

Matrix SlicePrior::contrasts_of(const ConstView& by_slice, const Matrix& weights) {
  Matrix result = by_slice * weights.row(0).asDiagonal();
  for (Index k = 1; k < result.cols(); ++k) result.col(k) += weights(1, k) * by_slice.col(k - 1);
  return result;
}

void SlicePrior::undo_contrasts(View by_slice) const {
  for (Index k = 1; k < by_slice.cols(); ++k)
    by_slice.col(k) = (by_slice.col(k) - steps_(1, k) * by_slice.col(k - 1)) / steps_(0, k);
}

// The derivative is distance times correlation, which is summed from each end in turn.
Matrix SlicePrior::moved(const ConstView& by_slice) const {
  const Index count = by_slice.cols();
  Matrix pulls = contrasts_of(by_slice, steps_), result = Matrix::Zero(pulls.rows(), count);
  for (Index k = 0; k < count; ++k) {
    pulls.col(k) *= steps_(0, k);
    if (k + 1 < count) pulls.col(k) += steps_(1, k + 1) * pulls.col(k + 1);
  }
  for (const bool is_forward : {true, false}) {
    Vector sums = Vector::Zero(pulls.rows()), moments = sums;
    for (Index step = 1; step < count; ++step) {
      const Index later = is_forward ? step : count - step;
      const double kept = -steps_(1, later) / steps_(0, later);
      sums = kept * (sums + pulls.col(is_forward ? later - 1 : later));
      moments = kept * moments + gaps_[later] * sums;
      result.col(is_forward ? later : later - 1) += moments;
    }
  }
  return result;
}

SliceRegression::SliceRegression(Slices slices, Matrix targets)
    : known(std::move(slices)),
      keys(std::move(targets)),
      sources(RowMatrix::Constant(2, keys.rows(), -1)),
      weights(Matrix::Zero(2, keys.rows())),
      left(keys.rows()) {
  const InputColumns columns = all_columns(keys);
  for (Index row = 0; row < keys.rows(); ++row) {
    const Index next = first_not_before(known.keys, keys, row, columns);
    const auto kept_by = [&](Index slice) {
      const bool exists = slice >= 0 && slice < known.count();
      return exists ? std::exp(-known.distance(known.keys, slice, keys, row)) : 0;
    };
    const double kept[] = {kept_by(next), kept_by(next - 1)};
    for (Index side = 0, used = 0; side < 2; ++side) {
      const double weight = kept[side] * (1 - square(kept[1 - side])) /
                            std::max(1 - square(kept[0] * kept[1]), kTinyVariance);
      if (weight == 0) continue;
      sources(used, row) = static_cast<int>(next - side);
      weights(used++, row) = weight;
    }
    left[row] = std::max(left_between(row, row), 0.0);
  }
  if (!left.isZero(0)) return;
  sources = RowMatrix(sources.topRows(1));
  weights = Matrix(weights.topRows(1));
}

double SliceRegression::left_between(Index first, Index second) const {
  double own = std::exp(-known.distance(keys, first, keys, second));
  for (Index k = 0; k < sources.rows() && sources(k, first) >= 0; ++k)
    own -=
        weights(k, first) * std::exp(-known.distance(known.keys, sources(k, first), keys, second));
  return own;
}

}  // namespace woodbury
