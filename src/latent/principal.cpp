#include "latent/principal.h"

#include "linalg/product.h"
#include "linalg/routines.h"
#include "linalg/spectrum.h"
#include "linear/sparse_columns.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

Matrix leading_vectors(const Matrix& gram, Index count, double tolerance) {
  // Lanczos beats a full solution while few of many values are wanted.
  constexpr Index kRowsForLanczos = 10;
  constexpr Index kLeastForLanczos = 64;
  if (gram.rows() <= std::max(kLeastForLanczos, kRowsForLanczos * count))
    return dense_spectrum(gram, count).vectors;
  const auto apply = [&](const ConstView& block) { return product(plain(gram), plain(block)); };
  return leading_spectrum(apply, gram.rows(), count, kThinColumns, tolerance).vectors;
}

Principal from_axes(const Columns& data, Matrix axes) {
  const Index count = axes.cols();
  Principal found{{}, std::move(axes), Matrix(data.rows, count), 0};
  // Whole rows, few enough to stay in the cache between their two products.
  const Index height =
      std::clamp<Index>(round_up((1 << 18) / data.count(), kTileMultiple), kTileMultiple, 240);
  found.leftover = parallel_sum(data.rows, 2 * height, [&](Index begin, Index end) {
    Matrix storage(std::min(height, end - begin), data.count());
    double sum = 0;
    for (Index top = begin; top < end; top += height) {
      poll();
      auto block = storage.topRows(std::min(height, end - top));
      auto scores = found.scores.middleRows(top, block.rows());
      data.read(top, 0, block);
      set_product(scores, plain(block), plain(found.axes));
      add_product(block, plain(scores), transposed(found.axes), -1);
      sum += block.squaredNorm();
    }
    return sum;
  });
  found.squares = found.scores.colwise().squaredNorm();
  return found;
}

// From the left singular vectors.
Principal from_positions(const Columns& data, const Matrix& left) {
  // A difference that is this share of the total has lost three digits.
  constexpr double kLeastByDifference = 1e-3;
  Matrix right(left.cols(), data.count());
  const double total = parallel_sum(data.count(), 4 * kTileMultiple, [&](Index begin, Index end) {
    Matrix storage(data.rows, std::min(kTileMultiple, end - begin));
    double sum = 0;
    for (Index first = begin; first < end; first += kTileMultiple) {
      poll();
      auto block = storage.leftCols(std::min(kTileMultiple, end - first));
      data.read(0, first, block);
      sum += routines().dot(block.data(), block.data(), block.size());
      set_product(right.middleCols(first, block.cols()), transposed(left), plain(block));
    }
    return sum;
  });
  const Vector squares = row_squares(right);
  Matrix axes = right.transpose();
  for (Index k = 0; k < axes.cols(); ++k) axes.col(k).normalize();
  const double leftover = total - squares.sum();
  if (!(leftover > kLeastByDifference * total)) return from_axes(data, std::move(axes));
  return {squares, std::move(axes), left * squares.cwiseSqrt().asDiagonal(), leftover};
}

// Lanczos runs on the shorter side, since it keeps all its vectors.
Principal sparse_axes(const SparseColumns& data, const ColumnMoments& moments, Index count,
                      double tolerance) {
  require(count > 0 && count <= std::min(data.rows, data.count()),
          "the number of axes must be within the data's size");
  const auto apply = [&](const ConstView& block) { return data.gram_times(block); };
  Principal found{};
  found.axes =
      leading_spectrum(apply, std::min(data.rows, data.count()), count, kSideBySide, tolerance)
          .vectors;
  if (data.rows < data.count()) {
    found.axes = data.transposed_times(found.axes);
    for (Index k = 0; k < count; ++k) found.axes.col(k).normalize();
  }
  found.scores = data.times(found.axes);
  found.squares = found.scores.colwise().squaredNorm();
  const Eigen::ArrayXd totals =
      moments.squares.array() + moments.count * (moments.means - data.origin).array().square();
  found.leftover = (totals * data.scale.array().square()).sum() - found.squares.sum();
  return found;
}

template <typename Data>
Data rescaled(Data data, const Vector& scale) {
  require(scale.size() == 0 || scale.size() == data.count(), "each column must have one scale");
  if (scale.size() > 0) data.scale.array() *= scale.array();
  return data;
}

}  // namespace

Matrix column_gram(const Columns& data) {
  constexpr Index kColumnsInTask = 32;
  const Index height = std::min(data.rows, 6 * kDepthBlock);
  Matrix gram = Matrix::Zero(data.count(), data.count()), storage(height, data.count());
  for (Index top = 0; top < data.rows; top += height) {
    auto block = storage.topRows(std::min(height, data.rows - top));
    parallel_blocks(data.count(), kColumnsInTask, [&](Index first, Index count) {
      data.read(top, first, block.middleCols(first, count));
    });
    add_product(gram, transposed(block), plain(block), 1, Shape::kLower);
  }
  mirror_lower(gram);
  return gram;
}

AxesFinder dense_axes(Columns data) {
  return [data = std::move(data)](const AxesRequest& request) {
    return principal_axes(rescaled(data, request.scale), request.count, request.tolerance);
  };
}

AxesFinder read_axes(const Record& columns) {
  if (!is_sparse(columns)) return dense_axes(read_columns(columns));
  const SparseColumns data(columns);
  return [data, moments = data.moments()](const AxesRequest& request) {
    return sparse_axes(rescaled(data, request.scale), moments, request.count, request.tolerance);
  };
}

Principal principal_axes(const Columns& data, Index count, double tolerance) {
  const Index size = std::min(data.rows, data.count());
  require(count > 0 && count <= size, "the number of axes must be within the data's size");
  // Lanczos takes some tens of passes over the data, so beyond this many rows and columns for each
  // axis it is cheaper than forming a Gram matrix.
  constexpr Index kSizeToSkipGram = 150;
  if (size > kSizeToSkipGram * round_up(count, 4)) {
    const auto apply = [&](const ConstView& block) { return gram_product(data, block); };
    return from_positions(
        data, leading_spectrum(apply, data.rows, count, kProjectedVectors, tolerance).vectors);
  }
  if (data.count() > data.rows)
    return from_positions(data, leading_vectors(row_gram(data), count, tolerance));
  return from_axes(data, leading_vectors(column_gram(data), count, tolerance));
}

}  // namespace woodbury
