#include "latent/clusters.h"

#include "latent/packed.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

struct Clustering {
  Matrix shares;
  double log_likelihood = -kInfinity;
};

// One step of EM, from the rows' expected `products` of [position, 1]. Each cluster has one more
// row from the standard normal, so that none collapses.
Clustering recluster(const Matrix& products, Index size, const Matrix& shares) {
  poll();
  Matrix moments = product(transposed(shares), plain(products));
  for (Index k = 0; k <= size; ++k) moments.col(cell(k, k)).array() += 1;
  const Eigen::ArrayXd counts = moments.col(cell(size, size));
  moments.array().colwise() /= counts;
  // The inverse of the moments holds the normal's quadratic form, plus 1.
  const Vector constants = (counts / counts.sum()).log().matrix() -
                           (invert_each(moments, size + 1).array() - 1).matrix() / 2;
  for (Index k = 0; k <= size; ++k) moments.col(cell(k, k)) /= 2;
  Matrix logs = -product(plain(products), transposed(moments));
  logs.rowwise() += constants.transpose();
  const Vector tops = logs.rowwise().maxCoeff();
  logs = (logs.colwise() - tops).array().exp();
  const Eigen::ArrayXd totals = logs.rowwise().sum();
  return {logs.array().colwise() / totals, tops.sum() + totals.log().sum()};
}

Clustering converge(const Matrix& products, Index size, Clustering at, int most_steps) {
  constexpr double kLeastGain = 0.05;
  for (int step = 0; step < most_steps; ++step) {
    const double before = at.log_likelihood;
    at = recluster(products, size, at.shares);
    if (!(at.log_likelihood > before + kLeastGain)) break;
  }
  return at;
}

// With a new cluster of the rows that are nearest to the `seed`: half as many as the others have.
Matrix with_cluster(const Matrix& shares, const Matrix& positions, Index seed) {
  const Vector distances = row_squares(positions.rowwise() - positions.row(seed));
  Vector sorted = distances;
  double* edge = sorted.data() + sorted.size() / (2 * shares.cols());
  std::nth_element(sorted.data(), edge, sorted.data() + sorted.size());
  const Vector is_near = (distances.array() <= *edge).cast<double>();
  return side_by_side(Matrix((1 - is_near.array()).matrix().asDiagonal() * shares), is_near);
}

}  // namespace

Matrix cluster_shares(const Placement& placed) {
  // Each costs an imputation as much again.
  constexpr Index kMostClusters = 12;
  constexpr Index kSeeds = 12;
  constexpr int kTrialSteps = 12;
  constexpr int kMostClusterSteps = 200;
  const Index count = placed.positions.rows(), size = placed.positions.cols();
  require(
      count > 0 && placed.covariances.rows() == count && placed.covariances.cols() == size * size,
      "each position must have its covariance");
  Matrix products = pair_products(side_by_side(placed.positions, Vector::Ones(count)));
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j <= i; ++j) products.col(cell(i, j)) += placed.covariances.col(i + size * j);
  }
  // A cluster has as many parameters as a row has products.
  const auto penalty = static_cast<double>(products.cols());
  Clustering best = recluster(products, size, Matrix::Ones(count, 1));
  while (best.shares.cols() < kMostClusters) {
    std::vector<Clustering> trials(kSeeds);
    parallel_for(kSeeds, [&](Index k) {
      const Matrix start =
          with_cluster(best.shares, placed.positions, (2 * k + 1) * count / (2 * kSeeds));
      trials[k] = converge(products, size, {start}, kTrialSteps);
    });
    const auto is_worse = [](const Clustering& a, const Clustering& b) {
      return a.log_likelihood < b.log_likelihood;
    };
    Clustering next =
        converge(products, size, *std::max_element(trials.begin(), trials.end(), is_worse),
                 kMostClusterSteps);
    if (!(next.log_likelihood > best.log_likelihood + penalty)) break;
    best = std::move(next);
  }
  return best.shares;
}

}  // namespace woodbury
