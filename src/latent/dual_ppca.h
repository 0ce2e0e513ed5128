// Placing a row under dual PPCA, where its predictive density is highest.
#pragma once

#include "latent/ppca.h"

namespace woodbury {

// A row at x is N(loadings * x, noise_variance * (1 + sum(x^2 / precisions)) I).
struct DualModel {
  Matrix loadings;
  Vector precisions;
  double noise_variance;
  // How many more cells each row stands for, when it has been rotated into a few.
  double folded_cells = 0;
};

// `data` are centred, with NaN for a missing cell. The covariances are inverse Fisher information.
Placement dual_place(const DualModel& model, const ConstView& data);

}  // namespace woodbury
