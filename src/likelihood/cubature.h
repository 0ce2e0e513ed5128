// Integrals over the few functions of one row, which are jointly normal.
#pragma once

#include "support/record.h"

namespace woodbury {

// A row of `means` for each row, and of `covariances` with the lower triangle column by column.
// Without those, the functions are known.
struct RowNormals {
  explicit RowNormals(const Record& from);

  Index count() const { return means.rows(); }
  Index size() const { return means.cols(); }
  void covariance(Index row, Matrix& into) const;

  ConstMap means, covariances;
};

// Replaces a small covariance by its lower root. What is not positive counts as zero.
void take_root(Matrix& covariance);

// Standard normal scores that are spread evenly, a column for each point, with a mean of zero and
// the identity for a covariance.
Matrix even_scores(Index size, Index count);

// Nodes for a normal, as few as its width allows a function of logits and logarithms.
class Cubature {
 public:
  // An axis whose SD is at most `narrow` gets no nodes. There are about `most` at most.
  Cubature(Index size, double narrow, Index most);

  // Calls visit(scores, share), where the functions are their mean plus `root` times the scores.
  template <typename Visit>
  void over(const ConstView& root, const Visit& visit) {
    const Index count = lay_out(root);
    const Matrix& nodes = is_even_ ? even_ : nodes_;
    for (Index k = 0; k < count; ++k)
      visit(nodes.col(k), is_even_ ? 1 / static_cast<double>(count) : shares_[k]);
  }
  // In the last call.
  bool has_nodes(Index axis) const { return is_even_ || sds_[axis] > narrow_; }

 private:
  Index lay_out(const ConstView& root);

  double narrow_;
  Index most_;
  Vector sds_, shares_;
  Matrix nodes_, even_;
  bool is_even_ = false;
};

}  // namespace woodbury
