// All that a linear model needs to know of its rows, in a form that merges without loss.
#pragma once

#include "linear/columns.h"

namespace woodbury {

struct Summary {
  double weight = 0;
  Vector means;
  // L L' is the weighted sum of squares and products about the means.
  Matrix lower;
  double count = 0;
  double log_weights = 0;

  Record record() const;
  ColumnMoments moments() const;
  // The triangle about the means, or about zero for a model with no intercept.
  Matrix triangle(bool intercept) const;
  Summary restricted(const std::vector<Index>& kept) const;
};

Summary read_summary(const Record& summary);

// As accurate as QR: the Gram matrix is used only where it proves to be well conditioned.
// Origins and scales are ignored. Empty `weights` are all 1.
Summary summarise(Columns columns, const ConstVectorView& weights);

// Works on centred factors, so large offsets cost no accuracy (Chan, Golub and LeVeque 1983).
Summary merge(Summary first, const Summary& second);

}  // namespace woodbury
