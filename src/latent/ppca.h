// Probabilistic PCA on rows with missing cells, which are NaN.
#pragma once

#include "support/types.h"

namespace woodbury {

struct PpcaModel {
  Vector mean;
  Matrix loadings;
  double noise_variance;
  // If the loadings are integrated over, a row for each column of the data: the covariance of its
  // loadings and its mean, packed a row of the lower triangle after another.
  Matrix uncertainty{};
};

// A row for each point; `covariances` holds each q by q matrix column after column.
struct Placement {
  Matrix positions;
  Matrix covariances;
};

// Each row's posterior position, given its observed cells.
Placement ppca_place(const PpcaModel& model, const ConstView& data, bool with_covariances = true);

struct PpcaStep {
  // Of the observed cells, under the model that the step started from.
  double log_likelihood;
  PpcaModel next;
};

// One step of parameter-expanded EM (Liu, Rubin and Wu 1998): the positions' mean and covariance
// are estimated too and folded back into the model, which removes EM's slowest directions.
PpcaStep ppca_step(const PpcaModel& model, const ConstView& data, bool learn_mean);

// One step of variational Bayes (Ilin and Raiko 2010). Each dimension's loadings have a normal
// prior, whose variance is learnt. The priors' precisions and the uncertainty are scaled by the
// `share`.
PpcaModel ppca_variational_step(const PpcaModel& model, const ConstView& data, bool learn_mean,
                                double share);

struct PpcaFit {
  PpcaModel model;
  double log_likelihood;
  bool converged;
  // The noise is at its least.
  bool on_bound;
};

// `size` is the root mean square of the data.
PpcaFit fit_ppca(const PpcaModel& start, const ConstView& data, bool learn_mean, double size);

// The result has no log likelihood.
PpcaFit integrate_ppca(const PpcaModel& start, const ConstView& data, bool learn_mean, double size,
                       double share);

}  // namespace woodbury
