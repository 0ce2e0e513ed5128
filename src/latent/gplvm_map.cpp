#include "latent/gplvm_map.h"

#include "kernel/matrices.h"
#include "linalg/product.h"
#include "support/parallel.h"

namespace woodbury {

LatentMap::LatentMap(Kernel kernel, const ConstView& points, Record weights, Record reduction)
    : kernel_(std::move(kernel)),
      points_(kernel_.features(points)),
      weights_(std::move(weights)),
      reduction_(std::move(reduction)) {
  require(weights_.matrix().rows() == points.rows() &&
              reduction_.matrix().rows() == points.rows() &&
              reduction_.matrix().cols() == points.rows(),
          "the parts of the map must agree in size");
}

LatentMap::Values LatentMap::at(const ConstView& positions, bool with_slopes) const {
  const Index count = positions.rows();
  const Index dimensions = with_slopes ? positions.cols() : 0;
  const Features features = kernel_.features(positions);
  const Selection all = all_points(features);
  const auto direction = [&](Index k) {
    Matrix unit = Matrix::Zero(count, dimensions);
    unit.col(k).setOnes();
    return unit;
  };
  Tile tile(kernel_);
  tile.set_rows(features, all);
  Matrix cross(count, points_.cols());
  std::vector<Matrix> slopes(dimensions, Matrix(count, points_.cols()));
  for (Index left = 0; left < points_.cols(); left += kTileSize) {
    const Selection across = all_points(points_).part(left, kTileSize);
    tile.set_columns(points_, across);
    tile.evaluate(with_slopes ? Order::kSlope : Order::kValue);
    tile.copy_to(cross.middleCols(left, across.count));
    for (Index k = 0; k < dimensions; ++k)
      slopes[k].middleCols(left, across.count) = tile.along_rows(direction(k));
  }
  const Matrix reduced = product(plain(cross), plain(reduction_.matrix()));
  const auto explained = [&](const Matrix& other) {
    Vector sums = Vector::Zero(count);
    for (Index j = 0; j < reduced.cols(); ++j) sums += reduced.col(j).cwiseProduct(other.col(j));
    return sums;
  };
  Values values{product(plain(cross), plain(weights_.matrix())),
                (kernel_diagonal(tile, features, all) - explained(cross)).cwiseMax(0),
                {},
                Matrix(count, dimensions)};
  if (!with_slopes) return values;
  tile.set_rows(features, all);
  tile.set_columns(features, all);
  tile.evaluate(Order::kSlope);
  for (Index k = 0; k < dimensions; ++k) {
    values.mean_slopes.push_back(product(plain(slopes[k]), plain(weights_.matrix())));
    values.variance_slopes.col(k) =
        2 * (tile.along_rows(direction(k)).diagonal() - explained(slopes[k]));
  }
  return values;
}

std::pair<Matrix, Matrix> LatentMap::moments(const ConstView& positions,
                                             const ConstView& covariances) const {
  const Index size = positions.cols();
  const bool uncertain = covariances.size() > 0;
  require(
      !uncertain || (covariances.rows() == positions.rows() && covariances.cols() == size * size),
      "each position must have one covariance matrix");
  Matrix means(positions.rows(), columns());
  Matrix variances(positions.rows(), columns());
  parallel_blocks(positions.rows(), 96, [&](Index top, Index count) {
    const Values values = at(positions.middleRows(top, count), uncertain);
    means.middleRows(top, count) = values.means;
    variances.middleRows(top, count).colwise() = values.variances;
    for (Index k = 0; uncertain && k < size * size; ++k) {
      variances.middleRows(top, count) +=
          covariances.col(k).segment(top, count).asDiagonal() *
          values.mean_slopes[k % size].cwiseProduct(values.mean_slopes[k / size]);
    }
  });
  return {std::move(means), std::move(variances)};
}

}  // namespace woodbury
