// Prediction from a linear model. A target has `columns` with their origin, and the weight of the
// `constant`; for a covariance, `constants` may give each row its own. One without columns stands
// for the coefficients of the basis's coordinates.
#pragma once

#include <memory>

#include "solver/solver.h"

namespace woodbury {

std::unique_ptr<Predictor> primal_predictor(const Record& model, const Record& target);

// The model's method has the `training` rows' columns.
std::unique_ptr<Predictor> dual_predictor(const Record& model, const Record& target);

}  // namespace woodbury
