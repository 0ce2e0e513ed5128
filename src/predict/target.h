// The quantity to predict at each new point: a chosen sum of the kernel's products, plus multiples
// of their averages over reference points (to centre them), or else the sum's derivative.
#pragma once

#include "kernel/matrices.h"

namespace woodbury {

struct TargetRequest {
  Matrix inputs;
  // The linear mean's columns, already centred or differentiated.
  Matrix flat_columns;
  // For each product, the weight of its value and of its average.
  Vector included;
  Vector averaged;
  Matrix reference;
  // For a derivative, the direction in which each new point moves. Otherwise empty.
  Matrix directions;

  bool has_average() const { return directions.size() == 0 && !averaged.isZero(0); }
};

// The request for a weighted sum of the products alone.
TargetRequest plain_request(Matrix inputs, Vector weights, Matrix directions);

// Prior covariances of the target, with itself and with the function at `known` points.
class Target {
 public:
  Target(const Kernel& kernel, const TargetRequest& request, const Features& known);

  Index count() const { return points_.cols(); }
  const Features& points() const { return points_; }
  const Matrix& flat_columns() const { return request_.flat_columns; }
  // The `tile` of the calls below must be made from this.
  const Kernel& kernel() const { return included_; }

  void cross(Tile& tile, const Selection& targets, const Selection& known, View result) const;
  void prior(Tile& tile, const Selection& rows, const Selection& columns, View result) const;
  Vector prior_variances(Tile& tile, const Selection& targets) const;

  // The whole of prior(), of cross() and of its transpose, each times some weights.
  Matrix prior_times(const ConstView& weights) const;
  Matrix cross_times(const ConstView& weights) const;
  Matrix known_times(const ConstView& weights) const;

 private:
  bool is_derivative() const { return request_.directions.size() > 0; }
  Matrix directions(const Selection& targets) const;

  const TargetRequest& request_;
  Kernel included_;
  Features points_;
  const Features& known_;
  // Covariances of the averaged part: with each known point, each new point, and itself.
  Vector with_known_, with_new_;
  double with_itself_ = 0;
};

}  // namespace woodbury
