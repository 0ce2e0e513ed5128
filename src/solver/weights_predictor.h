// Prediction from a linear model.
#pragma once

#include <memory>

#include <optional>

#include "linear/basis.h"
#include "predict/predictor.h"

namespace woodbury {

// The `columns` have their origin, and the `constant` its weight; for a covariance, `constants` may
// give each row its own. Without columns it stands for the coefficients of the basis's coordinates.
struct LinearTarget {
  std::optional<Columns> columns;
  double constant;
  Vector constants;
};

// Each column of `shifts` gives the mean once more, with the coefficients moved by it. The
// `posterior` must outlive a predictor.
struct LinearFit {
  const Record& posterior;
  Basis basis;
  Matrix shifts;
};

std::unique_ptr<Predictor> primal_predictor(const LinearFit& fit, const LinearTarget& target);
std::unique_ptr<Predictor> dual_predictor(const LinearFit& fit, const LinearTarget& target,
                                          const Columns& training);

}  // namespace woodbury
