// A term as the effects of levels that have a given sparse precision, perhaps times one number.
// With groups or times it has slices of those, and its precision is a Kronecker product. With a
// share that is independent between levels (Riebler et al. 2016), it is two such terms.
#pragma once

#include "kernel/groups.h"
#include "support/rows.h"
#include "term/slices.h"
#include "term/term.h"

namespace woodbury {

bool has_graph_form(const Kernel& kernel, const Product& product);

// Those of one product.
void add_graph_terms(const Kernel& kernel, Index product, Terms& terms);

// One of them, at the parameters of a kernel that has only that product. An effect is `sd` times
// its coordinate.
struct GraphPart {
  GraphPart(const Kernel& kernel, bool is_tied);

  // Each row's groups and then its time.
  Matrix keys_of(const ConstView& inputs) const { return take_columns(inputs, key_columns); }
  Index level_of(const ConstView& inputs, Index row) const;

  bool is_tied, has_share = false;
  std::shared_ptr<const SparsePrecision> precision;
  Index column = 0;
  InputColumns key_columns;
  LeafInput feature{0, false, 0, 1, kNoParameter, kNoParameter, -1};
  double sd = 1;
  // Of its logarithm.
  Vector slopes;
  // 0 if it has no time.
  double lengthscale = 0;
  Index time_slot = kNoParameter;
};

// For a part that was fitted with slices at those `keys`.
std::unique_ptr<TermView> graph_view(GraphPart part, const ConstView& keys,
                                     const TargetRequest& request);

}  // namespace woodbury
