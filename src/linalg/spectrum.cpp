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

constexpr double kResidualTolerance = 1e-11;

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

Spectrum leading_spectrum(const std::function<Matrix(const ConstView&)>& apply, Index size,
                          Index count) {
  // A block as wide as `count` finds repeated eigenvalues too.
  const Index block = round_up(count, 4);
  Matrix basis(size, 0);
  Matrix images(size, 0);
  for (Index next_check = 3 * block;;) {
    const Index used = basis.cols();
    const Index added = std::min(block, size - used);
    basis.conservativeResize(size, used + added);
    images.conservativeResize(size, used + added);
    if (used == 0) {
      basis.setZero();
    } else {
      basis.rightCols(added) = images.middleCols(used - block, added);
    }
    for (Index j = used; j < used + added; ++j) orthonormalise(basis, j);
    images.rightCols(added) = apply(basis.rightCols(added));
    if (basis.cols() < std::min(next_check, size)) continue;
    next_check = basis.cols() * 4 / 3;
    const Spectrum small = dense_spectrum(product(transposed(basis), plain(images)), count);
    const Matrix& rotation = small.vectors;
    Spectrum found{small.values, product(plain(basis), plain(rotation))};
    const Matrix residuals =
        product(plain(images), plain(rotation)) - found.vectors * found.values.asDiagonal();
    const Eigen::ArrayXd allowed =
        kResidualTolerance * found.values.array() + 1e-14 * found.values[0];
    if (basis.cols() == size || (residuals.colwise().norm().transpose().array() <= allowed).all()) {
      return found;
    }
  }
}

}  // namespace woodbury
