// All that the evidence and the posterior of a sum of terms need of its rows.
#pragma once

#include "sparse/layout.h"

namespace woodbury {

struct TermSums {
  // Of the weights, the flat columns and the response less its baseline.
  TermMatrix products;
  double count = 0;
  double log_precisions = 0;

  // Whether `dense` and `precisions` have every row that was summed.
  bool has_rows = false;
  // The flat columns and the response.
  Matrix dense{};
  Vector precisions{};
  // What repeated rows add to the response's squares.
  double scatter = 0;

  TermSums& operator+=(const TermSums& other);
  // For noise variances that are so many times as large, and without the rows.
  TermSums scaled(double factor) const;

  // Without levels, sums are stored, and add up over pieces of data.
  Record record(const Forms& forms) const;
  // Onto the stored `forms`, or ones that were grown from them.
  static TermSums read(const Kernel& kernel, const Record& stored, const Forms& forms);
};

// Of rows whose noise variances are `scale` over the `precisions`, once the design's leftover has
// joined them.
Vector with_leftover(const TermLayout& layout, Vector precisions, double scale);

// The `response` has lost its baseline.
TermSums sum_rows(const TermLayout& layout, const Matrix& response, Vector precisions);

// Of a site for each outcome, as if their scale were 1. `pools` are empty, or give the outcomes'
// places among the layout's rows.
TermSums sum_sites(const TermLayout& layout, Sites sites, const Rows& pools);

// Of two records of sums, on forms that cover both.
Record add_term_sums(const Kernel& kernel, const Record& first, const Record& second);

}  // namespace woodbury
