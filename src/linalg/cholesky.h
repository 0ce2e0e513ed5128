// Blocked, threaded Cholesky factors, and what is computed from them. L is lower triangular and
// whatever is stored above its diagonal is never used.
#pragma once

#include "support/types.h"

namespace woodbury {

// Overwrites the lower triangle with L. False if the matrix is not positive definite or finite.
bool cholesky(View matrix);

// Finishes a factorisation whose first `done` rows are already rows of L. False also if a pivot
// is lost in rounding, which leaves a factor that exists but means nothing. Zeroes the top
// triangle.
bool extend_cholesky(View matrix, Index done);

// values = values * L^-T, which solves L x = b for each row b.
void solve_rows(View values, const ConstView& lower);

// values = values * L^-1, which solves L' x = b for each row b.
void solve_rows_backward(View values, const ConstView& lower);

// values = L^-1 values
void solve_forward(const ConstView& lower, VectorView values);

// values = L^-T values
void solve_backward(const ConstView& lower, VectorView values);

// L^-T, with its zeros stored.
Matrix inverse_root(const ConstView& lower);

// (L L')^-1, both triangles.
Matrix inverse_from_cholesky(const ConstView& lower);

// log |L L'|
double log_determinant(const ConstView& lower);

// A matrix R with R R' = covariance and a column per unit of numerical rank, by pivoted Cholesky.
Matrix semidefinite_root(const ConstView& covariance);

}  // namespace woodbury
