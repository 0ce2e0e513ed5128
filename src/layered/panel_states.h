// Products of any kernel between sites and a Matern kernel in time, as the states of one Markov
// process: for each product, the function and its scaled derivatives at every site (Sarkka, Solin
// and Hartikainen 2013).
#pragma once

#include "kernel/groups.h"
#include "kernel/matrices.h"

namespace woodbury {

// The last time column in which all the products are Matern, or none.
InputColumns panel_order(const Kernel& kernel);

// One product. A matrix of its states has a run of columns, one for each site, for each power.
struct PanelPart {
  PanelPart(const Kernel& kernel, const Product& product, Index time);

  Index powers() const { return stationary.rows(); }
  // Over a gap in time: the transition, and the covariance of what is new.
  Matrix transition(double gap) const;
  Matrix renewal(double gap) const;

  // Without the time's correlation, and the columns that it reads.
  Kernel space;
  InputColumns columns;
  // Of the time's length scale.
  Index slot = kNoParameter;
  double rate = 0;
  // The states' covariance, and their derivative in time over the rate.
  Matrix stationary, drift;
};

// Where some `times`, which are in order, equal one.
inline Selection run_at(const ConstVectorView& times, double time) {
  const auto [first, end] = std::equal_range(times.data(), times.data() + times.size(), time);
  return {first - times.data(), end - first};
}

// states = states * (map x I)', for a square `map` between the powers.
void mix_powers(View states, const Matrix& map);

// Points in the order of their times, by their sites for one part.
struct PanelSites {
  PanelSites(const PanelPart& part, const ConstView& points);

  Index count() const { return inputs.rows(); }

  Rows of_points;
  Matrix inputs;
};

// The part's prior covariances between `targets` and `sources`, times `weights` that have a column
// for each source. Both are in the order of their times. It has a column for each target.
Matrix panel_product(const PanelPart& part, Index time, const ConstView& targets,
                     const ConstView& sources, const ConstView& weights);

// Draws of the part at such points, a row each.
Matrix panel_draws(const PanelPart& part, Index time, const ConstView& points, Index draws,
                   const std::function<Matrix(Index, Index)>& normals);

}  // namespace woodbury
