// What a pass of the sparse latent solver costs apart from its sparse factor.
#pragma once

#include "sparse/grouping.h"

namespace woodbury {

// In a dense product's operations, and in doubles.
struct TermCost {
  double operations = 0;
  // For each row, where the pass has to read them.
  double row_operations = 0;
  double cells = 0;
};

TermCost term_cost(const Terms& terms, const Grouping& grouping);

// The same before the rows are grouped, from each term's count of `levels`. Levels are taken to
// meet as few others as they can, and the operations include a guess at the factor's.
TermCost guess_cost(const Terms& terms, const std::vector<double>& levels);

}  // namespace woodbury
