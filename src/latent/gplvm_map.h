// A fitted GP-LVM as a map from positions to data space, and the search that inverts it.
#pragma once

#include "kernel/kernel.h"
#include "latent/ppca.h"

namespace woodbury {

// See Expansion in solver/kernel_solver.h for the `points`, `weights` and `reduction`.
class LatentMap {
 public:
  LatentMap(Kernel kernel, const ConstView& points, Record weights, Record reduction);

  struct Values {
    // A row for each position.
    Matrix means;
    Vector variances;
    // Derivatives by each latent dimension: a matrix each, and a column each.
    std::vector<Matrix> mean_slopes;
    Matrix variance_slopes;
  };

  // For a block of positions, on the calling thread.
  Values at(const ConstView& positions, bool with_slopes) const;

  // Means and variances of the function in every column. Unless `covariances` is empty the
  // positions are uncertain, which adds to the variances to first order.
  std::pair<Matrix, Matrix> moments(const ConstView& positions, const ConstView& covariances) const;

  Index columns() const { return weights_.matrix().cols(); }

 private:
  Kernel kernel_;
  Features points_;
  Record weights_, reduction_;
};

struct PlacementRule {
  double noise_variance;
  // Of the N(0, I / precision) prior on a position; zero for none.
  double prior_precision;
  // If not, only the uncertainty at the starts is measured.
  bool climbs;
};

// Climbs each row's posterior density from its starts, and returns the highest mode. Column i of
// `starts` lists rows of `positions`, padded with -1. `data` are centred, with NaN for a missing
// cell.
Placement place_rows(const LatentMap& map, const PlacementRule& rule, const ConstView& data,
                     const ConstView& positions, const RowMatrix& starts);

// For each row of `data`, a few training rows whose `fitted` values match its observed cells best
// and whose positions are apart, so that they lead to different modes.
RowMatrix choose_starts(const ConstView& data, const ConstView& fitted, const ConstView& positions);

}  // namespace woodbury
