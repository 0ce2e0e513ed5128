// The levels that rows have in the terms with groups, and which of those meet.
#pragma once

#include "term/term.h"

namespace woodbury {

// The columns of `inputs` that give a term's levels.
Matrix level_keys(const Term& term, const ConstView& inputs);

// Each row's place among the sorted `levels`. New ones follow those, in order of appearance.
Rows find_levels(const ConstView& levels, const Matrix& keys);

// It does not depend on the terms' axes. Rows with the same levels in every term are a combination.
struct Grouping {
  struct GroupedTerm {
    Index term;
    // In order, a row each.
    Matrix levels;
    Rows of_combinations;
    // The crossing with itself, whose pairs are its levels.
    Index own_crossing;
  };
  // Of two factors, with `first` >= `second`.
  struct Crossing {
    Index first, second;
    // A column for each pair of levels that some row has.
    RowMatrix pairs;
    Rows of_combinations;
  };

  Grouping(const std::vector<Term>& terms, const ConstView& inputs);

  Index combination_count() const {
    return factors.empty() ? 0 : length(factors[0].of_combinations);
  }

  Rows combinations;
  std::vector<GroupedTerm> factors;
  std::vector<Crossing> crossings;
};

}  // namespace woodbury
