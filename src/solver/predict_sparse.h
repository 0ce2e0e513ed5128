// Prediction from the effects of groups. A level that was not seen has effects from the prior.
#pragma once

#include <memory>

#include "solver/solver.h"
#include "solver/target.h"

namespace woodbury {

// `posterior` must outlive the predictor.
std::unique_ptr<Predictor> sparse_predictor(const Kernel& kernel, const Record& posterior,
                                            TargetRequest request, const Record& settings);

}  // namespace woodbury
