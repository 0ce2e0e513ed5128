#include "linear/columns.h"

#include <atomic>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/routines.h"
#include "support/large_matrix.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

constexpr Index kCellsInTask = 1 << 18;
constexpr Index kColumnBlock = 1024;

// Runs body(column) for every column, in tasks of a useful size.
template <typename Body>
void for_each_column(const Columns& columns, const Body& body) {
  parallel_blocks(columns.count(), 1 + kCellsInTask / (columns.rows + 1),
                  [&](Index first, Index count) {
                    for (Index j = first; j < first + count; ++j) body(j);
                  });
}

Matrix column_block(const Columns& columns, Index first) {
  Matrix block(columns.rows, std::min(kColumnBlock, columns.count() - first));
  columns.read(0, first, block);
  return block;
}

}  // namespace

void Columns::read(Index top, Index first, View block) const {
  // A short run ends before the processor foresees it, so the next one is fetched meanwhile.
  constexpr Index kShortRun = 512, kCacheLine = 8;
  const Index height = block.rows();
  for (Index j = 0; j < block.cols(); ++j) {
    if (height <= kShortRun && height < rows && j + 1 < block.cols()) {
      for (Index i = 0; i < height; i += kCacheLine)
        __builtin_prefetch(values[first + j + 1] + top + i);
    }
    block.col(j) =
        (raw(first + j).segment(top, height).array() - origin[first + j]) * scale[first + j];
  }
}

Columns append(Columns columns, const ConstView& more) {
  require(more.rows() == columns.rows, "all columns must have the same rows");
  for (Index j = 0; j < more.cols(); ++j) {
    columns.values.push_back(more.data() + j * more.outerStride());
  }
  columns.origin.conservativeResizeLike(Vector::Zero(columns.count()));
  columns.scale.conservativeResizeLike(Vector::Ones(columns.count()));
  return columns;
}

Columns read_columns(const Record& columns) {
  Columns result;
  result.rows = columns["rows"].count();
  require(result.rows >= 0, "columns must have a number of rows");
  for (const Record::Field& block : columns["blocks"].fields()) {
    const ConstMap values = block.second.matrix();
    require(values.rows() == result.rows, "all columns must have the same rows");
    for (Index j = 0; j < values.cols(); ++j) {
      result.values.push_back(values.data() + j * values.rows());
    }
  }
  const auto each = [&](const Record& values, double fallback) -> Vector {
    if (!values.present()) return Vector::Constant(result.count(), fallback);
    require(values.vector().size() == result.count(),
            "each column must have one origin and one scale");
    return values.vector();
  };
  result.origin = each(columns["origin"], 0);
  result.scale = each(columns["scale"], 1);
  return result;
}

Columns columns_of(Matrix values) {
  Columns none;
  none.rows = values.rows();
  none.storage = std::move(values);
  return append(none, none.storage.matrix());
}

Columns select(const Columns& columns, const std::vector<Index>& kept) {
  Columns result{{}, columns.rows, Vector(length(kept)), Vector(length(kept)), columns.storage};
  for (Index k = 0; k < length(kept); ++k) {
    require(kept[k] >= 0 && kept[k] < columns.count(), "kept columns must exist");
    result.values.push_back(columns.values[kept[k]]);
    result.origin[k] = columns.origin[kept[k]];
    result.scale[k] = columns.scale[kept[k]];
  }
  return result;
}

Matrix to_matrix(const Columns& columns) {
  Matrix matrix = large_matrix(columns.rows, columns.count());
  read_all(columns, matrix);
  return matrix;
}

bool all_finite(const Columns& columns) {
  std::atomic<bool> finite{true};
  for_each_column(columns, [&](Index j) {
    // Zero times a number is zero, unless the number is infinite or missing.
    if ((columns.raw(j) * 0.0).sum() != 0) finite = false;
  });
  return finite;
}

void read_all(const Columns& columns, View matrix) {
  for_each_column(columns, [&](Index j) { columns.read(0, j, matrix.middleCols(j, 1)); });
}

ColumnMoments column_moments(const Columns& columns, const ConstVectorView& weights) {
  require(columns.rows > 0 && (weights.size() == 0 || weights.size() == columns.rows),
          "each row must have one weight");
  // Both passes over a stretch find it in the cache.
  constexpr Index kStretch = 2048;
  const bool is_weighted = weights.size() > 0;
  const Vector ones = Vector::Ones(is_weighted ? 0 : std::min(kStretch, columns.rows));
  const auto count = static_cast<double>(columns.rows);
  ColumnMoments moments{Vector(columns.count()), Vector(columns.count()),
                        is_weighted ? weights.sum() : count, count};
  for_each_column(columns, [&](Index j) {
    const double first = columns.values[j][0];
    double total = 0, mean = 0, squares = 0;
    for (Index top = 0; top < columns.rows; top += kStretch) {
      const Index size = std::min(kStretch, columns.rows - top);
      const ConstVectorMap own(is_weighted ? weights.data() + top : ones.data(), size);
      const ConstVectorMap values(columns.values[j] + top, size);
      const double weight = is_weighted ? own.sum() : static_cast<double>(size);
      if (weight == 0) continue;
      const double centre = ((values.array() - first) * own.array()).sum() / weight;
      const double share = weight / (total + weight);
      squares += ((values.array() - first - centre).square() * own.array()).sum();
      if (total > 0) squares += total * share * square(centre - mean);
      mean += share * (centre - mean);
      total += weight;
    }
    moments.means[j] = first + mean;
    moments.squares[j] = squares;
  });
  return moments;
}

