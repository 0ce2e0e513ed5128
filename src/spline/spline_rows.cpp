#include "spline/spline_rows.h"

#include "support/parallel.h"

namespace woodbury {
namespace {
constexpr Index kRowsInSplineTask = 4096;
}

SplineSums& SplineSums::operator+=(const SplineSums& other) {
  require(products.rows() == other.products.rows() && products.cols() == other.products.cols(),
          "the sums must match the grid");
  products += other.products;
  count += other.count;
  log_precisions += other.log_precisions;
  return *this;
}

SplineSums SplineSums::scaled(double factor) const {
  return {products / factor, count, log_precisions - count * std::log(factor)};
}

Record SplineSums::record(const Grid& grid) const {
  return Record::list({{"products", products},
                       {"count", count},
                       {"log_precisions", log_precisions},
                       {"grid", grid.record()}});
}

SplineSums SplineSums::read(const Kernel& kernel, const Record& stored, const Grid& grid) {
  const ConstMap products = stored["products"].matrix();
  Rows places = Grid(kernel, stored["grid"]).places_in(grid);
  require(products.rows() > length(places) && products.rows() == products.cols(),
          "the sums must match the grid");
  const Index size = grid.size() + products.rows() - length(places);
  for (Index place = grid.size(); place < size; ++place) places.push_back(static_cast<int>(place));
  SplineSums sums{Matrix::Zero(size, size), stored["count"].number(),
                  stored["log_precisions"].number()};
  for (Index j = 0; j < products.cols(); ++j) {
    for (Index i = j; i < products.rows(); ++i)
      sums.products(places[i], places[j]) = products(i, j);
  }
  return sums;
}

Record add_spline_sums(const Kernel& kernel, const Record& first, const Record& second) {
  const Grid grid = Grid(kernel, first["grid"]).covering(Grid(kernel, second["grid"]).nodes());
  return (SplineSums::read(kernel, first, grid) += SplineSums::read(kernel, second, grid))
      .record(grid);
}

SplineRows::SplineRows(const Grid& grid, const ProcessRows& rows, const Matrix& response,
                       const Rows& pools)
    : grid_(grid), rows_(rows), response_(response), pools_(pools), splines_(grid.size()) {
  require(response.rows() == (pools.empty() ? rows.count() : length(pools)),
          "the inputs and the response must have the same rows");
}

template <typename Visit>
void SplineRows::for_each(Index begin, Index end, const Visit& visit) const {
  const Index width = grid_.width(), flat = rows_.flat_columns.cols();
  Rows places(width + size() - splines_);
  Vector weights(length(places));
  for (Index k = width; k < length(places); ++k) places[k] = static_cast<int>(splines_ + k - width);
  for (Index i = begin; i < end; ++i) {
    if (i % kRowsInSplineTask == 0) poll();
    const Index row = pools_.empty() ? i : pools_[i];
    grid_.locate(rows_.inputs, row, places.data(), weights.data());
    for (Index k = 0; k < flat; ++k) weights[width + k] = rows_.flat_columns(row, k);
    for (Index k = 0; k < response_.cols(); ++k) weights[width + flat + k] = response_(i, k);
    visit(i, places, weights);
  }
}

SplineSums SplineRows::sum(const Vector& precisions) const {
  const auto sum_part = [&](Index begin, Index end) {
    SplineSums sums{Matrix::Zero(size(), size()), static_cast<double>(end - begin)};
    double last = 1, last_log = 0;
    const Index stride = size();
    for_each(begin, end, [&](Index i, const Rows& places, const Vector& weights) {
      const double precision = precisions.size() > 0 ? precisions[i] : 1;
      if (precision != last) last_log = std::log(last = precision);
      sums.log_precisions += last_log;
      const int* at = places.data();
      const double* values = weights.data();
      // A run of four neighbouring coefficients goes at once, a little into the upper triangle.
      for (Index b = 0, count = weights.size(); b < count;) {
        double* row = &sums.products(at[b], 0);
        if (b + 3 < count && at[b + 3] == at[b] + 3) {
          const Eigen::Vector4d run = precision * Eigen::Vector4d::Map(values + b);
          b += 4;
          for (Index a = 0; a < b; ++a)
            Eigen::Vector4d::Map(row + at[a] * stride) += values[a] * run;
        } else {
          const double own = precision * values[b++];
          for (Index a = 0; a < b; ++a) row[at[a] * stride] += values[a] * own;
        }
      }
    });
    return sums;
  };
  // Each part holds a square of its own, which must be worth its clearing.
  return parallel_sum(count(), std::max(kRowsInSplineTask, size() * size() / 4), sum_part, 8);
}

Matrix SplineRows::gather(const Matrix& columns) const {
  return parallel_sum(count(), kRowsInSplineTask, [&](Index begin, Index end) {
    Matrix sums = Matrix::Zero(size(), columns.cols());
    for_each(begin, end, [&](Index i, const Rows& places, const Vector& weights) {
      for (Index j = 0; j < columns.cols(); ++j) {
        for (Index a = 0; a < weights.size(); ++a) sums(places[a], j) += weights[a] * columns(i, j);
      }
    });
    return sums;
  });
}

Matrix SplineRows::combine(const Matrix& coefficients) const {
  Matrix result(count(), coefficients.cols());
  parallel_blocks(count(), kRowsInSplineTask, [&](Index top, Index height) {
    for_each(top, top + height, [&](Index i, const Rows& places, const Vector& weights) {
      for (Index j = 0; j < result.cols(); ++j) {
        double sum = 0;
        for (Index a = 0; a < weights.size(); ++a) sum += weights[a] * coefficients(places[a], j);
        result(i, j) = sum;
      }
    });
  });
  return result;
}

Vector SplineRows::variances(const Matrix& covariance) const {
  Vector result(count());
  parallel_blocks(count(), kRowsInSplineTask, [&](Index top, Index height) {
    for_each(top, top + height, [&](Index i, const Rows& places, const Vector& weights) {
      const Index width = weights.size() - response_.cols();
      double sum = 0;
      for (Index a = 0; a < width; ++a) {
        const double* column = &covariance.coeffRef(0, places[a]);
        double own = weights[a] * column[places[a]] / 2;
        for (Index b = a + 1; b < width; ++b) own += weights[b] * column[places[b]];
        sum += 2 * weights[a] * own;
      }
      result[i] = sum;
    });
  });
  return result;
}

}  // namespace woodbury
