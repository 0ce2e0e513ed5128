// The levels that rows have in the terms with levels, and which of those meet.
#pragma once

#include "term/term.h"

namespace woodbury {

// It does not depend on the terms' axes. Rows that agree in every term's key columns are a
// combination, and stand for each other.
struct Grouping {
  // Of two terms, with `first` >= `second`. A term's own begins with each level beside itself.
  struct Crossing {
    Index first, second;
    // A column for each pair of levels that meet.
    RowMatrix pairs;
    // The pairs in each combination, and in each of the term's ties: for each of the second's
    // places in turn, the first's, from that place on if they are one term. Padding has pair 0.
    RowMatrix of_combinations, of_ties;
  };

  Grouping(const Terms& terms, const ConstView& inputs);

  const Crossing& own_crossing(Index term) const { return crossings[own_crossings[term]]; }

  // Each row's, and the first row of each.
  Rows combinations, firsts;
  // For each term, by combination.
  std::vector<TermLevels> levels;
  std::vector<Crossing> crossings;
  std::vector<Index> own_crossings;
};

}  // namespace woodbury
