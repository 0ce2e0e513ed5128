#include "linear/summary.h"

#include <cmath>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/qr.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kBlockRows = 256;
// The Gram route loses about as many digits as the largest variance inflation factor has.
constexpr double kSafeInflation = 1e4;
// Below this many multiplications QR takes no time anyway.
constexpr Index kSmallWork = 2000000;

// A point near the means, which is exact for a constant column.
Vector provisional_means(const Columns& columns) {
  const Index sampled = std::min<Index>(columns.rows, 128);
  Vector means(columns.count());
  for (Index j = 0; j < columns.count(); ++j) {
    const double* values = columns.values[j];
    double sum = 0;
    for (Index i = 0; i < sampled; ++i) sum += values[i * columns.rows / sampled] - values[0];
    means[j] = values[0] + sum / static_cast<double>(sampled);
  }
  return means;
}

// Folds the weighted rows of [1, X - origin] into one square matrix for each part of the data.
template <typename Fold>
std::vector<Matrix> fold_rows(const Columns& columns, const ConstVectorView& weights,
                              const Fold& fold) {
  const Index width = columns.count() + 1;
  const auto fold_part = [&](Index begin, Index end) {
    Matrix total = Matrix::Zero(width, width);
    const Index height = width > 256 ? 2 * kBlockRows : kBlockRows;
    // An odd stride keeps the columns out of each other's cache sets.
    Matrix storage(height + 8, width);
    for (Index top = begin; top < end; top += height) {
      poll();
      auto block = storage.topRows(std::min(height, end - top));
      block.col(0).setOnes();
      columns.read(top, 0, block.rightCols(width - 1));
      if (weights.size() > 0) {
        const Eigen::ArrayXd roots = weights.segment(top, block.rows()).cwiseSqrt();
        for (Index j = 0; j < width; ++j) block.col(j).array() *= roots;
      }
      fold(total, block);
    }
    return total;
  };
  // With many columns the products themselves are threaded, and one square is enough.
  return parallel_parts(columns.rows, 16 * kBlockRows, fold_part, width > 512 ? 1 : 16);
}

bool factor_by_gram(const Columns& columns, const ConstVectorView& weights, Matrix& lower) {
  const std::vector<Matrix> parts =
      fold_rows(columns, weights, [](Matrix& total, const View& block) {
        add_product(total, transposed(block), plain(block), 1, Shape::kLower);
      });
  lower = parts[0];
  for (Index part = 1; part < length(parts); ++part) lower += parts[part];
  const Vector squares = lower.diagonal();
  if (!extend_cholesky(lower, 0)) return false;
  return row_squares(inverse_root(lower)).cwiseProduct(squares).maxCoeff() < kSafeInflation;
}

Matrix factor_by_qr(const Columns& columns, const ConstVectorView& weights) {
  std::vector<Matrix> parts = fold_rows(
      columns, weights, [](Matrix& total, const View& block) { absorb_rows(total, block); });
  for (Index part = 1; part < length(parts); ++part) {
    parts[part].transposeInPlace();
    absorb_rows(parts[0], parts[part]);
  }
  return parts[0];
}

}  // namespace

Summary summarise(Columns columns, const ConstVectorView& weights) {
  require(columns.rows > 0 && (weights.size() == 0 || weights.size() == columns.rows),
          "each row must have one weight");
  const Index count = columns.count();
  columns.origin = provisional_means(columns);
  columns.scale.setOnes();
  Matrix lower;
  const bool try_gram = columns.rows > count && columns.rows * count * count > kSmallWork;
  if (!try_gram || !factor_by_gram(columns, weights, lower)) lower = factor_by_qr(columns, weights);
  if (!lower.allFinite()) throw Refusal("squares_overflow");
  return {lower(0, 0) * lower(0, 0), columns.origin + lower.col(0).tail(count) / lower(0, 0),
          lower.bottomRightCorner(count, count), static_cast<double>(columns.rows),
          weights.array().log().sum()};
}

Record Summary::record() const {
  return Record::list({{"weight", weight},
                       {"means", means},
                       {"lower", lower},
                       {"count", count},
                       {"log_weights", log_weights}});
}

Summary read_summary(const Record& summary) {
  Summary result{summary["weight"].number(), summary["means"].vector(), summary["lower"].matrix(),
                 summary["count"].number(), summary["log_weights"].number()};
  require(result.lower.rows() == result.means.size() && result.lower.cols() == result.means.size(),
          "the parts of a summary must agree in size");
  return result;
}

ColumnMoments Summary::moments() const { return {means, row_squares(lower), weight, count}; }

Matrix Summary::triangle(bool intercept) const {
  Matrix result = lower;
  Matrix centre = std::sqrt(weight) * means.transpose();
  if (!intercept) absorb_rows(result, centre);
  return result;
}

Summary Summary::restricted(const std::vector<Index>& kept) const {
  if (length(kept) == means.size()) return *this;
  return {weight, take_rows(means, kept), triangle_of(take_rows(lower, kept).transpose()), count,
          log_weights};
}

Summary merge(Summary first, const Summary& second) {
  const Index count = first.means.size();
  require(
      second.means.size() == count && second.lower.rows() == count && second.lower.cols() == count,
      "summaries must have the same columns");
  const double weight = first.weight + second.weight;
  const Vector gap = second.means - first.means;
  Matrix rows(count + 1, count);
  rows.topRows(count) = second.lower.transpose();
  rows.row(count) = gap * std::sqrt(first.weight * second.weight / weight);
  absorb_rows(first.lower, rows);
  first.means += gap * (second.weight / weight);
  first.weight = weight;
  first.count += second.count;
  first.log_weights += second.log_weights;
  return first;
}

}  // namespace woodbury
