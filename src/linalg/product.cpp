#include "linalg/product.h"

#include "linalg/routines.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

// Below this many multiplications a second thread costs more than it saves.
constexpr double kThreadedWork = 1.5e6;

struct TaskSize {
  Index rows;
  Index columns;
};

// Large tasks repack less; small ones share out more evenly.
TaskSize task_size(Index rows, Index columns, Index depth, Shape shape) {
  TaskSize size{std::min<Index>(rows, 768), std::min<Index>(columns, 768)};
  const double work = static_cast<double>(rows * columns) * static_cast<double>(depth);
  const Index threads = work < kThreadedWork ? 1 : available_threads();
  const Index wanted = threads == 1 ? 1 : threads * (shape == Shape::kFull ? 2 : 8);
  Index down = block_count(rows, size.rows);
  Index across = block_count(columns, size.columns);
  while (down * across < wanted && std::max(rows / down, columns / across) > 48) {
    ++(rows / down >= columns / across ? down : across);
  }
  return {round_up(block_count(rows, down), kTileMultiple),
          round_up(block_count(columns, across), kTileMultiple)};
}

// Packing costs more than multiplying a small matrix by one vector, or a few long vectors by a few.
bool multiply_unpacked(View& result, const Factor& left, const Factor& right, double scale,
                       bool accumulate) {
  constexpr Index kSmallCells = 1 << 14;
  constexpr Index kFewVectors = 4;
  const bool by_rows = left.column_step == 1 && right.row_step == 1 && left.columns >= left.rows;
  const Index vectors = by_rows ? left.rows : left.columns;
  const bool is_small = result.cols() == 1 && left.rows * left.columns <= kSmallCells;
  const bool is_thin = result.cols() <= kFewVectors && vectors <= kFewVectors;
  if (!(is_small || is_thin) || !(by_rows || left.row_step == 1)) return false;
  if (!accumulate) result.setZero();
  const Routines& run = routines();
  for (Index j = 0; j < result.cols(); ++j) {
    const double* own = right.data + j * right.column_step;
    for (Index k = 0; k < vectors; ++k) {
      if (by_rows) {
        result(k, j) += scale * run.dot(left.data + k * left.row_step, own, left.columns);
      } else {
        run.add_scaled(result.col(j).data(), scale * own[k * right.row_step],
                       left.data + k * left.column_step, left.rows);
      }
    }
  }
  return true;
}

// For a matrix that is too large for the cache. Its rows are cut at places that depend on sizes
// alone, since the last few of a task are summed in another way.
bool multiply_thin(View& result, const Factor& left, const Factor& right, double scale, Shape shape,
                   bool accumulate) {
  constexpr Index kLeastCells = 1 << 16;
  constexpr Index kMostRows = 1536;
  if (result.cols() > kThinColumns || left.rows * left.columns < kLeastCells ||
      shape != Shape::kFull || right.row_step != 1 ||
      (left.row_step != 1 && left.column_step != 1) ||
      std::min(left.rows, left.columns) < 2 * kTileMultiple) {
    return false;
  }
  const Index tasks = round_up(block_count(left.rows, kMostRows), 2);
  parallel_blocks(
      left.rows, round_up(block_count(left.rows, tasks), kTileMultiple),
      [&](Index top, Index rows) {
        routines().thin_product({result.data() + top,
                                 result.outerStride(),
                                 rows,
                                 result.cols(),
                                 left.columns,
                                 {left.data + top * left.row_step, left.row_step, left.column_step},
                                 {right.data, right.column_step, 1},
                                 scale,
                                 accumulate,
                                 0,
                                 0});
      });
  return true;
}

// Below this many multiplications, plain loops end before a packed product has begun.
constexpr Index kTinyWork = 128;

void multiply_tiny(View& result, const Factor& left, const Factor& right, double scale, Shape shape,
                   bool accumulate) {
  for (Index j = 0; j < result.cols(); ++j) {
    for (Index i = shape == Shape::kFull ? 0 : j; i < result.rows(); ++i) {
      double sum = 0;
      for (Index k = 0; k < left.columns; ++k) {
        sum += left.data[i * left.row_step + k * left.column_step] *
               right.data[k * right.row_step + j * right.column_step];
      }
      result(i, j) = scale * sum + (accumulate ? result(i, j) : 0);
    }
  }
}

