// A term as weights on a basis: for each level of its groups, its linear features times a tensor
// product of its axes. The weights interpolate the function's values at the axes' nodes, so their
// prior follows from the kernel's covariance there.
//
// It has a kernel of its own, without the groups, on inputs of its own: a column for each axis, and
// then one for each feature. A node has 1 for one feature and 0 for the others.
#pragma once

#include <mutex>

#include "term/term.h"

namespace woodbury {

class BasisTerm final : public Term {
 public:
  // The `features` are inputs of a linear leaf, or else one constant. Any `points` take the place
  // of the tensor product, and locate() then leaves the caller to add each row's point.
  BasisTerm(Kernel kernel, Index product, std::vector<Axis> axes, std::vector<Index> groups,
            std::vector<LeafInput> features, Matrix points = {});

  std::vector<Index> key_columns() const override { return groups_; }
  TermLevels find_levels(const Matrix& inputs) const override;
  void locate(const Matrix& inputs, Index top, int shift, Eigen::Ref<RowMatrix> places,
              View values) const override;
  std::unique_ptr<TermPrior> prior(const Vector& parameters,
                                   const TermLevels& levels) const override;
  Index count_levels(const Record& stored) const override;
  std::unique_ptr<TermView> view(const Record& stored, TargetRequest request) const override;

  const std::vector<Axis>& axes() const { return axes_; }
  Index feature_count() const { return length(features_); }
  // The axes that are not exact.
  Index spline_count() const;
  // Where each weight is in a term that was grown from this one.
  Rows places_in(const BasisTerm& larger) const;
  Matrix own_inputs(const ConstView& inputs) const;
  TargetRequest own_request(const TargetRequest& request) const;
  // The own inputs of the nodes for some weights.
  Matrix nodes(const Rows& weights) const;
  // From coarse to fine. A Cholesky factor in that order has no cell much larger than its column's
  // pivot, so solves with it keep their digits however smooth the kernel is.
  Rows node_order() const;

 private:
  // Each row's place among the sorted `keys`. New levels follow those, in order of appearance.
  RowMatrix levels_among(const ConstView& keys, const ConstView& inputs) const;

  std::vector<Axis> axes_;
  std::vector<Index> groups_;
  std::vector<LeafInput> features_;
  Matrix points_;
  // What its priors share, which a term that is only priced never needs. An exact axis has no
  // interpolator.
  mutable std::once_flag is_prepared_;
  mutable Rows order_;
  mutable Matrix ordered_nodes_;
  mutable std::vector<Matrix> interpolators_;
};

// Those of one product.
void add_basis_terms(const Kernel& kernel, Index product, const std::vector<Axis>& axes,
                     Terms& terms);

// The values at some rows of the inputs, for a kernel of one product that reads those `columns` and
// any linear features.
std::shared_ptr<const BasisTerm> basis_on_points(const Kernel& kernel, const InputColumns& columns,
                                                 const Matrix& points);

// Null for a term in another form.
inline const BasisTerm* as_basis(const Term& term) { return dynamic_cast<const BasisTerm*>(&term); }

}  // namespace woodbury
