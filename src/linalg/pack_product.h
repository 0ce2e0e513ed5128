// The matrix product, by the packing scheme of Goto and van de Geijn (2008).
// Include between pack_begin.h and pack_end.h.
#pragma once

namespace woodbury {
namespace {

// The accumulators, three operands and one broadcast fill the 16 or 32 vector registers.
constexpr Index kTileRows = 3 * kLanes;
#if WOODBURY_LANES == 8 || defined(__aarch64__)
constexpr Index kTileColumns = 8;
#else
constexpr Index kTileColumns = 4;
#endif
// Processors with AVX-512 have a larger level 2 cache.
constexpr Index kRowBlock = kLanes == 8 ? kMostBlockRows : kMostBlockRows / 2;

// Exchanges the blocks of Half lanes that lie off the diagonal, and then smaller ones.
template <Index Half>
WOODBURY_INLINE void transpose_blocks(Pack (&rows)[kLanes]) {
  WOODBURY_UNROLL
  for (Index i = 0; i < kLanes; ++i) {
    if ((i & Half) != 0) continue;
    const Pack first = rows[i], second = rows[i + Half];
#if WOODBURY_LANES == 8
    const PackBits lanes{0, 1, 2, 3, 4, 5, 6, 7},
        picks = lanes + (lanes & Half) * (kLanes / Half - 1);
    rows[i] = _mm512_permutex2var_pd(first, reinterpret_cast<__m512i>(picks), second);
    rows[i + Half] = _mm512_permutex2var_pd(first, reinterpret_cast<__m512i>(picks + Half), second);
#elif WOODBURY_LANES == 4
    rows[i] =
        Half == 2 ? _mm256_permute2f128_pd(first, second, 0x20) : _mm256_unpacklo_pd(first, second);
    rows[i + Half] =
        Half == 2 ? _mm256_permute2f128_pd(first, second, 0x31) : _mm256_unpackhi_pd(first, second);
#else
    rows[i] = Pack{first[0], second[0]};
    rows[i + Half] = Pack{first[1], second[1]};
#endif
  }
  if constexpr (Half > 1) transpose_blocks<Half / 2>(rows);
}

// A square of kLanes on a side.
WOODBURY_INLINE void copy_transposed(const double* from, Index from_step, double* to,
                                     Index to_step) {
  Pack rows[kLanes];
  WOODBURY_UNROLL
  for (Index i = 0; i < kLanes; ++i) rows[i] = load(from + i * from_step);
  transpose_blocks<kLanes / 2>(rows);
  WOODBURY_UNROLL
  for (Index i = 0; i < kLanes; ++i) store(to + i * to_step, rows[i]);
}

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
      Index k = 0;
      for (; depth_step == 1 && k + kLanes <= depth; k += kLanes) {
        for (Index i = 0; i < Width; i += kLanes)
          copy_transposed(from + (row + i) * step + k, step, to + row * depth + k * Width + i,
                          Width);
      }
      for (; k < depth; ++k) {
        WOODBURY_UNROLL
        for (Index i = 0; i < Width; ++i) {
          to[row * depth + k * Width + i] = from[(row + i) * step + k * depth_step];
        }
      }
    }
  }
  if (whole == count) return;
  double* panel = to + whole * depth;
  if (kHasMasks && step == 1) {
    for (Index k = 0; k < depth; ++k) {
      WOODBURY_UNROLL
      for (Index i = 0; i < Width; i += kLanes)
        store(panel + k * Width + i,
              load(from + whole + i + k * depth_step, lanes_below(count - whole - i)));
    }
    return;
  }
  std::memset(panel, 0, sizeof(double) * Width * depth);
  for (Index i = whole; i < count; ++i) {
    for (Index k = 0; k < depth; ++k)
      panel[k * Width + i - whole] = from[i * step + k * depth_step];
  }
}

// One register tile, of Packs * kLanes rows, of which `rows` and `columns` are in the result. A
// tile at the edge has the same arithmetic as any other, so that no result depends on how the
// product was cut into tasks.
template <Index Packs, Index Columns>
WOODBURY_INLINE void multiply_tile(const double* left, const double* right, Index depth,
                                   double scale, bool accumulate, double* result, Index stride,
                                   Index rows = Packs * kLanes, Index columns = Columns) {
  Pack sums[Columns][Packs] = {};
  WOODBURY_UNROLL
  for (Index j = 0; j < Columns; ++j) {
    WOODBURY_UNROLL
    for (Index i = 0; i < Packs * kLanes + 7; i += 8)
      __builtin_prefetch(result + std::min(j, columns - 1) * stride + std::min(i, rows - 1), 1);
  }
  _Pragma("GCC unroll 4") for (Index k = 0; k < depth; ++k) {
    if constexpr (kLanes == 8) {
      constexpr Index kStepsAhead = 6;
      WOODBURY_UNROLL
      for (Index i = 0; i < Packs; ++i)
        __builtin_prefetch(left + (k + kStepsAhead) * kTileRows + i * kLanes);
    }
    WOODBURY_UNROLL
    for (Index j = 0; j < Columns; ++j) {
      const Pack factor = broadcast(right[k * kTileColumns + j]);
      WOODBURY_UNROLL
      for (Index i = 0; i < Packs; ++i)
        sums[j][i] = multiply_add(load(left + k * kTileRows + i * kLanes), factor, sums[j][i]);
    }
  }
  WOODBURY_UNROLL
  for (Index j = 0; j < Columns; ++j) {
    WOODBURY_UNROLL
    for (Index i = 0; i < Packs; ++i) {
      if (j >= columns) break;
      double* cell = result + j * stride + i * kLanes;
      const Mask mask = lanes_below(rows - i * kLanes);
      store(cell,
            multiply_add(sums[j][i], broadcast(scale), accumulate ? load(cell, mask) : Pack{}),
            mask);
    }
  }
}

template <Index Columns>
void multiply_part(const double* left, const double* right, Index depth, double scale,
                   bool accumulate, double* result, Index stride, Index rows, Index columns) {
  if (rows <= kLanes) {
    multiply_tile<1, Columns>(left, right, depth, scale, accumulate, result, stride, rows, columns);
  } else if (rows <= 2 * kLanes) {
    multiply_tile<2, Columns>(left, right, depth, scale, accumulate, result, stride, rows, columns);
  } else {
    multiply_tile<3, Columns>(left, right, depth, scale, accumulate, result, stride, rows, columns);
  }
}

// Without masks, rows that end within a pack go through a buffer.
inline void multiply_edge(const double* left, const double* right, Index depth, double scale,
                          bool accumulate, double* result, Index stride, Index rows,
                          Index columns) {
  const auto multiply =
      columns <= kTileColumns / 2 ? multiply_part<kTileColumns / 2> : multiply_part<kTileColumns>;
  if (kHasMasks || rows % kLanes == 0)
    return multiply(left, right, depth, scale, accumulate, result, stride, rows, columns);
  double buffer[kTileRows * kTileColumns] = {};
  for (Index j = 0; accumulate && j < columns; ++j) {
    for (Index i = 0; i < rows; ++i) buffer[i + j * kTileRows] = result[i + j * stride];
  }
  multiply(left, right, depth, scale, true, buffer, kTileRows, rows, columns);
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
        multiply_tile<3, kTileColumns>(left_panel, right_panel, depth - zeros, task.scale,
                                       accumulate, result, task.stride);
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
