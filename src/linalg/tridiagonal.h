// Symmetric matrices in tridiagonal form, by steps that can be interrupted.
#pragma once

#include "linalg/spectrum.h"

namespace woodbury {

// Q' symmetric Q, which is tridiagonal, and Q' vector. Shifted solves then cost O(size) each.
struct Tridiagonal {
  Vector diagonal;
  Vector below;
  Vector rotated;
};

Tridiagonal tridiagonalise(Matrix symmetric, Vector vector);

// The `count` largest eigenpairs, by the implicit QR algorithm (Golub and Van Loan 2013, 8.3).
Spectrum spectrum_by_rotations(Matrix symmetric, Index count);

}  // namespace woodbury
