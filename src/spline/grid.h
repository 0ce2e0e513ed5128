// A basis that does not depend on the hyperparameters: the function at a row is interpolated from
// its values on a grid, by cubic splines. Products that share no input get grids of their own,
// which cross at one corner, so an additive model's nodes add up rather than multiply.
#pragma once

#include "kernel/kernel.h"

namespace woodbury {

// A grid that new rows have grown to this size takes seconds and a gigabyte.
constexpr double kMostGrownNodes = 4000;

// One input column. Where it has no more values than nodes, those are the nodes and it is exact.
class GridAxis {
 public:
  // A column of levels is always exact.
  GridAxis(const ConstView& inputs, Index column, bool is_level, double step);
  GridAxis(Index column, const Record& stored);
  Record record() const;
  // With more cells of the same width, or more exact nodes, so as to reach these values.
  GridAxis covering(const ConstVectorView& values) const;
  // Where each coefficient is in an axis that was grown from this one.
  Index place_in(const GridAxis& larger, Index place) const;

  Index column() const { return column_; }
  bool is_exact() const { return cells_ == 0; }
  double lower() const { return nodes_[0]; }
  double upper() const { return nodes_[size() - 1]; }
  Index cells() const { return cells_; }
  Index size() const { return nodes_.size(); }
  const Vector& nodes() const { return nodes_; }
  Index width() const { return is_exact() ? 1 : 4; }

  // Sets the weights of width() coefficients in a row, and returns the first's place.
  Index locate(double value, double* weights) const;
  // The place of a value within `outer`, if each of those is cut into `side` parts, or into the
  // exact nodes.
  Index subcell(Index outer, double value, Index side) const {
    double weight = 0;
    if (is_exact()) return outer * size() + locate(value, &weight);
    const double share = (value - lower()) / (upper() - lower());
    return outer * side + std::min(static_cast<Index>(share * static_cast<double>(side)), side - 1);
  }
  // From the values at the nodes to the coefficients.
  Matrix interpolator() const;

 private:
  void set_cells(double lower, double upper, double cells);

  Index column_;
  Index cells_ = 0;
  double per_step_ = 0;
  Vector nodes_;
};

// The sets of input columns that the kernel's products tie together.
std::vector<std::vector<Index>> tied_columns(const Kernel& kernel);

class Grid {
 public:
  // `steps` has the most that the nodes may be apart, for each input column.
  Grid(const Kernel& kernel, const ConstView& inputs, const ConstVectorView& steps);
  Grid(const Kernel& kernel, const Record& stored);
  Record record() const;
  // A spline keeps its meaning when a grid grows, so sums over rows can move to the larger one.
  Grid covering(const ConstView& inputs) const;
  Rows places_in(const Grid& larger) const;

  const std::vector<std::vector<GridAxis>>& terms() const { return terms_; }
  // It may be far too large to use.
  double node_count() const;
  Index size() const { return static_cast<Index>(node_count()); }
  // The coefficients that each row has weight on.
  Index width() const;

  // A row for each.
  Matrix nodes() const;
  // Sets a row's width() places, which increase, and their weights.
  void locate(const Matrix& inputs, Index row, int* places, double* weights) const;
  // With M the map from the values at the nodes to the coefficients: `left` M, and M `right`.
  Matrix on_nodes(const ConstView& left) const;
  Matrix coefficients(const ConstView& right) const;

 private:
  // Calls visit(first, M's block) for each term.
  void for_each_interpolator(const std::function<void(Index, const Matrix&)>& visit) const;

  std::vector<std::vector<GridAxis>> terms_;
  // A value for the columns that no term reads.
  Vector corner_;
};

// The mean prior variance that interpolation misses along one column of a `point`, where nodes are
// `step` apart.
double interpolation_loss(const Kernel& kernel, const ConstVectorView& point, Index column,
                          double step);

}  // namespace woodbury