void multiply(View& result, const Factor& left, const Factor& right, double scale, Shape shape,
              bool accumulate) {
  require(
      left.rows == result.rows() && right.columns == result.cols() && left.columns == right.rows,
      "the sizes in a matrix product must agree");
  if (result.size() * left.columns <= kTinyWork) {
    multiply_tiny(result, left, right, scale, shape, accumulate);
    return;
  }
  if (multiply_unpacked(result, left, right, scale, accumulate) ||
      multiply_thin(result, left, right, scale, shape, accumulate)) {
    return;
  }
  const TaskSize size = task_size(result.rows(), result.cols(), left.columns, shape);
  const Index across = block_count(result.cols(), size.columns);
  parallel_for(block_count(result.rows(), size.rows) * across, [&](Index number) {
    const Index top = number / across * size.rows;
    const Index first = number % across * size.columns;
    ProductTask task{};
    task.rows = std::min(size.rows, result.rows() - top);
    task.diagonal = shape == Shape::kFull ? result.cols() : top - first;
    task.columns = std::min({size.columns, result.cols() - first, task.rows + task.diagonal});
    if (task.columns <= 0) return;
    task.stride = result.outerStride();
    task.result = result.data() + top + first * task.stride;
    task.scale = scale;
    // Slices of the sum start at fixed places, whatever the task, so that rounding does too.
    const bool upper = shape == Shape::kLowerFromUpper;
    const Index begin = upper ? top - top % kDepthBlock : 0;
    task.depth = left.columns - begin;
    task.left_zeros = upper ? top - begin : -result.rows();
    task.left = {left.data + top * left.row_step + begin * left.column_step, left.row_step,
                 left.column_step};
    task.right = {right.data + first * right.column_step + begin * right.row_step,
                  right.column_step, right.row_step};
    task.accumulate = accumulate;
    routines().product(
        task, thread_scratch(
                  (kMostBlockRows + task.columns + 8) * std::min(task.depth, kDepthBlock) + 8));
  });
}

}  // namespace

void set_product(View result, const Factor& left, const Factor& right, double scale, Shape shape) {
  multiply(result, left, right, scale, shape, false);
}

void add_product(View result, const Factor& left, const Factor& right, double scale, Shape shape) {
  multiply(result, left, right, scale, shape, true);
}

Matrix product(const Factor& left, const Factor& right) {
  Matrix result(left.rows, right.columns);
  set_product(result, left, right);
  return result;
}

Matrix outer_square(const Factor& factor) {
  Matrix result(factor.rows, factor.rows);
  set_product(result, factor,
              {factor.data, factor.columns, factor.rows, factor.column_step, factor.row_step}, 1,
              Shape::kLower);
  mirror_lower(result);
  return result;
}

void mirror_lower(View matrix) {
  constexpr Index kBlock = 32;
  for (Index first = 0; first < matrix.cols(); first += kBlock) {
    for (Index j = first; j < matrix.cols(); ++j) {
      for (Index i = first; i < std::min(j, first + kBlock); ++i) matrix(i, j) = matrix(j, i);
    }
  }
}

Vector row_squares(const ConstView& matrix) {
  Vector sums = Vector::Zero(matrix.rows());
  for (Index j = 0; j < matrix.cols(); ++j) sums += matrix.col(j).cwiseAbs2();
  return sums;
}

void times_each(View blocks, const Factor& right) {
  constexpr Index kCellsInBlockTask = 1 << 15;
  const Index size = right.rows;
  if (blocks.size() == 0) return;
  if (size == 1) {
    blocks *= *right.data;
    return;
  }
  parallel_blocks(blocks.cols() / size, 1 + kCellsInBlockTask / (blocks.rows() * size),
                  [&](Index first, Index count) {
                    const Matrix before = blocks.middleCols(first * size, count * size);
                    for (Index k = 0; k < count; ++k) {
                      set_product(blocks.middleCols((first + k) * size, size),
                                  plain(before.middleCols(k * size, size)), right);
                    }
                  });
}

}  // namespace woodbury
