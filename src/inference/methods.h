// The list of solvers for a kernel. `settings` are the fields of the method's value in R.
#pragma once

#include "inference/search.h"
#include "layered/layered.h"
#include "term/form.h"

namespace woodbury {

struct Plan {
  SmoothedMaximum found;
  // The method that was used, with what the search chose for it.
  Record settings;
  // For all the rows.
  std::shared_ptr<Solver> solver;
  // If it is set, it makes an evidence that has summed the rows, and need not read them again.
  std::function<Evidence()> summed = nullptr;
};

struct Method {
  const char* name;
  // It may go on from the `known` posterior, if that is present.
  std::unique_ptr<KernelSolver> (*solver)(const Kernel& kernel, SharedRows rows,
                                          const Record& settings, const Record& known);
  std::unique_ptr<Predictor> (*predictor)(const Kernel& kernel, const Record& posterior,
                                          TargetRequest request, const Record& settings);
  Plan (*search)(const Search& search, const Record& settings);
};

const Method& method_of(const Record& settings);
Index method_count();

// The search for any solver that is exact, and so has nothing of its own to choose.
Plan search_exact(const Search& search, const Record& settings);
Plan search_kronecker(const Search& search, const Record& settings);
Plan search_vecchia(const Search& search, const Record& settings, const Vector& start);
Plan search_inducing(const Search& whole, const Record& settings, const Vector& start);
// Inducing points, if they leave less variance than is `allowed` at the `start`.
std::optional<Plan> search_few_points(const Search& search, Record settings, const Vector& start,
                                      double allowed);
// A plan with inducing points, with more of them if that changes its answers.
Plan with_enough_points(const Search& search, Plan plan);
Plan search_layered(const Search& search, const Record& settings, const LayerKind& kind);
// A field has nodes only within these: a pass on so many rows takes two seconds, and in more inputs
// their factor fills in.
constexpr Index kMostRowsForNodes = 250000;
constexpr Index kMostFieldInputs = 3;
// The `variance` is what the `nearest` rows of the Vecchia settings leave under the whole kernel.
Plan search_field(const Search& search, const Record& vecchia, const Vector& start,
                  double variance);

// For effects on groups; or else on the `sums` in the settings, from the kernel's `values` and the
// `noise_sd` that a sample gave.
Plan search_terms(const Search& search, const Record& settings);

struct TermLimits {
  // The most that a pass may cost.
  double operations = kInfinity;
  bool has_exact_rival = false;
  // Whether the search's rows stand for data in pieces, and their share of those.
  bool is_sample = false;
  double share = 1;
};

// Unless no forms within the limits are fine enough. Periods that are `varying` in the settings may
// change later, though the kernel holds them.
std::optional<Plan> search_refined_terms(const Search& search, const Record& settings,
                                         const TermLimits& limits);
// The settings that follow from some forms.
Record describe_terms(const Kernel& kernel, const Forms& forms);

// Tries the approximations in the order of their cost, and takes the first that passes its test.
Plan search_automatic(const Search& search, const Record& settings);

}  // namespace woodbury
