// Generalised least squares, with each column of Y ~ N(H b, L L') and a flat prior on b: the
// algebra that the dual form of linear regression shares with Gaussian processes. Below, Q is the
// precision of a column once b is integrated out.
#pragma once

#include "linear/root.h"

namespace woodbury {

// With A = cross-covariances * L^-T and h the new rows of H, a prediction has
//   mean = cross-covariances * weights + h * coefficients
//   variance = prior variance - |A|^2 + |[A, h] * restoring|^2
struct Gls {
  Matrix coefficients;
  // L^-1 (Y - H b)
  Matrix whitened;
  // Restores the variance that is due to not knowing b.
  Matrix restoring;
  // log |C| + log |H' C^-1 H|
  double log_determinant = 0;

  // The restricted log likelihood, if the covariance is really `scale` times L L'.
  double log_evidence(double scale = 1) const;
  // Q Y
  Matrix weights(const Root& lower) const;
  // E, for Q = U U' - E E' with U = L^-T.
  Matrix flat_part(const Matrix& inverse_root) const;
};

Gls solve_gls(const Root& lower, const ConstView& flat_columns, const ConstView& response);

// Turns `cross` into A in place, and returns [A, h] * restoring.
Matrix whiten_cross(const Root& lower, const ConstView& restoring, const View& cross,
                    const ConstView& flat_columns);

}  // namespace woodbury
