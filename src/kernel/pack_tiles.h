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

template <Pack (*Part)(Pack, double, double, bool)>
WOODBURY_INLINE void sum_over_features(const TileLayout layout, const FeatureSpan span,
                                       const double* multiplier, double scale, double* cells) {
  Index offset = 0;
  for (Index j = 0; j < layout.columns; j += kGranule) {
    const Index top = layout.first_row(j);
    const Index height = layout.rows - top;
    for (Index i = 0; i < height; i += kLanes) {
      const Mask mask = lanes_below(height - i);
      Pack sums[kGranule] = {};
      for (Index k = 0; k < span.count; ++k) {
        const Pack row = load(span.rows + k * layout.rows + top + i, mask);
        const double* column = span.columns + k * layout.columns + j;
        if (span.is_level[k] != 0) {
          WOODBURY_UNROLL
          for (Index c = 0; c < kGranule; ++c)
            sums[c] += Part(row, column[c], span.scales[k], true);
        } else {
          WOODBURY_UNROLL
          for (Index c = 0; c < kGranule; ++c)
            sums[c] += Part(row, column[c], span.scales[k], false);
        }
      }
      WOODBURY_UNROLL
      for (Index c = 0; c < kGranule; ++c) {
        const Index cell = offset + c * height + i;
        store(cells + cell,
              sums[c] * (multiplier != nullptr ? load(multiplier + cell, mask) : broadcast(scale)),
              mask);
      }
    }
    offset += kGranule * height;
  }
}

inline void distances(const TileLayout& layout, const FeatureSpan& span, const double* multiplier,
                      double* cells) {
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
