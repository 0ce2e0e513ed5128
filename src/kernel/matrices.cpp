#include "kernel/matrices.h"

#include <utility>

#include "linalg/product.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

// Diagonals come from small tiles, so that they need no formulas of their own.
constexpr Index kDiagonalTile = 8;
// Tiles that are worth a second thread.
constexpr Index kTilesInTask = 3;

using Corner = std::pair<Index, Index>;

std::vector<Corner> lower_tiles(Index size) {
  std::vector<Corner> corners;
  for (Index left = 0; left < size; left += kTileSize) {
    for (Index top = left; top < size; top += kTileSize) {
      corners.emplace_back(top, left);
    }
  }
  return corners;
}

Vector padded_segment(const Vector& values, Index first, Index count, Index padded) {
  Vector segment = Vector::Zero(padded);
  if (values.size() > 0) segment.head(count) = values.segment(first, count);
  return segment;
}

// Where a tile lies in the matrix being contracted.
struct Place {
  Index top, rows, left, columns;
};

// Contracts a tile whose weights are set. For a symmetric matrix the column outputs are the row
// outputs.
void contract_tile(Tile& tile, const Place& place, const Vector& left, const Vector& right,
                   Contraction& sums, Matrix& column_inputs, Matrix* column_products) {
  const TileLayout& layout = tile.layout();
  const Vector left_part = padded_segment(left, place.top, place.rows, layout.rows);
  const Vector right_part = padded_segment(right, place.left, place.columns, layout.columns);
  Vector row_sums(layout.rows);
  Vector column_sums(layout.columns);
  tile.for_each_derivative([&](Index slot, const double* cells, double scale) {
    sums.parameters[slot] += scale * tile.weighted_sum(cells);
    if (right.size() == 0) return;
    row_sums.setZero();
    column_sums.setZero();
    tile.run().apply(layout, cells, scale, right_part.data(), row_sums.data(), left_part.data(),
                     column_sums.data());
    sums.row_products.col(slot).segment(place.top, place.rows) += row_sums.head(place.rows);
    if (column_products == nullptr) return;
    column_products->col(slot).segment(place.left, place.columns) +=
        column_sums.head(place.columns);
  });
  if (sums.row_inputs.size() > 0) {
    tile.add_input_gradients(sums.row_inputs.middleRows(place.top, place.rows),
                             column_inputs.middleRows(place.left, place.columns));
  }
}

// One tile's width of a lower triangle, from row `top` down.
void fill_strip(Tile& tile, const Features& points, const Selection& selection, Index left,
                Index top, View& result) {
  const Selection across = selection.part(left, kTileSize);
  if (top == left) {
    tile.set_lower(points, across);
    tile.evaluate();
    tile.copy_to(result.block(left, left, across.count, across.count));
    top += across.count;
  }
  if (top == selection.count) return;
  const Selection below = selection.part(top, selection.count);
  fill_cross(tile, points, below, points, across,
             result.block(top, left, below.count, across.count));
}

}  // namespace

void fill_cross(Tile& tile, const Features& row_points, const Selection& rows,
                const Features& column_points, const Selection& columns, View result) {
  const Index width = rows.count <= kTileSize / 8 ? 8 * kTileSize : kTileSize;
  for (Index left = 0; left < columns.count; left += width) {
    const Selection across = columns.part(left, width);
    tile.set_columns(column_points, across);
    for (Index top = 0; top < rows.count; top += kTileSize) {
      const Selection down = rows.part(top, kTileSize);
      tile.set_rows(row_points, down);
      tile.evaluate();
      tile.copy_to(result.block(top, left, down.count, across.count));
    }
  }
}

void fill_cross(const Kernel& kernel, const Features& row_points, const Features& column_points,
                View result) {
  parallel_blocks(column_points.cols(), 2 * kTileSize, [&](Index left, Index count) {
    Tile tile(kernel);
    fill_cross(tile, row_points, all_points(row_points), column_points, {left, count},
               result.middleCols(left, count));
  });
}

void fill_lower(Tile& tile, const Features& points, const Selection& selection, View result) {
  for (Index left = 0; left < selection.count; left += kTileSize)
    fill_strip(tile, points, selection, left, left, result);
}

void fill_lower(const Kernel& kernel, const Features& points, View result, Index first_row) {
  const Selection all = all_points(points);
  if (first_row == 0 && all.count <= 2 * kTileSize) {
    Tile tile(kernel);
    fill_lower(tile, points, all, result);
    return;
  }
  parallel_blocks(all.count, kTileSize, [&](Index left, Index /*count*/) {
    Tile tile(kernel);
    fill_strip(tile, points, all, left, std::max(left, first_row), result);
  });
}

Matrix product_by_blocks(const Kernel& kernel, Index count, const BlockFiller& fill,
                         const ConstView& weights) {
  std::vector<Selection> runs;
  for (Index left = 0; left < weights.rows(); left += kTileSize) {
    const Index width = std::min(kTileSize, weights.rows() - left);
    if (!weights.middleRows(left, width).isZero(0)) runs.push_back({left, width});
  }
  Matrix result = Matrix::Zero(count, weights.cols());
  parallel_blocks(count, kTileSize, [&](Index top, Index height) {
    Tile tile(kernel);
    Matrix storage(height, kTileSize);
    for (const Selection& run : runs) {
      poll();
      auto block = storage.leftCols(run.count);
      fill(tile, {top, height}, run, block);
      add_product(result.middleRows(top, height), plain(block),
                  plain(weights.middleRows(run.first, run.count)));
    }
  });
  return result;
}

