// New points as a fitted sum of terms sees them. A term's target is what its values at the nodes
// predict, plus a leftover that the rows say nothing about. So it holds beyond the nodes too.
#pragma once

#include "solver/term_layout.h"

namespace woodbury {

struct FittedTerms {
  // The `posterior` must outlive this.
  FittedTerms(const Kernel& kernel, const Record& posterior);

  std::vector<Term> terms;
  // For each term. One without groups has no levels.
  std::vector<ConstMap> lowers, levels;
  std::vector<Matrix> nodes;
  std::vector<Index> firsts;
  Index grouped_size = 0;

  Index size() const { return firsts.back(); }
};

class TermTargets {
 public:
  // The sum of the products that are `included`, at some `inputs`, or its derivative.
  TermTargets(const FittedTerms& fitted, const Matrix& inputs, const Vector& included,
              const Matrix& directions);

  // The weights that were fitted, and then those of new levels.
  Index size() const { return size_; }
  bool has_leftover() const;

  // For a run of the points, a row each: their covariances with the nodes of their levels.
  Matrix values(Index top, Index count) const;
  // Makes those the points' values for the whitened weights.
  void whiten(Matrix& values) const;

  // For the run that the `values` are of. There is a vector in each row, and it may stop short of
  // the new levels.
  Matrix combine(Index top, const Matrix& values, const ConstView& vectors) const;
  void gather(Index top, const Matrix& values, const ConstView& weights, View vectors) const;
  // From whitened values, with the leftover and the new levels, but for the flat columns' part.
  Vector variances(Index top, const Matrix& values, const BorderedFactor& factor) const;

  // Calls visit(rows, leftover) for the points of each level of each term that has a leftover.
  void for_each_leftover(const std::function<void(const Rows&, const Predictor&)>& visit) const;

 private:
  struct Part {
    Part(const FittedTerms& fitted, Index term, TargetRequest request);

    Index term, size;
    Features nodes;
    TargetRequest request;
    Target target;
    // Its first column among the values.
    Index column = 0;
    // With groups, the first weight of each point's level.
    Rows firsts;
  };

  const FittedTerms& fitted_;
  // A part's target refers to its members, so it must stay where it is.
  std::vector<std::unique_ptr<Part>> parts_;
  Index width_ = 0, size_;
};

}  // namespace woodbury
