// The vector loops under kernel tiles, as a table that is picked at run time.
#pragma once

#include "kernel/profile.h"

namespace woodbury {

// Tiles are padded to multiples of this in both directions.
constexpr Index kGranule = 4;

// Cells are stored a column after another. A lower tile leaves out the granules above its
// diagonal, so that loops over cells stay contiguous and do half the work.
struct TileLayout {
  Index rows = 0;
  Index columns = 0;
  bool lower = false;

  Index first_row(Index column) const { return lower ? column - column % kGranule : 0; }
  Index cells() const { return lower ? rows * (rows + kGranule) / 2 : rows * columns; }
};

// Consecutive features of a tile's points, stored a feature after another.
struct FeatureSpan {
  const double* rows;
  const double* columns;
  const double* scales;
  // Where this is not zero the feature is a level, and two that differ do so by 1.
  const char* is_level;
  Index count;
};

struct TileRoutines {
  // cells = r2 over the span, times `multiplier` unless that is null.
  void (*distances)(const TileLayout& layout, const FeatureSpan& span, const double* multiplier,
                    double* cells);
  // cells = scale * the inner product over the span; levels count 1 where they are equal.
  void (*inner_products)(const TileLayout& layout, const FeatureSpan& span, double scale,
                         double* cells);
  Formulas formulas;
  // result = first * second, cell by cell.
  void (*multiply)(double* result, const double* first, const double* second, Index cells);
  // row_sums += scale * tile * right and, unless `left` is null, column_sums += scale * tile' *
  // left. For a lower tile the second product leaves out the granules on the diagonal.
  void (*apply)(const TileLayout& layout, const double* cells, double scale, const double* right,
                double* row_sums, const double* left, double* column_sums);
  // The row and column sums of cells * (row feature - column feature), for a full tile.
  void (*difference_sums)(const TileLayout& layout, const double* cells, const double* row_feature,
                          const double* column_feature, double* row_sums, double* column_sums);
};

TileRoutines portable_tile_routines();
TileRoutines avx2_tile_routines();
TileRoutines avx512_tile_routines();

}  // namespace woodbury
