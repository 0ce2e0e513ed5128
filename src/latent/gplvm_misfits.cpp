#include "latent/gplvm_misfits.h"

#include "likelihood/quadrature.h"
#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The worst eighth of the rows can be taken out without opening holes in the map.
constexpr Index kRowsForMisfit = 8;
constexpr Index kMostMisfits = 1000;
// A row moves if it gains a log unit, and is not just sliding within a tenth of a length scale.
constexpr double kWorthAMove = 1;
constexpr double kShortestMove = 0.1;
// Rounding can leave a row with a leverage of 1.
constexpr double kLeastLeft = 1e-3;

// Each row's log density. `variances` include the noise.
Vector densities(const Matrix& values, const Matrix& means, const Matrix& variances) {
  Vector result = Vector::Zero(values.rows());
  for (Index j = 0; j < values.cols(); ++j) {
    for (Index i = 0; i < values.rows(); ++i) {
      if (!std::isnan(values(i, j)))
        result[i] += normal_log_density(values(i, j) - means(i, j), variances(i, j));
    }
  }
  return result;
}

}  // namespace

void relocate_misfits(const MapMaker& map_of, const Matrix& all, const PlacementRule& rule,
                      double unit, Matrix& positions) {
  const double noise = rule.noise_variance;
  std::optional<LatentMap> map = map_of(positions, all);
  if (!map) return;
  const auto [fitted, variances] = map->moments(positions, Matrix());
  const Eigen::ArrayXXd left = (1 - variances.array() / noise).max(kLeastLeft);
  const Rows order =
      order_by(densities(all, all.array() - (all - fitted).array() / left, noise / left));
  const auto split =
      order.begin() + std::min(block_count(length(order), kRowsForMisfit), kMostMisfits);
  const Rows worst(order.begin(), split);
  Rows others(split, order.end());
  std::sort(others.begin(), others.end());
  const Matrix rest = take_rows(positions, others);
  map = map_of(rest, take_rows(all, others));
  if (!map) return;

  const Matrix values = take_rows(all, worst);
  const Matrix before = take_rows(positions, worst);
  const Matrix after =
      place_rows(*map, rule, values, rest, choose_starts(values, take_rows(fitted, others), rest))
          .positions;
  const auto density_at = [&](const Matrix& at) -> Vector {
    const auto [means, own] = map->moments(at, Matrix());
    return densities(values, means, own.array() + noise) -
           rule.prior_precision * row_squares(at) / 2;
  };
  const Vector gains = density_at(after) - density_at(before);
  for (Index i = 0; i < length(worst); ++i) {
    if (gains[i] > kWorthAMove && (after.row(i) - before.row(i)).norm() > kShortestMove * unit) {
      positions.row(worst[i]) = after.row(i);
    }
  }
}

}  // namespace woodbury
