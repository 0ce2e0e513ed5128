// Finer forms for the terms that fail a test in resolution.h, and where to climb from on those.
#pragma once

#include "inference/resolution.h"
#include "inference/space.h"

namespace woodbury {

struct Refinement {
  bool is_needed;
  // The forms that are predicted to do, and a step towards those.
  Forms needed, next;
};

using LossAt = std::function<InterpolationLoss(Index term, const Vector& at)>;

// The terms that are `missing` detail take the longest step, whatever they lose.
Refinement refine_forms(const Space& space, const TermLayout& layout, const Vector& at,
                        const Rows& missing, const LossAt& loss_at);

// Below a cell's width, all length scales look alike, and no climb would leave them.
Vector above_steps(const Space& space, const TermLayout& layout, Vector at);

// A start with one term afresh, and as short as its cells can show.
Vector restarted(const Space& space, Vector at, const BasisTerm& term);

// The slots of all a product's free parameters, or of a term's that have a role.
std::vector<Index> slots_of(const Kernel& kernel, const Product& product);
std::vector<Index> slots_of(const Space& space, const Term& term, Role role);

// Whether more than the size of the term's kernel is learnt.
bool learns_shape(const Space& space, const Term& term);

}  // namespace woodbury
