// Eigenvalues of symmetric matrices.
#pragma once

#include <functional>

#include "support/types.h"

namespace woodbury {

// Eigenvalues in decreasing order, with a column of `vectors` each.
struct Spectrum {
  Vector values;
  Matrix vectors;
};

Spectrum full_spectrum(const ConstView& symmetric);

// The `count` largest eigenpairs of a positive semidefinite operator, by block Lanczos.
// apply(block) multiplies the operator by a matrix of `size` rows.
Spectrum leading_spectrum(const std::function<Matrix(const ConstView&)>& apply, Index size,
                          Index count);

// Q' symmetric Q, which is tridiagonal, and Q' vector. Shifted solves then cost O(size) each.
struct Tridiagonal {
  Vector diagonal;
  Vector below;
  Vector rotated;
};

Tridiagonal tridiagonalise(Matrix symmetric, Vector vector);

}  // namespace woodbury
