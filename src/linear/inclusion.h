// The posterior of each block's prior SD, which may be zero, by a Markov chain with the
// coefficients integrated out. Its random numbers are a fixed sequence.
//
// A priori the share of blocks that matter is uniform. The log of such a block's SD is Student's
// t about a level that they share, at which the signal's share of the variance is uniform.
#pragma once

#include "support/range.h"

namespace woodbury {

// As in relevance.h. The noise's range starts at its best value.
struct InclusionProblem {
  ConstView columns;
  std::vector<Index> owners;
  Vector response;
  double leftover;
  double freedom;
  Given noise;
  Range noise_range;
};

struct Inclusions {
  // Those that were candidates.
  std::vector<Index> columns;
  // A draw in each column: the candidates' SDs, and then the noise's.
  Matrix sds;
};

// From the SDs in `start`. It makes no draws if enough would be too much work, unless they
// are `always` wanted.
Inclusions draw_inclusions(const InclusionProblem& problem, const Vector& start, bool always);

}  // namespace woodbury
