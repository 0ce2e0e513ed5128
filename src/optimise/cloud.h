// Weighted points that stand for a distribution.
#pragma once

#include "support/types.h"

namespace woodbury {

struct Cloud {
  // A column for each.
  Matrix points;
  // Their exponentials add up to the distribution's mass.
  Vector log_weights;

  Index size() const { return points.cols(); }
  Vector shares() const;
  // The number of equally weighted points that would be as precise.
  double effective() const { return 1 / shares().squaredNorm(); }

  // With the weights raised to the power that leaves at least so many effective points.
  Cloud tempered(double least) const;
  // At most `count` of the points, weighted to keep each coordinate's mean and variance.
  // They are spread evenly `along` one coordinate.
  Cloud thinned(Index count, Index along) const;
  // A row for each coordinate, and a column for each of kQuantileScores.
  Matrix quantiles() const;
};

Cloud joined(const Cloud& first, const Cloud& second);

// Standard normal scores. R interpolates between them.
constexpr double kQuantileScores[] = {-2.8, -1.959964, -1, 0, 1, 1.959964, 2.8};

// The value below which a `probability` of the `shares` lies, each spread about its sorted value.
double weighted_quantile(const Vector& sorted, const Vector& shares, double probability);

}  // namespace woodbury
