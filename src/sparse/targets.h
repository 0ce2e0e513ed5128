// New points as a fitted sum of terms sees them: each term's view of them, side by side.
#pragma once

#include "sparse/layout.h"

namespace woodbury {

struct FittedTerms {
  // The `posterior` must outlive this.
  FittedTerms(const Kernel& kernel, const Record& posterior);

  Index size() const { return firsts.back(); }

  Terms terms;
  const std::vector<Record::Field>& stored;
  // For each term.
  std::vector<Index> levels, firsts;
  Index grouped_size = 0;
};

class TermTargets {
 public:
  // The sum of the products that are `included`, at some `inputs`, or its derivative.
  TermTargets(const FittedTerms& fitted, const Matrix& inputs, const Vector& included,
              const Matrix& directions);

  // The weights that were fitted, and then those of new levels.
  Index size() const { return size_; }
  bool has_leftover() const { return has_leftover_; }

  // For a run of the points, a row each: the views' values, and then those for the coordinates.
  Matrix values(Index top, Index count) const;
  void whiten(Matrix& values) const;
  // The same for values that have been gathered on the fitted weights.
  void whiten_sums(Vector& sums) const;

  // For the run that the `values` are of. There is a vector in each row, and it may stop short of
  // the new levels.
  Matrix combine(Index top, const Matrix& values, const ConstView& vectors) const;
  void gather(Index top, const Matrix& values, const ConstView& weights, View vectors) const;
  // From whitened values, with the leftover and the new levels, but for the flat columns' part.
  Vector variances(Index top, const Matrix& values, const BorderedFactor& factor) const;

  void for_each_leftover(const TermView::LeftoverVisitor& visit) const;

 private:
  struct Part {
    std::unique_ptr<TermView> view;
    // Its term, that term's first weight and those of a level, and its columns among the values.
    Index term, first, size, column, width;
    // With levels, the first weight of each that a point has, or -1.
    RowMatrix firsts;
  };

  // Calls visit(point in the run, column of the values, weight) for a part with levels.
  template <typename Visit>
  static void for_each_entry(const Part& part, Index top, Index count, const Visit& visit);

  const FittedTerms& fitted_;
  std::vector<Part> parts_;
  Index width_ = 0, size_;
  bool has_leftover_ = false;
};

}  // namespace woodbury
