// A block of a kernel matrix, small enough for the cache, with its derivatives. Every model gets
// its kernel values and gradients through this class. Each thread needs its own.
#pragma once

#include <functional>

#include "kernel/kernel.h"

namespace woodbury {

// The side of the tiles that large matrices are cut into.
constexpr Index kTileSize = 64;

// Points to pick from Features: a run of them, or a list.
struct Selection {
  Index first = 0;
  Index count = 0;
  const int* list = nullptr;

  Index operator[](Index i) const { return list != nullptr ? list[first + i] : first + i; }
  Selection part(Index offset, Index most) const {
    return {first + offset, std::min(most, count - offset), list};
  }
};

inline Selection all_points(const Features& points) { return {0, points.cols()}; }
inline Selection listed(const Rows& rows) { return {0, length(rows), rows.data()}; }

enum class Order { kValue, kSlope, kCurvature };

class Tile {
 public:
  explicit Tile(const Kernel& kernel);

  void set_rows(const Features& points, const Selection& selection);
  void set_columns(const Features& points, const Selection& selection);
  // The same points on both sides, and only the lower triangle.
  void set_lower(const Features& points, const Selection& selection);

  // Must precede all the calls below; those that differentiate need at least kSlope.
  void evaluate(Order order = Order::kValue);
  void copy_to(View result) const;

  const TileLayout& layout() const { return layout_; }
  const TileRoutines& run() const { return run_; }
  // Whether k(x, x) is the same everywhere.
  bool is_stationary() const;

  // Calls visit(slot, cells, scale) with scale * cells = dK / d log(parameter), for each free
  // parameter in turn, so that no more than one derivative exists at a time.
  using Visitor = std::function<void(Index slot, const double* cells, double scale)>;
  void for_each_derivative(const Visitor& visit);

  // Takes W = dL/dK, times `scale`, for the two contractions below. A lower tile reads the lower
  // triangle of a symmetric W, and has no input gradients.
  void set_weights(const ConstView& weights, double scale = 1);
  // The sum of W * cells.
  double weighted_sum(const double* cells) const;
  // Adds dL/d(input) for the row points and the column points, a row for each.
  void add_input_gradients(View by_rows, View by_columns);

  // The derivative of K as each row point moves along its row of `directions` (in input space).
  Matrix along_rows(const ConstView& directions) const;
  // The mixed second derivative, as the column points move too. Needs kCurvature.
  Matrix along_both(const ConstView& row_directions, const ConstView& column_directions) const;

 private:
  struct LeafCells {
    bool used = false;
    bool has_cofactor = false;
    Vector distance, value, slope, curvature, by_log_shape;
    // dK / d(the leaf's value), unless that is 1; and that times the slope.
    Vector cofactor, sensitivity;
  };
  struct Moved;

  FeatureSpan span(Index first, Index count) const;
  void evaluate_leaf(const Leaf& leaf, LeafCells& cells, Order order);
  void look_up(const Leaf& leaf, LeafCells& cells, Order order);
  const double* multiply_leaves(const Product& product, Index skipped);
  void prepare_cofactors();
  const double* times_cofactor(const LeafCells& cells, const Vector& values);
  static const double* sensitivity(const LeafCells& cells);
  void visit_lengthscales(const Leaf& leaf, const LeafCells& cells, const Visitor& visit);
  void visit_mixing(const Leaf& leaf, const LeafCells& cells, const Visitor& visit);
  void visit_gates(const Visitor& visit);
  void visit_periods(const Leaf& leaf, const LeafCells& cells, const Visitor& visit);
  Moved move_leaf(Index number, const ConstView& row_directions,
                  const ConstView* column_directions) const;
  Matrix move(const ConstView& row_directions, const ConstView* column_directions) const;
  double* sized(Vector& buffer) const;

  const Kernel& kernel_;
  const TileRoutines& run_;
  TileLayout layout_;
  Index row_count_ = 0;
  Index column_count_ = 0;
  // A row for each point, padded to the layout with copies of the last.
  Matrix rows_;
  Matrix columns_;
  std::vector<LeafCells> leaves_;
  bool cofactors_ready_ = false;
  const double* values_ = nullptr;
  Vector total_, work_, weights_, by_gate_;
};

}  // namespace woodbury
