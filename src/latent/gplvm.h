// The GP-LVM's likelihood: each column of the data is a Gaussian process of the positions.
#pragma once

#include <limits>

#include "kernel/kernel.h"

namespace woodbury {

struct LatentData {
  ConstMap positions;
  // Centred, with NaN for a missing cell.
  ConstMap values;
  double noise_variance;
};

struct LatentScore {
  // NaN if a covariance matrix could not be factorised.
  double value = std::numeric_limits<double>::quiet_NaN();
  // By the kernel's free log parameters, and then the log noise SD.
  Vector gradient;
  Matrix by_positions;
  Matrix by_points;
  // The map to data space. With k a position's covariances with the training or inducing points,
  // its mean is k' weights and its variance k(x, x) - k' reduction k. Where cells are missing the
  // columns' variances differ, and this is their average.
  Matrix weights;
  Matrix reduction;
};

// Both are exact for the observed cells. The reduction is filled only `with_map`.
LatentScore gplvm_exact(const Kernel& kernel, const LatentData& data, bool with_map);
LatentScore gplvm_inducing(const Kernel& kernel, const LatentData& data, const ConstView& points,
                           bool with_map);

// The data with zeros in their gaps, and the missing rows of each column.
struct Gaps {
  explicit Gaps(const LatentData& data);

  Matrix filled;
  std::vector<Rows> missing;
  double observed_cells;
};

}  // namespace woodbury
