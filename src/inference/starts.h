// Where the search for a kernel's parameters starts.
#pragma once

#include "inference/periods.h"
#include "inference/space.h"

namespace woodbury {

// The first is the one that suits most data. `count` is the rows that they will be tried on.
std::vector<Recipe> start_recipes(const Space& space, double count);

// Each recipe with the likeliest periods, and then the other candidates for the periods.
std::vector<Vector> all_starts(const Space& space, const Sample& sample, Index count);

// A start whose shortest length scale is a few times the spacing of `count` rows.
Recipe fine_recipe(const Space& space, Index count);

}  // namespace woodbury
