// The search on each of the special solvers. The sparse latent one's is in search_terms.h.
#pragma once

#include "inference/search.h"

namespace woodbury {

// For any exact solver.
Plan search_exact(const Search& search, const MethodSettings& settings);

// For Vecchia's solver, or its layer under terms on top.
Plan search_vecchia(const Search& search, MethodSettings settings, const Vector& start);
// That plan, with more rows in each prediction if those of the `local` products need them.
Plan with_enough_neighbours(const Search& search, Plan plan, const Vector& local);

Plan search_inducing(const Search& whole, const MethodSettings& settings, const Vector& start);
// Inducing points, if they leave less variance than is `allowed` at the `start`.
std::optional<Plan> search_few_points(const Search& search, MethodSettings settings,
                                      const Vector& start, double allowed);
// A plan with inducing points, with more of them if that changes its answers.
Plan with_enough_points(const Search& search, Plan plan);

}  // namespace woodbury
