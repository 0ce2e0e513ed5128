// Which of a process's hyperparameters the rows leave so uncertain that answers would show it.
#pragma once

#include "inference/search.h"

namespace woodbury {

struct Uncertain {
  // The part of the mixture that goes to their posterior. The rest stays at the maximum.
  double share = 0;
  // Places among the kernel's free parameters, or none for all of those and the likelihood's too.
  Rows slots{};

  bool is_partial() const { return !slots.empty(); }
};

// There are so many `parameters` in effect. The sites are `loose` if they would move.
Uncertain find_uncertain(const Search& search, const Plan& plan, Index parameters, bool loose);

// Whether the sites of some `rows`, with these `cavities`, would change under other
// hyperparameters.
bool sites_would_move(const Likelihood& likelihood, const Outcomes& outcomes,
                      const Moments& cavities, const Rows& rows);

}  // namespace woodbury
