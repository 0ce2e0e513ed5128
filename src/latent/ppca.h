// Probabilistic PCA on rows with missing cells, which are NaN.
#pragma once

#include "support/types.h"

namespace woodbury {

struct PpcaModel {
  Vector mean;
  Matrix loadings;
  double noise_variance;
};

// A row for each point; `covariances` holds each q by q matrix column after column.
struct Placement {
  Matrix positions;
  Matrix covariances;
};

// Each row's posterior position, given its observed cells.
Placement ppca_place(const PpcaModel& model, const ConstView& data);

struct PpcaStep {
  // Of the observed cells, under the model that the step started from.
  double log_likelihood;
  PpcaModel next;
};

// One step of parameter-expanded EM (Liu, Rubin and Wu 1998): the positions' mean and covariance
// are estimated too and folded back into the model, which removes EM's slowest directions.
PpcaStep ppca_step(const PpcaModel& model, const ConstView& data, bool learn_mean);

}  // namespace woodbury
