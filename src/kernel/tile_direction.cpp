// Directional derivatives of a tile by its points, which are covariances of the derivative process.
//
// For a profile f, scaled feature difference d, and feature velocities u (row) and v (column):
//   by row = 2 f' (d.u),  by column = -2 f' (d.v),  by both = -4 f'' (d.u)(d.v) - 2 f' (u.v).
#include "kernel/tile.h"

namespace woodbury {

using Cells = Eigen::ArrayXXd;

// A value with its derivatives; the last two are empty when only the rows move.
struct Tile::Moved {
  Cells value, by_row, by_column, by_both;

  void multiply(const Moved& other) {
    if (by_both.size() > 0) {
      by_both = by_both * other.value + by_row * other.by_column + by_column * other.by_row +
                value * other.by_both;
      by_column = by_column * other.value + value * other.by_column;
    }
    by_row = by_row * other.value + value * other.by_row;
    value *= other.value;
  }
};

Tile::Moved Tile::move_leaf(Index number, const ConstView& row_directions,
                            const ConstView* column_directions) const {
  const Leaf& leaf = kernel_.leaves()[number];
  const LeafCells& cells = leaves_[number];
  const auto unpadded = [this](const Vector& padded) {
    return Eigen::Map<const Cells, 0, Eigen::OuterStride<>>(
        padded.data(), row_count_, column_count_, Eigen::OuterStride<>(layout_.rows));
  };
  const bool both = column_directions != nullptr;
  const bool linear = leaf.kind == LeafKind::kLinear;
  Moved moved{unpadded(cells.value), Cells::Zero(row_count_, column_count_), {}, {}};
  if (both) moved.by_column = moved.by_both = moved.by_row;
  const auto rows = rows_.topRows(row_count_);
  const auto columns = columns_.topRows(column_count_);
  for (Index k = 0; k < leaf.feature_count(); ++k) {
    const Index feature = leaf.first_feature + k;
    const double scale = kernel_.scales()[feature] * kernel_.scales()[feature];
    const Eigen::ArrayXd u = scale * kernel_.velocity(leaf, k, rows, row_directions);
    const Vector v = both ? kernel_.velocity(leaf, k, columns, *column_directions) : Vector();
    const auto row = rows.col(feature).array();
    for (Index j = 0; j < column_count_; ++j) {
      const double column = columns(j, feature);
      if (linear) {
        moved.by_row.col(j) += u * column;
      } else {
        moved.by_row.col(j) += u * (row - column);
      }
      if (!both) continue;
      moved.by_column.col(j) += scale * v[j] * (row - (linear ? 0 : column));
      moved.by_both.col(j) += u * v[j];
    }
  }
  if (linear) {
    moved.by_row *= kernel_.variance(leaf);
    moved.by_column *= kernel_.variance(leaf);
    moved.by_both *= kernel_.variance(leaf);
    return moved;
  }
  const auto slope = unpadded(cells.slope);
  if (both) {
    moved.by_both =
        -4 * unpadded(cells.curvature) * moved.by_row * moved.by_column - 2 * slope * moved.by_both;
    moved.by_column *= -2 * slope;
  }
  moved.by_row *= 2 * slope;
  return moved;
}

Matrix Tile::move(const ConstView& row_directions, const ConstView* column_directions) const {
  Matrix total = Matrix::Zero(row_count_, column_count_);
  for (const Product& product : kernel_.products()) {
    Moved moved = move_leaf(product.leaves[0], row_directions, column_directions);
    for (Index k = 1; k < length(product.leaves); ++k) {
      moved.multiply(move_leaf(product.leaves[k], row_directions, column_directions));
    }
    total.array() += product.weight * (column_directions != nullptr ? moved.by_both : moved.by_row);
  }
  return total;
}

Matrix Tile::along_rows(const ConstView& directions) const { return move(directions, nullptr); }

Matrix Tile::along_both(const ConstView& row_directions, const ConstView& column_directions) const {
  return move(row_directions, &column_directions);
}

}  // namespace woodbury
