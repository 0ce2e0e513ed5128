// Cholesky factors and triangular solves of matrices that fit in cache, a panel of columns at a
// time and without packing. Include between pack_begin.h and pack_end.h.
#pragma once

namespace woodbury {
namespace {

// Columns [first, first + Width) of a lower triangle, and their inverse diagonal.
struct Panel {
  const double* lower;
  Index stride;
  Index first;
  double inverse[4];
};

// A panel's corner is four rows high, or two packs of two.
using Corner = double __attribute__((vector_size(kLanes > 2 ? 32 : 16)));

template <typename Value>
WOODBURY_INLINE Value multiply_subtract(Value first, double second, Value sum) {
  return multiply_add<Value>(-first, second - Value{}, sum);
}

template <bool IsMasked, typename Value>
WOODBURY_INLINE Value load_rows(const double* from, bool is_last, Mask last) {
  if constexpr (IsMasked) {
    if (is_last) return load(from, last);
  }
  return load<Value>(from);
}

// Removes the earlier columns' part from Count values down each column of the panel and, if
// Solve, substitutes forward through the panel's own triangle. If IsMasked, only the `last` lanes
// of the last value count.
template <typename Value, Index Count, Index Width, bool Solve, bool IsMasked = false>
WOODBURY_INLINE void reduce_rows(double* values, Index stride, const Panel& panel, Mask last = {}) {
  constexpr Index kBytes = sizeof(Value), kStep = kBytes / sizeof(double), kColumnsAhead = 8;
  const double* lower = panel.lower + panel.first;
  double* target = values + panel.first * stride;
  Value sums[Width][Count];
  WOODBURY_UNROLL
  for (Index j = 0; j < Width; ++j) {
    WOODBURY_UNROLL
    for (Index i = 0; i < Count; ++i)
      sums[j][i] =
          load_rows<IsMasked, Value>(target + j * stride + i * kStep, i + 1 == Count, last);
  }
  for (Index k = 0; k < panel.first; ++k, lower += panel.stride, values += stride) {
    // Columns lie too far apart for the processor to foresee them.
    if constexpr (Count * kStep >= 8) {
      __builtin_prefetch(values + kColumnsAhead * stride);
      __builtin_prefetch(values + kColumnsAhead * stride + Count * kStep - 1);
    }
    Value own[Count];
    WOODBURY_UNROLL
    for (Index i = 0; i < Count; ++i)
      own[i] = load_rows<IsMasked, Value>(values + i * kStep, i + 1 == Count, last);
    WOODBURY_UNROLL
    for (Index j = 0; j < Width; ++j) {
      WOODBURY_UNROLL
      for (Index i = 0; i < Count; ++i)
        sums[j][i] = multiply_subtract(own[i], lower[j], sums[j][i]);
    }
  }
  WOODBURY_UNROLL
  for (Index j = 0; j < Width; ++j) {
    WOODBURY_UNROLL
    for (Index i = 0; i < Count; ++i) {
      if constexpr (Solve) {
        WOODBURY_UNROLL
        for (Index k = 0; k < j; ++k)
          sums[j][i] = multiply_subtract(sums[k][i], lower[j + k * panel.stride], sums[j][i]);
        sums[j][i] *= panel.inverse[j];
      }
      if constexpr (IsMasked) {
        if (i + 1 == Count) {
          store(target + j * stride + i * kStep, sums[j][i], last);
          continue;
        }
      }
      store(target + j * stride + i * kStep, sums[j][i]);
    }
  }
}

// The rows that fill at most Count packs.
template <Index Count, Index Width>
WOODBURY_INLINE void solve_rest(double* values, Index stride, Index rows, const Panel& panel) {
  constexpr Index kBefore = (Count - 1) * kLanes;
  if (rows > kBefore + (kHasMasks ? 0 : kLanes - 1)) {
    reduce_rows<Pack, Count, Width, true, kHasMasks>(values, stride, panel,
                                                     lanes_below(rows - kBefore));
  } else if constexpr (Count > 1) {
    solve_rest<Count - 1, Width>(values, stride, rows, panel);
  }
}

template <Index Width>
void solve_panel(double* values, Index stride, Index rows, const Panel& panel) {
  // As many accumulators as leave room for their operands.
  constexpr Index kPacks = kLanes == 8 ? 5 : 3;
  Index row = 0;
  for (; row + kPacks * kLanes <= rows; row += kPacks * kLanes)
    reduce_rows<Pack, kPacks, Width, true>(values + row, stride, panel);
  solve_rest<kHasMasks ? kPacks : kPacks - 1, Width>(values + row, stride, rows - row, panel);
  for (row = kHasMasks ? rows : rows - rows % kLanes; row < rows; ++row)
    reduce_rows<double, 1, Width, true>(values + row, stride, panel);
}

template <Index Width>
bool factorise_panel(double* matrix, Index stride, Index rows, Index first) {
  Panel panel{matrix, stride, first, {}};
  if constexpr (Width == 4) {
    reduce_rows<Corner, 4 * sizeof(double) / sizeof(Corner), Width, false>(matrix + first, stride,
                                                                           panel);
  } else {
    reduce_rows<double, Width, Width, false>(matrix + first, stride, panel);
  }
  double* corner = matrix + first + first * stride;
  WOODBURY_UNROLL
  for (Index j = 0; j < Width; ++j) {
    WOODBURY_UNROLL
    for (Index i = j; i < Width; ++i) {
      double cell = corner[i + j * stride];
      WOODBURY_UNROLL
      for (Index k = 0; k < j; ++k) cell -= corner[i + k * stride] * corner[j + k * stride];
      if (i == j) {
        if (!(cell > 0 && cell < HUGE_VAL)) return false;
        const double root = std::sqrt(cell);
        corner[j + j * stride] = root;
        panel.inverse[j] = 1 / root;
      } else {
        corner[i + j * stride] = cell * panel.inverse[j];
      }
    }
  }
  solve_panel<Width>(matrix + first + Width, stride, rows - first - Width, panel);
  return true;
}

inline bool factorise(double* matrix, Index stride, Index rows, Index columns) {
  Index first = 0;
  for (; first + 4 <= columns; first += 4) {
    if (!factorise_panel<4>(matrix, stride, rows, first)) return false;
  }
  switch (columns - first) {
    case 1:
      return factorise_panel<1>(matrix, stride, rows, first);
    case 2:
      return factorise_panel<2>(matrix, stride, rows, first);
    case 3:
      return factorise_panel<3>(matrix, stride, rows, first);
    default:
      return true;
  }
}

inline void solve(double* values, Index stride, Index rows, const double* lower, Index lower_stride,
                  Index columns) {
  for (Index first = 0; first < columns; first += 4) {
    const Index width = std::min<Index>(4, columns - first);
    Panel panel{lower, lower_stride, first, {}};
    for (Index j = 0; j < width; ++j)
      panel.inverse[j] = 1 / lower[(first + j) * (lower_stride + 1)];
    switch (width) {
      case 1:
        solve_panel<1>(values, stride, rows, panel);
        break;
      case 2:
        solve_panel<2>(values, stride, rows, panel);
        break;
      case 3:
        solve_panel<3>(values, stride, rows, panel);
        break;
      default:
        solve_panel<4>(values, stride, rows, panel);
    }
  }
}

}  // namespace
}  // namespace woodbury
