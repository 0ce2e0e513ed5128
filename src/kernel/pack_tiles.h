// Loops over the cells of a tile, a granule of columns at a time.
// Include between pack_begin.h and pack_end.h.
#pragma once

namespace woodbury {
namespace {

// Differences come before scaling and squaring, so time stamps lose no digits.
WOODBURY_INLINE Pack distance_part(Pack row, double column, double scale, bool is_level) {
  if (is_level) return row != column ? broadcast(scale * scale) : Pack{};
  const Pack difference = (row - column) * scale;
  return difference * difference;
}

WOODBURY_INLINE Pack inner_part(Pack row, double column, double /*scale*/, bool is_level) {
  if (is_level) return row == column ? broadcast(1) : Pack{};
  return row * column;
}

using PartOfSum = Pack (*)(Pack, double, double, bool);

// Packs of rows from `row` on, in the granule of columns from `column` on, whose first cell is at
// `cell`. Only a single pack may be partial.
template <PartOfSum Part, Index Packs>
WOODBURY_INLINE void sum_block(const TileLayout& layout, const FeatureSpan& span,
                               const double* multiplier, double scale, double* cells, Index cell,
                               Index row, Index column) {
  const Index height = layout.rows - layout.first_row(column);
  const Mask mask = lanes_below(layout.rows - row);
  Pack sums[kGranule][Packs] = {};
  for (Index k = 0; k < span.count; ++k) {
    Pack rows[Packs];
    WOODBURY_UNROLL
    for (Index i = 0; i < Packs; ++i)
      rows[i] = load(span.rows + k * layout.rows + row + i * kLanes, mask);
    const double* columns = span.columns + k * layout.columns + column;
    const auto add = [&](bool is_level) __attribute__((always_inline)) {
      WOODBURY_UNROLL
      for (Index n = 0; n < kGranule * Packs; ++n)
        sums[n / Packs][n % Packs] +=
            Part(rows[n % Packs], columns[n / Packs], span.scales[k], is_level);
    };
    span.is_level[k] != 0 ? add(true) : add(false);
  }
  WOODBURY_UNROLL
  for (Index n = 0; n < kGranule * Packs; ++n) {
    const Index at = cell + n / Packs * height + n % Packs * kLanes;
    store(cells + at,
          sums[n / Packs][n % Packs] *
              (multiplier != nullptr ? load(multiplier + at, mask) : broadcast(scale)),
          mask);
  }
}

template <PartOfSum Part>
WOODBURY_INLINE void sum_over_features(const TileLayout layout, const FeatureSpan span,
                                       const double* multiplier, double scale, double* cells) {
  Index offset = 0;
  for (Index j = 0; j < layout.columns; j += kGranule) {
    const Index top = layout.first_row(j);
    Index i = top;
    for (; i + 2 * kLanes <= layout.rows; i += 2 * kLanes)
      sum_block<Part, 2>(layout, span, multiplier, scale, cells, offset + i - top, i, j);
    for (; i < layout.rows; i += kLanes)
      sum_block<Part, 1>(layout, span, multiplier, scale, cells, offset + i - top, i, j);
    offset += kGranule * (layout.rows - top);
  }
}

inline void distances(const TileLayout& layout, const FeatureSpan& span, const double* multiplier,
                      double* cells) {
  // The derivative by one length scale, for which the compiler then drops the loop and its tests.
  if (span.count == 1 && span.is_level[0] == 0 && multiplier != nullptr) {
    constexpr char kIsLevel = 0;
    const double scale = span.scales[0];
    return sum_over_features<distance_part>(layout, {span.rows, span.columns, &scale, &kIsLevel, 1},
                                            multiplier, 1, cells);
  }
  sum_over_features<distance_part>(layout, span, multiplier, 1, cells);
}

inline void inner_products(const TileLayout& layout, const FeatureSpan& span, double scale,
                           double* cells) {
  sum_over_features<inner_part>(layout, span, nullptr, scale, cells);
}

inline void multiply(double* result, const double* first, const double* second, Index cells) {
  for (Index i = 0; i < cells; i += kLanes) {
    const Mask mask = lanes_below(cells - i);
    store(result + i, load(first + i, mask) * load(second + i, mask), mask);
  }
}

inline void apply(const TileLayout& shape, const double* cells, double scale, const double* right,
                  double* row_sums, const double* left, double* column_sums) {
  const TileLayout layout = shape;
  for (Index j = 0; j < layout.columns; j += kGranule) {
    const Index top = layout.first_row(j);
    const Index height = layout.rows - top;
    const Index below_diagonal = layout.lower ? kGranule : 0;
    Pack factors[kGranule];
    Pack sums[kGranule] = {};
    WOODBURY_UNROLL
    for (Index c = 0; c < kGranule; ++c) factors[c] = broadcast(scale * right[j + c]);
    for (Index i = 0; i < height; i += kLanes) {
      const Mask mask = lanes_below(height - i);
      const Pack weight =
          left != nullptr ? load(left + top + i, lanes_from(below_diagonal - i, mask)) : Pack{};
      Pack sum = load(row_sums + top + i, mask);
      WOODBURY_UNROLL
      for (Index c = 0; c < kGranule; ++c) {
        const Pack cell = load(cells + c * height + i, mask);
        sum += cell * factors[c];
        sums[c] += cell * weight;
      }
      store(row_sums + top + i, sum, mask);
    }
    if (left != nullptr) {
      WOODBURY_UNROLL
      for (Index c = 0; c < kGranule; ++c) column_sums[j + c] += scale * lane_sum(sums[c]);
    }
    cells += kGranule * height;
  }
}

inline void difference_sums(const TileLayout& shape, const double* cells, const double* row_feature,
                            const double* column_feature, double* row_sums, double* column_sums) {
  const TileLayout layout = shape;
  std::fill_n(row_sums, layout.rows, 0.0);
  for (Index j = 0; j < layout.columns; j += kGranule) {
    Pack sums[kGranule] = {};
    for (Index i = 0; i < layout.rows; i += kLanes) {
      const Mask mask = lanes_below(layout.rows - i);
      const Pack row = load(row_feature + i, mask);
      Pack sum = load(row_sums + i, mask);
      WOODBURY_UNROLL
      for (Index c = 0; c < kGranule; ++c) {
        const Pack part =
            load(cells + (j + c) * layout.rows + i, mask) * (row - column_feature[j + c]);
        sum += part;
        sums[c] += part;
      }
      store(row_sums + i, sum, mask);
    }
    WOODBURY_UNROLL
    for (Index c = 0; c < kGranule; ++c) column_sums[j + c] = lane_sum(sums[c]);
  }
}

}  // namespace
}  // namespace woodbury
