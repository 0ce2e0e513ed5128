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

// The `count` largest eigenpairs.
Spectrum dense_spectrum(const ConstView& symmetric, Index count);
inline Spectrum full_spectrum(const ConstView& symmetric) {
  return dense_spectrum(symmetric, symmetric.rows());
}

// The `count` largest eigenpairs of a positive semidefinite operator, by block Lanczos.
// apply(block) multiplies the operator by a matrix of `size` rows. Wider blocks need fewer products
// but more columns in all, so `width` is the number that cost the operator little more than one.
// It stops when each residual is within the `tolerance` of its value.
using Operator = std::function<Matrix(const ConstView&)>;
Spectrum leading_spectrum(const Operator& apply, Index size, Index count, Index width,
                          double tolerance = 1e-10);

}  // namespace woodbury
