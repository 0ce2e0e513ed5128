// The matrix product, by the packing scheme of Goto and van de Geijn (2008).
// Include between pack_begin.h and pack_end.h.
#pragma once

namespace woodbury {
namespace {

// Twelve accumulators, three operands and one broadcast fill the sixteen vector registers.
constexpr Index kTileRows = 3 * kLanes;
constexpr Index kTileColumns = 4;

// Copies `count` by `depth` values into panels of Width rows, padding the last with zeros.
template <Index Width>
void pack_panels(const double* from, const Operand& layout, Index count, Index depth, double* to) {
  const Index step = layout.step;
  const Index depth_step = layout.depth_step;
  const Index whole = count - count % Width;
  if (step == 1) {
    // A few source columns at a time, so that reads run along cache lines.
    for (Index first = 0; first < depth; first += 8) {
      const Index last = std::min<Index>(first + 8, depth);
      for (Index row = 0; row < whole; row += Width) {
        for (Index k = first; k < last; ++k) {
          WOODBURY_UNROLL
          for (Index i = 0; i < Width; i += kLanes) {
            store(to + row * depth + k * Width + i, load(from + row + i + k * depth_step));
          }
        }
      }
    }
  } else {
    for (Index row = 0; row < whole; row += Width) {
      for (Index k = 0; k < depth; ++k) {
        WOODBURY_UNROLL
        for (Index i = 0; i < Width; ++i) {
          to[row * depth + k * Width + i] = from[(row + i) * step + k * depth_step];
        }
      }
    }
  }
  if (whole == count) return;
  double* panel = to + whole * depth;
  std::memset(panel, 0, sizeof(double) * Width * depth);
  for (Index i = whole; i < count; ++i) {
    for (Index k = 0; k < depth; ++k)
      panel[k * Width + i - whole] = from[i * step + k * depth_step];
  }
}

// One register tile, of Packs * kLanes rows.
template <Index Packs>
WOODBURY_INLINE void multiply_tile(const double* left, const double* right, Index depth,
                                   double scale, bool accumulate, double* result, Index stride) {
  Pack sums[kTileColumns][Packs] = {};
  WOODBURY_UNROLL
  for (Index j = 0; j < kTileColumns; ++j) {
    __builtin_prefetch(result + j * stride, 1);
    __builtin_prefetch(result + j * stride + Packs * kLanes - 1, 1);
  }
  _Pragma("GCC unroll 4") for (Index k = 0; k < depth; ++k) {
    WOODBURY_UNROLL
    for (Index j = 0; j < kTileColumns; ++j) {
      const Pack factor = broadcast(right[k * kTileColumns + j]);
      WOODBURY_UNROLL
      for (Index i = 0; i < Packs; ++i) {
        sums[j][i] += load(left + k * kTileRows + i * kLanes) * factor;
      }
    }
  }
  WOODBURY_UNROLL
  for (Index j = 0; j < kTileColumns; ++j) {
    WOODBURY_UNROLL
    for (Index i = 0; i < Packs; ++i) {
      double* cell = result + j * stride + i * kLanes;
      store(cell, sums[j][i] * scale + (accumulate ? load(cell) : Pack{}));
    }
  }
}

// A tile at the edge goes through a buffer and the same arithmetic as any other, so that no
// result depends on how the product was cut into tasks.
inline void multiply_edge(const double* left, const double* right, Index depth, double scale,
                          bool accumulate, double* result, Index stride, Index rows,
                          Index columns) {
  double buffer[kTileRows * kTileColumns] = {};
  for (Index j = 0; accumulate && j < columns; ++j) {
    for (Index i = 0; i < rows; ++i) buffer[i + j * kTileRows] = result[i + j * stride];
  }
  if (rows <= kLanes) {
    multiply_tile<1>(left, right, depth, scale, true, buffer, kTileRows);
  } else if (rows <= 2 * kLanes) {
    multiply_tile<2>(left, right, depth, scale, true, buffer, kTileRows);
  } else {
    multiply_tile<3>(left, right, depth, scale, true, buffer, kTileRows);
  }
  for (Index j = 0; j < columns; ++j) {
    for (Index i = 0; i < rows; ++i) result[i + j * stride] = buffer[i + j * kTileRows];
  }
}

// Rows [top, top + rows) of the result, from the packed slice [start, start + depth) of the sum.
inline void multiply_packed(const ProductTask& task, const double* left, const double* right,
                            Index top, Index rows, Index start, Index depth) {
  const bool accumulate = task.accumulate || start > 0;
  for (Index j = 0; j < task.columns; j += kTileColumns) {
    for (Index i = 0; i < rows; i += kTileRows) {
      if (top + i + kTileRows + task.diagonal <= j) continue;
      const Index zeros = std::clamp<Index>(top + i + task.left_zeros - start, 0, depth);
      const double* left_panel = left + i * depth + zeros * kTileRows;
      const double* right_panel = right + j * depth + zeros * kTileColumns;
      double* result = task.result + top + i + j * task.stride;
      if (i + kTileRows <= rows && j + kTileColumns <= task.columns) {
        multiply_tile<3>(left_panel, right_panel, depth - zeros, task.scale, accumulate, result,
                         task.stride);
      } else {
        multiply_edge(left_panel, right_panel, depth - zeros, task.scale, accumulate, result,
                      task.stride, std::min(kTileRows, rows - i),
                      std::min(kTileColumns, task.columns - j));
      }
    }
  }
}

inline void product(const ProductTask& task, double* scratch) {
  double* left = scratch + (8 - reinterpret_cast<std::uintptr_t>(scratch) / sizeof(double) % 8);
  double* right = left + kRowBlock * std::min(task.depth, kDepthBlock);
  for (Index start = 0; start < task.depth; start += kDepthBlock) {
    const Index depth = std::min(kDepthBlock, task.depth - start);
    pack_panels<kTileColumns>(task.right.data + start * task.right.depth_step, task.right,
                              task.columns, depth, right);
    for (Index top = 0; top < task.rows; top += kRowBlock) {
      const Index rows = std::min(kRowBlock, task.rows - top);
      pack_panels<kTileRows>(task.left.data + top * task.left.step + start * task.left.depth_step,
                             task.left, rows, depth, left);
      multiply_packed(task, left, right, top, rows, start, depth);
    }
  }
}

}  // namespace
}  // namespace woodbury
