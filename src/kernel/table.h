// A profile with no cheap formula, as a polynomial in r2 on each of many segments. A segment's
// number is read from the bits of r2, so that segments are equally fine at every scale.
#pragma once

#include "kernel/tile_routines.h"
#include "support/record.h"

namespace woodbury {

class ProfileTable {
 public:
  ProfileTable() = default;
  // Each column has six powers of the place in a segment, from 0 to 1, for one less the profile;
  // and may have four more for its derivative by the log of its shape. There are 2^`bits` segments
  // in each doubling of r2, from 2^`first`.
  explicit ProfileTable(const Record& table);

  void evaluate(const ProfileTask& task) const;

 private:
  Record coefficients_;
  int bits_ = 0;
  int first_ = 0;
};

// The last few are kept, as kernels are copied far more often than their smoothness changes.
ProfileTable matern_table(double smoothness);

}  // namespace woodbury
