// One input of a term's basis. The function is interpolated along it by cubic splines, unless it
// has no more values than those have nodes. Then the values are the nodes, and it is exact.
#pragma once

#include <algorithm>

#include "support/record.h"

namespace woodbury {

// A basis that new rows have grown to this size takes a gigabyte.
constexpr double kMostGrownNodes = 4000;

class Axis {
 public:
  // Nodes are at most `step` apart, and levels are always exact. With a `period` other than 0 it is
  // an axis of the phase, so that any number of cycles take the nodes of one.
  Axis(const ConstView& inputs, Index column, double period, bool is_level, double step);
  explicit Axis(const Record& stored);
  Record record() const;

  // With more cells of the same width, or more exact nodes, so as to reach these values. A spline
  // keeps its meaning, so sums over rows can move to the larger axis.
  Axis covering(const ConstVectorView& values) const;
  // Where a coefficient is in an axis that was grown from this one.
  Index place_in(const Axis& larger, Index place) const;

  Index column() const { return column_; }
  double period() const { return period_; }
  bool is_exact() const { return cells_ == 0; }
  double step() const { return 1 / per_step_; }
  Index cells() const { return cells_; }
  Index size() const { return nodes_.size(); }
  const Vector& nodes() const { return nodes_; }
  Index width() const { return is_exact() ? 1 : 4; }

  // Sets the weights of width() coefficients in a row, and returns the first's place.
  Index locate(double value, double* weights) const { return locate_phase(phase(value), weights); }
  // How far along a spline's range the value is, from 0 to 1.
  double share(double value) const { return (phase(value) - lower()) / (upper() - lower()); }
  // From the values at the nodes to the coefficients.
  Matrix interpolator() const;

 private:
  double lower() const { return nodes_[0]; }
  double upper() const { return nodes_[size() - 1]; }
  double phase(double value) const {
    return period_ == 0 ? value : value - period_ * std::floor(value / period_);
  }
  Index locate_phase(double value, double* weights) const;
  // The values' phases in order, or none if there are more than `most`.
  Vector few_values(const ConstVectorView& values, double most) const;
  void set_cells(double lower, double upper, double cells);

  Index column_;
  double period_;
  Index cells_ = 0;
  double per_step_ = 0;
  Vector nodes_;
};

inline Index Axis::locate_phase(double value, double* weights) const {
  if (is_exact()) {
    weights[0] = 1;
    return std::lower_bound(nodes_.data(), nodes_.data() + size() - 1, value) - nodes_.data();
  }
  const double place = (value - lower()) * per_step_;
  const Index cell = std::clamp<Index>(static_cast<Index>(place), 0, cells_ - 1);
  const double t = place - static_cast<double>(cell), s = 1 - t;
  constexpr double kSixth = 1.0 / 6;
  weights[0] = kSixth * s * s * s;
  weights[1] = 4 * kSixth + t * t * (t / 2 - 1);
  weights[2] = 4 * kSixth + s * s * (s / 2 - 1);
  weights[3] = kSixth * t * t * t;
  return cell;
}

}  // namespace woodbury
