// Where a group has few rows that are far from normal, its effect's posterior is skewed, and
// Gaussian sites misjudge the evidence. Quadrature over each group's effect gives what they miss.
#pragma once

#include "inference/search.h"

namespace woodbury {

// Moves the plan's maximum to that of the corrected evidence, and gives it that one's curvature.
// Returns the slots of the groups' SDs, which then scale the coefficients too; or none, if the
// sites will do.
Rows correct_for_small_groups(const Search& search, Plan& plan);

}  // namespace woodbury
