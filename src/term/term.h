// A term as weights on a basis that does not depend on the hyperparameters: for each level of its
// groups, its linear features times a tensor product of its axes. The weights interpolate the
// function's values at the nodes, so their prior follows from the kernel's covariance there.
//
// A term has a kernel of its own, without the groups, on inputs of its own: a column for each axis,
// and then one for each feature. A node has 1 for one feature and 0 for the others.
#pragma once

#include "term/form.h"

namespace woodbury {

// One level's prior, at some hyperparameters.
struct TermPrior {
  Kernel kernel;
  Features nodes;
  // The Cholesky factor of the covariance at the nodes.
  Matrix lower;
  // The weights are root' v, where v are standard normal: the whitened weights.
  Matrix root;
};

class Term {
 public:
  // The `features` are inputs of a linear leaf, or else one constant.
  Term(Kernel kernel, Index product, Form axes, std::vector<Index> groups,
       std::vector<LeafInput> features);

  const Kernel& kernel() const { return kernel_; }
  // The place of its product in the whole kernel, and of its form.
  Index product() const { return product_; }
  const Form& axes() const { return axes_; }
  // The input columns whose combinations are its levels.
  const std::vector<Index>& groups() const { return groups_; }
  bool has_groups() const { return !groups_.empty(); }
  Index feature_count() const { return length(features_); }
  // The axes that are not exact.
  Index spline_count() const;
  // A level's weights, which may be far too many to use; and those that each row has.
  Index size() const { return size_; }
  Index width() const;

  // Sets a column of width() places and values for each row from `top`. Places start at `shift`,
  // and increase.
  void locate(const Matrix& inputs, Index top, int shift, Eigen::Ref<RowMatrix> places,
              View values) const;
  // Where each weight is in a term that was grown from this one.
  Rows places_in(const Term& larger) const;

  Matrix own_inputs(const ConstView& inputs) const;
  Matrix own_directions(const ConstView& directions) const;
  // The own inputs of the nodes for some weights.
  Matrix nodes(const Rows& weights) const;
  // From coarse to fine. A Cholesky factor in that order has no cell much larger than its column's
  // pivot, so solves with it keep their digits however smooth the kernel is.
  Rows node_order() const;

 private:
  Kernel kernel_;
  Index product_;
  Form axes_;
  std::vector<Index> groups_;
  std::vector<LeafInput> features_;
  Index size_ = 0;
};

// A form gives several terms where its linear leaf has factors, which act as groups.
std::vector<Term> make_terms(const Kernel& kernel, const Forms& forms);

// What a term's priors share.
class TermBasis {
 public:
  explicit TermBasis(const Term& term);

  // Its `lower` is empty if the covariance cannot be factorised.
  TermPrior prior(const Term& term, const Vector& parameters) const;

 private:
  Rows order_;
  Matrix nodes_;
  // For each axis, unless it is exact.
  std::vector<Matrix> interpolators_;
};

}  // namespace woodbury
