#include "solver/pooled.h"

#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {

PooledSites pool_sites(const Sites& sites, const Rows& pools, const Rows& firsts) {
  require(sites.response.rows() == length(pools) && !sites.response.hasNaN(),
          "each row must have a pool, and a response without gaps");
  const Vector precisions = sites.variances().cwiseInverse();
  const auto columns = static_cast<double>(sites.response.cols());
  // Means are found about each pool's first row, so that a large level costs no digits.
  PooledSites result{{take_rows(sites.response, firsts), Vector::Zero(length(firsts))},
                     Vector::Zero(length(firsts)),
                     Vector::Constant(length(firsts), -columns)};
  Sites& pooled = result.sites;
  Matrix shifts = Matrix::Zero(length(firsts), sites.response.cols());
  for (Index i = 0; i < precisions.size(); ++i) {
    pooled.precisions[pools[i]] += precisions[i];
    result.freedom[pools[i]] += columns;
  }
  for (Index j = 0; j < shifts.cols(); ++j) {
    const auto gap = [&](Index i) { return sites.response(i, j) - pooled.response(pools[i], j); };
    for (Index i = 0; i < precisions.size(); ++i) shifts(pools[i], j) += precisions[i] * gap(i);
    pooled.response.col(j) += shifts.col(j).cwiseQuotient(pooled.precisions);
    for (Index i = 0; i < precisions.size(); ++i)
      result.squares[pools[i]] += precisions[i] * square(gap(i));
  }
  result.log_precisions = precisions.array().log().sum() - pooled.precisions.array().log().sum();
  return result;
}

void PooledSolver::pool(const Sites& sites) {
  pooled_ = pool_sites(sites, pools_, firsts_);
  within_ = (static_cast<double>(sites.response.cols()) * pooled_.log_precisions -
             pooled_.freedom.sum() * kLogTwoPi - pooled_.squares.sum()) /
            2;
}

double PooledSolver::condition(const Sites& sites) {
  pool(sites);
  return inner_->condition(pooled_.sites) + within_;
}

Derivatives PooledSolver::differentiate(const Sites& sites, const Wanted& wanted) {
  require(!wanted.by_inputs, "pooled rows must keep their inputs");
  pool(sites);
  const Matrix basis = take_rows(wanted.noise_basis, firsts_);
  Derivatives result = inner_->differentiate(
      pooled_.sites, {basis, wanted.information, false, wanted.by_points, wanted.is_conditioned});
  if (std::isnan(result.value)) return result;
  result.value += within_;
  result.gradient.tail(basis.cols()) +=
      product(transposed(basis), plain(Vector(pooled_.squares - pooled_.freedom)));
  if (!wanted.information) return result;
  result.information.bottomRightCorner(basis.cols(), basis.cols()) +=
      2 * outer_square(transposed(Matrix(pooled_.freedom.cwiseSqrt().asDiagonal() * basis)));
  return result;
}

// A row is predicted from the other pools, and then from the others in its own.
Moments PooledSolver::leave_out(const Sites& sites) const {
  const Moments cavities = inner_->leave_out(pooled_.sites);
  const Vector precisions = sites.variances().cwiseInverse();
  Moments result{take_rows(cavities.mean, pools_), take_rows(cavities.variance, pools_)};
  for (Index i = 0; i < precisions.size(); ++i) {
    const Index own = pools_[i];
    if (pooled_.freedom[own] == 0) continue;
    const double others = pooled_.sites.precisions[own] - precisions[i];
    // A pool that alone determines a coefficient has no cavity.
    const bool alone = std::isnan(cavities.variance[own]);
    const double kept = alone ? 0 : 1 / (1 + cavities.variance[own] * others);
    result.variance[i] = alone ? 1 / others : kept * cavities.variance[own];
    for (Index j = 0; j < result.mean.cols(); ++j) {
      const double mean = pooled_.sites.response(own, j);
      result.mean(i, j) = mean + (alone ? 0 : kept * (cavities.mean(own, j) - mean)) -
                          result.variance[i] * precisions[i] * (sites.response(i, j) - mean);
    }
  }
  return result;
}

}  // namespace woodbury
