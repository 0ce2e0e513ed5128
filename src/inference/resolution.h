// Two tests of whether a term's splines are fine enough. One asks what they lose under the kernel
// as it has been learnt. But a coarse basis takes finer detail for noise, so the other asks whether
// the residuals of neighbours agree.
#pragma once

#include "sparse/sums.h"
#include "term/basis.h"

namespace woodbury {

// Interpolation loses a part of the prior, about as wide as a cell. That is harmless while the rows
// in a cell could tell little of it.
class InterpolationLoss {
 public:
  // For `sums` whose noise variances are `scale` times as large, under the kernel's `parameters`.
  InterpolationLoss(const TermLayout& layout, Index term, const TermSums& sums, double scale,
                    const Vector& parameters);

  // For each axis with so many `cells`, its loss as a share of what all of them are allowed.
  Vector shares(const Vector& cells) const;

 private:
  double relative_loss(Index axis, double step) const;

  const BasisTerm& term_;
  Kernel kernel_;
  // The sums, over the cells, of the prior variance over that of the cell's mean; and of its
  // square.
  double ratios_ = 0, squares_ = 0;
};

inline Vector cells_of_axes(const std::vector<Axis>& axes) {
  Vector cells(length(axes));
  for (Index k = 0; k < cells.size(); ++k) cells[k] = static_cast<double>(axes[k].cells());
  return cells;
}

// How many standard errors the agreement of neighbours' `weighted` residuals is above none, at the
// scale below the term's cells where that is most.
// Unless `along` is null, only for detail that is fine along that axis, and broad along the others.
double missed_detail(const TermLayout& layout, Index term, const ConstVectorView& weighted,
                     const Axis* along);

}  // namespace woodbury
