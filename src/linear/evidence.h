// The evidence of a linear model as a function of t = (prior SD / noise SD)^2.
#pragma once

#include "linalg/tridiagonal.h"

namespace woodbury {

// For K and z reduced by tridiagonalise(): log |I + t K| and z' (I + t K)^-1 z, for each t.
struct EvidenceParts {
  Vector log_determinant;
  Vector quadratic;
};

EvidenceParts evidence_parts(const Tridiagonal& reduced, const ConstVectorView& ratios);

}  // namespace woodbury
