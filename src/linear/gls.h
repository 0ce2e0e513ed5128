// Generalised least squares, y ~ N(H b, C) with a flat prior on b: the algebra that the dual form
// of linear regression shares with Gaussian processes.
#pragma once

#include "support/types.h"

namespace woodbury {

// What prediction needs beside L. With A = cross-covariances * L^-T and h the new rows of H:
//   mean = cross-covariances * weights + h * coefficients
//   variance = prior variance - |A|^2 + |[A, h] * spread|^2
struct Posterior {
  Vector weights;
  Vector coefficients;
  Matrix spread;
  // The restricted log likelihood, and the y' Q y in it.
  double log_evidence = 0;
  double quadratic = 0;
};

// `lower` is the Cholesky factor of C.
Posterior solve_gls(const ConstView& lower, const ConstView& mean_columns,
                    const ConstVectorView& response);

// Turns `cross` into A in place, and returns [A, h] * spread.
Matrix whiten_cross(const ConstView& lower, const ConstView& spread, const View& cross,
                    const ConstView& mean_columns);

// The diagonal of Q. Leaving out row i gives the residual weights[i] / Q_ii and the variance 1 /
// Q_ii.
Vector leave_one_out_precisions(const ConstView& lower, const ConstView& spread);

}  // namespace woodbury
