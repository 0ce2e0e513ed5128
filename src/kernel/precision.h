// A covariance between levels that is given by its sparse inverse, as for a pedigree or a map. The
// levels of each of its pieces may be made to sum to zero.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "linalg/bordered.h"

namespace woodbury {

class SparsePrecision {
 public:
  // From its `diagonal`, the `values` at the `ties` below that, and each level's `piece` or 0.
  explicit SparsePrecision(const Record& from);

  Index size() const { return diagonal_.size(); }
  const Vector& diagonal() const { return diagonal_; }
  const Ties& ties() const { return ties_; }
  const Vector& values() const { return values_; }
  // From 0, or -1 for a level that is in no sum.
  const Rows& pieces() const { return pieces_; }
  // These two are given as describe() found them, since a fit needs no other factor.
  double log_determinant() const { return log_determinant_; }
  const Vector& variances() const { return variances_; }

  // Its `log_determinant` and the levels' `variances`, or nothing unless it is positive definite.
  Record describe() const;
  // The covariances of some levels with others, which count from 1.
  Matrix covariances(const ConstVectorView& rows, const ConstVectorView& columns) const;

 private:
  std::optional<BorderedFactor> factorised() const;
  Matrix row_of_inverse(Index level) const;

  Vector diagonal_, values_, variances_;
  Ties ties_;
  Rows pieces_;
  double log_determinant_;
  // For solvers that read single cells: the factor, and the rows of the inverse that are kept.
  struct KeptRow {
    std::once_flag is_solved;
    Matrix cells;
  };
  mutable std::once_flag is_prepared_;
  mutable std::optional<BorderedFactor> factor_;
  mutable std::vector<KeptRow> kept_;
  mutable std::atomic<Index> kept_cells_ = 0;
};

}  // namespace woodbury