Vector ColumnMoments::sds(bool intercept) const {
  // Squares of values below this are close to underflow.
  constexpr double kTiny = 1e-140;
  Vector result(means.size());
  for (Index j = 0; j < means.size(); ++j) {
    if (means[j] != 0 && std::abs(means[j]) < kTiny && squares[j] < square(kTiny)) {
      throw Refusal("squares_vanish");
    }
    double total = squares[j] <= weight * square(kRounding * means[j]) ? 0 : squares[j];
    if (!intercept) total += weight * square(means[j]);
    result[j] = std::sqrt(total / weight * count / std::max(count - 1, 1.0));
  }
  return result;
}

Vector combine(const Columns& columns, const ConstVectorView& coefficients) {
  require(coefficients.size() == columns.count(), "each column must have one coefficient");
  Vector result = Vector::Zero(columns.rows);
  parallel_blocks(columns.rows, 4096, [&](Index top, Index count) {
    for (Index j = 0; j < columns.count(); ++j) {
      result.segment(top, count).array() +=
          (columns.raw(j).segment(top, count).array() - columns.origin[j]) *
          (columns.scale[j] * coefficients[j]);
    }
  });
  return result;
}

Vector correlate(const Columns& columns, const ConstVectorView& vector) {
  require(vector.size() == columns.rows, "each row must have one value");
  Vector result(columns.count());
  for_each_column(columns, [&](Index j) {
    result[j] =
        ((columns.raw(j).array() - columns.origin[j]) * vector.array()).sum() * columns.scale[j];
  });
  return result;
}

Matrix row_products(const Columns& first, const Columns& second) {
  require(first.count() == second.count(), "both sets of rows must have the same columns");
  Matrix result = Matrix::Zero(first.rows, second.rows);
  for (Index j = 0; j < first.count(); j += kColumnBlock) {
    add_product(result, plain(column_block(first, j)), transposed(column_block(second, j)));
  }
  return result;
}

Matrix row_gram(const Columns& columns) {
  Matrix result = Matrix::Zero(columns.rows, columns.rows);
  for (Index j = 0; j < columns.count(); j += kColumnBlock) {
    const Matrix block = column_block(columns, j);
    add_product(result, plain(block), transposed(block), 1, Shape::kLower);
  }
  mirror_lower(result);
  return result;
}

Matrix gram_product(const Columns& columns, const ConstView& vectors) {
  require(vectors.rows() == columns.rows, "each row must have one value");
  // Each part has sums of its own, which this many columns outweigh.
  constexpr Index kLeastInPart = 256;
  const Index step = 3 * (1 + kCellsInTask / columns.rows);
  Matrix result(columns.rows, vectors.cols());
  for (Index first = 0; first < vectors.cols(); first += kProjectedVectors) {
    const Index count = std::min(kProjectedVectors, vectors.cols() - first);
    Matrix padded = Matrix::Zero(columns.rows, kProjectedVectors);
    padded.leftCols(count) = vectors.middleCols(first, count);
    const auto project_part = [&](Index begin, Index end) {
      Matrix sums = Matrix::Zero(columns.rows, kProjectedVectors);
      for (Index j = begin; j < end; j += step) {
        poll();
        routines().project({&columns.values[j], &columns.origin[j], &columns.scale[j],
                            std::min(step, end - j), columns.rows, padded.data(), sums.data()});
      }
      return sums;
    };
    result.middleCols(first, count) =
        parallel_sum(columns.count(), kLeastInPart, project_part, 8).leftCols(count);
  }
  return result;
}

Vector solved_row_squares(const Columns& columns, double constant, const ConstView& lower,
                          const RowVisitor& visit) {
  const Index width = std::max(lower.rows(), columns.count());
  require(width <= columns.count() + 1, "the factor must match the columns");
  Vector squares(columns.rows);
  parallel_blocks(columns.rows, lower.size() > 0 ? 240 : 24, [&](Index top, Index count) {
    Matrix block(count, width);
    block.leftCols(width - columns.count()).setConstant(constant);
    columns.read(top, 0, block.rightCols(columns.count()));
    if (visit) visit(top, block);
    if (lower.size() > 0) solve_rows(block, lower);
    squares.segment(top, count) = row_squares(block);
  });
  return squares;
}

}  // namespace woodbury
