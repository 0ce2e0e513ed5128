// The one place where a solver, and each term's form in it, is chosen.
#pragma once

#include "inference/model.h"
#include "inference/refinement.h"
#include "inference/search.h"

namespace woodbury {

// Searches for the hyperparameters by the model's method, or by what that leaves open. The rows are
// a sample of so many in all.
Plan make_plan(const Search& search, const Model& model, double total);

// The most that a pass may cost on bases alone, and once a term has nodes or is a panel.
struct TermLimits {
  double sparse() const { return std::max(on_bases, on_nodes); }

  double on_bases = kInfinity, on_nodes = kInfinity;
  bool has_exact_rival = false;
};

// What a pass on some forms is predicted to cost, with its share of making them.
using FormPrice = std::function<double(const Forms& forms)>;

// The refinement's next forms, with one of the `panels` or with nodes that are yet to be chosen
// wherever those are the better buy; or none, if all cost too much. `weights(k, form)` counts
// product k's in a form.
std::optional<Forms> choose_forms(const Kernel& kernel, const Forms& current, const Forms& panels,
                                  Refinement refinement, const FormPrice& price,
                                  const std::function<Index(Index, const Form&)>& weights,
                                  const TermLimits& limits);

}  // namespace woodbury
