#include "linalg/spectrum.h"

#include <Eigen/Eigenvalues>
#include <cmath>

#include "linalg/product.h"
#include "linalg/routines.h"
#include "linalg/tridiagonal.h"
#include "support/parallel.h"
#include "support/scramble.h"

namespace woodbury {
namespace {

// Eigenvalues this close may be one that is repeated.
constexpr double kSameValue = 1e-7;

// Makes column j of `basis` a unit vector orthogonal to those before it. If nothing of it is left
// the Krylov space has closed, and a pseudo-random direction opens it again.
void orthonormalise(Matrix& basis, Index j) {
  poll();
  const Routines& run = routines();
  const Index size = basis.rows();
  double* column = basis.col(j).data();
  for (Index attempt = 0; attempt < 8; ++attempt) {
    const double before = basis.col(j).norm();
    for (Index pass = 0; pass < 2; ++pass) {
      for (Index k = 0; k < j; ++k) {
        const double* earlier = basis.col(k).data();
        run.add_scaled(column, -run.dot(column, earlier, size), earlier, size);
      }
    }
    const double after = basis.col(j).norm();
    if (after > 1e-13 * before) {
      basis.col(j) /= after;
      return;
    }
    for (Index i = 0; i < size; ++i)
      column[i] = scrambled_uniform((j * 8 + attempt) * size + i) - 0.5;
  }
  require(false, "the matrix must be finite");
}

// The same for the columns from `first` on, with the earlier ones taken out by matrix products. A
// column that all but vanishes among its own block takes the careful way.
void orthonormalise_block(Matrix& basis, Index first) {
  constexpr double kLeastKept = 1e-3;
  const Routines& run = routines();
  auto block = basis.rightCols(basis.cols() - first);
  const Vector before = block.colwise().norm();
  for (Index pass = 0; pass < 2; ++pass) {
    const Matrix along = product(transposed(basis.leftCols(first)), plain(block));
    add_product(block, plain(basis.leftCols(first)), plain(along), -1);
  }
  for (Index j = 0; j < block.cols(); ++j) {
    double* column = block.col(j).data();
    for (Index k = 0; k < 2 * j; ++k) {
      const double* earlier = block.col(k % j).data();
      run.add_scaled(column, -run.dot(column, earlier, block.rows()), earlier, block.rows());
    }
    const double after = block.col(j).norm();
    if (after > kLeastKept * before[j]) {
      block.col(j) /= after;
    } else {
      orthonormalise(basis, first + j);
    }
  }
}

Spectrum lanczos(const Operator& apply, Index size, Index count, Index block, double tolerance) {
  Matrix basis(size, 0), images(size, 0), projected;
  double last_excess = kNaN;
  for (Index next_check = 3 * std::max(block, count);;) {
    const Index used = basis.cols();
    const Index added = std::min(block, size - used);
    basis.conservativeResize(size, used + added);
    images.conservativeResize(size, used + added);
    if (used == 0) {
      basis.setZero();
    } else {
      basis.rightCols(added) = images.middleCols(used - block, added);
    }
    orthonormalise_block(basis, used);
    images.rightCols(added) = apply(basis.rightCols(added));
    const Index total = basis.cols(), fresh = total - projected.rows();
    if (total < std::min(next_check, size)) continue;
    projected.conservativeResizeLike(Matrix::Zero(total, total));
    set_product(projected.bottomRows(fresh), transposed(images.rightCols(fresh)), plain(basis));
    const Spectrum small = dense_spectrum(projected, count);
    Spectrum found{small.values, product(plain(basis), plain(small.vectors))};
    const Matrix residuals =
        product(plain(images), plain(small.vectors)) - found.vectors * found.values.asDiagonal();
    const Eigen::ArrayXd allowed =
        tolerance * found.values.array() + 1e-14 * found.values[0] + kTinyVariance;
    const double excess =
        std::log((residuals.colwise().norm().transpose().array() / allowed).maxCoeff());
    if (total == size || excess <= 0) return found;
    // The residuals fall at least geometrically, which says when to look again.
    const double needed = excess < last_excess
                              ? excess / (last_excess - excess) * static_cast<double>(fresh)
                              : kInfinity;
    next_check = total + static_cast<Index>(std::min(needed, static_cast<double>(total) / 2));
    last_excess = excess;
  }
}

}  // namespace

Spectrum dense_spectrum(const ConstView& symmetric, Index count) {
  // Eigen's solver cannot be interrupted, and beyond this takes longer than the interval of polls.
  constexpr Index kLargestForEigen = 200;
  if (symmetric.rows() > kLargestForEigen) return spectrum_by_rotations(symmetric, count);
  const Eigen::SelfAdjointEigenSolver<Matrix> solver{Matrix(symmetric)};
  require(solver.info() == Eigen::Success, "the matrix must be finite");
  return {solver.eigenvalues().tail(count).reverse(),
          solver.eigenvectors().rightCols(count).rowwise().reverse()};
}

Spectrum leading_spectrum(const Operator& apply, Index size, Index count, Index width,
                          double tolerance) {
  const Index whole = round_up(count, 4), block = std::min(whole, width);
  Spectrum found = lanczos(apply, size, count, block, tolerance);
  // A block finds a repeated eigenvalue only as often as it has columns.
  for (Index k = 0; k + block < count; ++k) {
    if (found.values[k] - found.values[k + block - 1] <= kSameValue * found.values[k])
      return lanczos(apply, size, count, whole, tolerance);
  }
  return found;
}

}  // namespace woodbury