Vector kernel_diagonal(Tile& tile, const Features& points, const Selection& selection) {
  if (selection.count > 1 && tile.is_stationary())
    return Vector::Constant(selection.count,
                            kernel_diagonal(tile, points, selection.part(0, 1))[0]);
  Vector diagonal(selection.count);
  Matrix block(kDiagonalTile, kDiagonalTile);
  for (Index first = 0; first < selection.count; first += kDiagonalTile) {
    const Selection part = selection.part(first, kDiagonalTile);
    tile.set_lower(points, part);
    tile.evaluate();
    tile.copy_to(block);
    diagonal.segment(first, part.count) = block.diagonal().head(part.count);
  }
  return diagonal;
}

std::vector<Matrix> kernel_derivatives(const Kernel& kernel, const Features& points) {
  const Selection all = all_points(points);
  std::vector<Matrix> derivatives(kernel.free_count());
  Tile tile(kernel);
  for (const Corner& corner : lower_tiles(all.count)) {
    poll();
    const Selection down = all.part(corner.first, kTileSize);
    const Selection across = all.part(corner.second, kTileSize);
    tile.set_rows(points, down);
    tile.set_columns(points, across);
    tile.evaluate(Order::kSlope);
    tile.for_each_derivative([&](Index slot, const double* cells, double scale) {
      if (derivatives[slot].size() == 0) derivatives[slot].setZero(all.count, all.count);
      derivatives[slot].block(down.first, across.first, down.count, across.count) +=
          scale * ConstMap(cells, tile.layout().rows, across.count).topRows(down.count);
    });
  }
  for (Matrix& own : derivatives) mirror_lower(own);
  return derivatives;
}

Contraction& Contraction::operator+=(const Contraction& other) {
  parameters += other.parameters;
  row_inputs += other.row_inputs;
  column_inputs += other.column_inputs;
  row_products += other.row_products;
  column_products += other.column_products;
  return *this;
}

void contract_cross(Tile& tile, const Features& row_points, const Selection& rows,
                    const Features& column_points, const ConstView& weights, const Vector& left,
                    const Vector& right, Contraction& sums) {
  for (Index first = 0; first < column_points.cols(); first += kTileSize) {
    const Selection across = all_points(column_points).part(first, kTileSize);
    tile.set_columns(column_points, across);
    for (Index top = 0; top < rows.count; top += kTileSize) {
      const Selection down = rows.part(top, kTileSize);
      tile.set_rows(row_points, down);
      tile.evaluate(Order::kSlope);
      tile.set_weights(weights.block(top, first, down.count, across.count));
      contract_tile(tile, {top, down.count, first, across.count}, left, right, sums,
                    sums.column_inputs, &sums.column_products);
    }
  }
}

void contract_diagonal(Tile& tile, const Features& points, const Selection& selection,
                       const ConstVectorView& weights, Contraction& sums) {
  if (selection.count > 1 && tile.is_stationary())
    return contract_diagonal(tile, points, selection.part(0, 1), Vector::Constant(1, weights.sum()),
                             sums);
  const Vector none;
  for (Index first = 0; first < selection.count; first += 2 * kDiagonalTile) {
    const Selection part = selection.part(first, 2 * kDiagonalTile);
    tile.set_rows(points, part);
    tile.set_columns(points, part);
    tile.evaluate(Order::kSlope);
    tile.set_weights(Matrix(weights.segment(first, part.count).asDiagonal()));
    contract_tile(tile, {first, part.count, first, part.count}, none, none, sums, sums.row_inputs,
                  nullptr);
  }
}

Contraction contract_symmetric(const Kernel& kernel, const Features& points,
                               const ConstView& weights, const Vector& vector, Index input_count) {
  const Selection all = all_points(points);
  const std::vector<Corner> corners = lower_tiles(all.count);
  // Each part holds its own n by P products, so a kernel with many parameters gets fewer parts.
  const Index most_parts = std::clamp<Index>(all.count / (4 * kernel.free_count() + 1), 2, 16);
  const auto contract_part = [&](Index begin, Index end) {
    Contraction sums;
    sums.parameters = Vector::Zero(kernel.free_count());
    sums.row_inputs = Matrix::Zero(all.count, input_count);
    sums.row_products = Matrix::Zero(vector.size(), kernel.free_count());
    Tile tile(kernel);
    for (Index number = begin; number < end; ++number) {
      poll();
      const auto [top, left] = corners[number];
      const Selection down = all.part(top, kTileSize);
      const Selection across = all.part(left, kTileSize);
      const bool is_lower = top == left && input_count == 0;
      const bool is_mirrored = top == left && !is_lower;
      if (is_lower) {
        tile.set_lower(points, down);
      } else {
        tile.set_rows(points, down);
        tile.set_columns(points, across);
      }
      tile.evaluate(Order::kSlope);
      const auto block = weights.block(top, left, down.count, across.count);
      if (is_mirrored) {
        Matrix square = block;
        mirror_lower(square);
        tile.set_weights(square);
      } else {
        tile.set_weights(block, is_lower ? 1 : 2);
      }
      contract_tile(tile, {top, down.count, left, across.count}, vector, vector, sums,
                    sums.row_inputs, is_mirrored ? nullptr : &sums.row_products);
    }
    return sums;
  };
  return parallel_sum(length(corners), kTilesInTask, contract_part, most_parts);
}

}  // namespace woodbury
