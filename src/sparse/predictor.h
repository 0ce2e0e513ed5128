// Prediction from the posterior of a sum of terms.
#pragma once

#include "term/term.h"

namespace woodbury {

// `posterior` must outlive the predictor.
std::unique_ptr<Predictor> terms_predictor(const Kernel& kernel, const Record& posterior,
                                           TargetRequest request);

}  // namespace woodbury
