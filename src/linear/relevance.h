// One prior variance for each block of columns, by coordinate ascent on the evidence
// (Tipping and Faul 2003).
#pragma once

#include "support/types.h"

namespace woodbury {

// The data may be rotated and shortened, as by QR: `leftover` is the sum of squares that the
// missing rows held, and `freedom` counts them too.
struct RelevanceProblem {
  ConstView columns;
  // Columns with the same owner are a block.
  std::vector<Index> owners;
  Vector response;
  double leftover;
  double freedom;
  double noise_variance;
  bool learn_noise;
  // A column stays only while its squared z-score exceeds this; 1 maximises the evidence.
  double threshold;
};

struct Relevance {
  Vector variances;
  double noise_variance;
  bool converged;
};

Relevance learn_relevance(const RelevanceProblem& problem);

}  // namespace woodbury
