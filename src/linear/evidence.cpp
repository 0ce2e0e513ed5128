#include "linear/evidence.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace woodbury {

EvidenceParts evidence_parts(const Tridiagonal& reduced, const ConstVectorView& ratios) {
  const Index size = reduced.diagonal.size();
  require(reduced.rotated.size() == size && reduced.below.size() == std::max<Index>(size - 1, 0),
          "the parts of a tridiagonal matrix must agree in size");
  // Rounding can leave a null direction of K slightly negative.
  const double nudge = kRounding * reduced.diagonal.sum();
  // A logarithm costs more than the rest of a step, so pivots are multiplied up.
  constexpr double kSafeProduct = 1e300;
  EvidenceParts parts{Vector::Zero(ratios.size()), Vector::Zero(ratios.size())};
  for (Index k = 0; k < ratios.size(); ++k) {
    double inverse = 1;
    double solved = 0;
    double pivots = 1;
    for (Index i = 0; i < size; ++i) {
      const double below = i > 0 ? ratios[k] * reduced.below[i - 1] : 0;
      solved = reduced.rotated[i] - below * inverse * solved;
      const double pivot =
          1 + std::max(ratios[k] * (reduced.diagonal[i] + nudge) - below * inverse * below, 0.0);
      inverse = 1 / pivot;
      if (pivots > kSafeProduct * inverse)
        parts.log_determinant[k] += std::log(std::exchange(pivots, 1));
      pivots *= pivot;
      parts.quadratic[k] += solved * solved * inverse;
    }
    parts.log_determinant[k] += std::log(pivots);
  }
  return parts;
}

}  // namespace woodbury
