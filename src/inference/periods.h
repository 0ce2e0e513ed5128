// Finding cycles in a response, at any spacing of its times.
#pragma once

#include "support/range.h"

namespace woodbury {

// Short periods are found in the first so many rows.
constexpr Index kPeriodogramRows = 4096;

struct Cycle {
  double period;
  // The log odds that it is there, after allowing for the search and for the noise at its
  // frequency.
  double strength;
};

// Cycles are taken out one after another, so that a strong one hides no weak one.
class CycleFinder {
 public:
  // Empty `weights` are all 1. What the columns of other `numbers` and of `levels` explain is left
  // out, and so is a slow trend.
  CycleFinder(const ConstVectorView& times, const ConstVectorView& response,
              const ConstVectorView& weights, const ConstView& numbers, const ConstView& levels);

  // The strongest first, and then its rivals: other peaks, and a multiple that it may be an
  // overtone of. It is empty if the range has no room.
  std::vector<Cycle> find(const Range& periods) const;
  void take_out(double period);

 private:
  // The rows over one span. Longer spans are averaged in bins, and so show only longer periods.
  struct View {
    Vector times, roots, residuals;
    // Orthonormal, for the rows times the roots of their weights.
    Matrix explained;
    double shortest;

    Matrix own_part(Matrix columns) const;
    Matrix waves(double period, Index harmonics) const;
    void explain(Matrix columns);
    double gain(double period, Index harmonics) const;
    std::vector<Cycle> find(Range periods) const;
  };

  std::vector<View> views_;
};

// A period needs two rows in a cycle, and half a cycle in the data. Uneven times need fewer rows.
Range period_range(double least_gap, double usual_gap, double span);

// For R: up to `most` cycles, as `periods` and `strengths`, in rows with `times`, a `response`,
// `weights`, other `numbers` and `levels`, once the `known` periods are out. Each fits
// `least_cycles` times.
Record find_cycles(const Record& rows);

}  // namespace woodbury
