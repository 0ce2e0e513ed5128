#include "solver/predict_local.h"

#include <algorithm>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "solver/sequential.h"
#include "support/parallel.h"

namespace woodbury {

class LocalPredictor::Worker {
 public:
  explicit Worker(const LocalPredictor& owner)
      : owner_(owner), known_tile_(owner.kernel_), target_tile_(owner.target_.kernel()) {}

  // Conditions new points on the training rows near the last of them. Returns L^-1 times their
  // covariances with those rows, then H, then Y, a row each.
  ConstView condition(const Selection& targets) {
    poll();
    find_rows(targets[targets.count - 1]);
    const Index size = length(rows_);
    const Index columns = owner_.columns_.cols();
    const Index extra = targets.count + columns;
    const Index height = round_up(size + extra, kGranule);
    if (block_.rows() < height || block_.cols() < size) block_ = Matrix::Zero(height, size);
    fill_lower(known_tile_, owner_.known_, listed(rows_), block_);
    owner_.target_.cross(target_tile_, targets, listed(rows_),
                         block_.block(size, 0, targets.count, size));
    const Index top = size + targets.count;
    for (Index j = 0; j < size; ++j) {
      block_(j, j) += owner_.noise_[rows_[j]];
      for (Index k = 0; k < columns; ++k) block_(top + k, j) = owner_.columns_(rows_[j], k);
      for (Index i = size + extra; i < height; ++i) block_(i, j) = 0;
    }
    require(factorise(height, size),
            "the covariance of a point's neighbours must be positive definite");
    return block_.block(size, 0, extra, size);
  }

  Tile& target_tile() { return target_tile_; }

 private:
  void find_rows(Index point) {
    const NeighbourRule& rule = owner_.rule_;
    const Index wanted = rule.nearest + (rule.leave_out ? 1 : 0);
    owner_.index_.find(owner_.target_.points().col(point).data(), wanted, kAnyRank, buffers_,
                       rows_);
    for (const int anchor : owner_.anchors_) {
      if (std::find(rows_.begin(), rows_.end(), anchor) == rows_.end()) rows_.push_back(anchor);
    }
    if (rule.leave_out) rows_.erase(std::remove(rows_.begin(), rows_.end(), point), rows_.end());
  }

  bool factorise(Index height, Index size) {
    constexpr Index kFitsInCache = 320;
    if (size <= kFitsInCache)
      return routines().factorise(block_.data(), block_.rows(), height, size);
    if (!cholesky(block_.topLeftCorner(size, size))) return false;
    solve_rows(block_.block(size, 0, height - size, size), block_.topLeftCorner(size, size));
    return true;
  }

  const LocalPredictor& owner_;
  Tile known_tile_, target_tile_;
  NeighbourIndex::Buffers buffers_;
  Rows rows_;
  Matrix block_;
};

LocalPredictor::LocalPredictor(Kernel kernel, const Record& posterior, TargetRequest request,
                               NeighbourRule rule)
    : KernelPredictor(std::move(kernel), posterior["inputs"].matrix(), std::move(request)),
      columns_(posterior["columns"].matrix()),
      noise_(posterior["noise"].vector()),
      coefficients_(posterior["coefficients"].matrix()),
      restoring_(posterior["restoring"].matrix()),
      anchors_(posterior["anchors"].integers()),
      rule_(std::move(rule)),
      searched_(kernel_.reweighted(rule_.searched)),
      index_(searched_, known_, target_.count()) {
  const Index flat = target_.flat_columns().cols();
  require(columns_.rows() == known_.cols() && noise_.size() == known_.cols() &&
              columns_.cols() == flat + coefficients_.cols() && coefficients_.rows() == flat &&
              restoring_.rows() == flat && restoring_.cols() == flat && rule_.nearest > 0,
          "the parts of the posterior must agree in size");
  for (const int anchor : anchors_) {
    require(anchor >= 0 && anchor < known_.cols(), "anchors must be training rows");
  }
}

LocalPredictor::Parts LocalPredictor::predict_each() const {
  const Index count = target_.count();
  const Index flat = coefficients_.rows();
  Moments moments{Matrix(count, coefficients_.cols()), Vector(count)};
  // h - H' C^-1 k for each point.
  Matrix unmatched = target_.flat_columns();
  parallel_blocks(count, std::clamp<Index>(count / 16, 8, 256), [&](Index first, Index size) {
    Worker worker(*this);
    moments.variance.segment(first, size) =
        target_.prior_variances(worker.target_tile(), {first, size});
    for (Index point = first; point < first + size; ++point) {
      const ConstView solved = worker.condition({point, 1});
      const auto own = solved.row(0);
      moments.variance[point] = std::max(moments.variance[point] - own.squaredNorm(), 0.0);
      for (Index k = 0; k < flat; ++k) unmatched(point, k) -= own.dot(solved.row(1 + k));
      for (Index k = 0; k < moments.mean.cols(); ++k)
        moments.mean(point, k) = own.dot(solved.row(1 + flat + k));
    }
  });
  add_product(moments.mean, plain(unmatched), plain(coefficients_));
  return {std::move(moments), product(plain(unmatched), plain(restoring_))};
}

Moments LocalPredictor::moments(bool with_variance) const {
  Parts parts = predict_each();
  parts.moments.variance += row_squares(parts.restored);
  if (!with_variance) parts.moments.variance = Vector();
  return parts.moments;
}

void LocalPredictor::correlate(const View& normals) const {
  const auto make_covariance = [this]() -> LocalCovariance {
    return [this, worker = Worker(*this)](const Rows& members) mutable {
      const Index count = length(members);
      Matrix local(count, count);
      target_.prior(worker.target_tile(), listed(members), listed(members), local);
      const ConstView solved = worker.condition(listed(members));
      add_product(local, plain(solved.topRows(count)), transposed(solved.topRows(count)), -1);
      return local;
    };
  };
  correlate_in_sequence(searched_, target_.points(), make_covariance, normals);
}

Matrix LocalPredictor::covariance() const {
  const Parts parts = predict_each();
  Matrix root = Matrix::Identity(target_.count(), target_.count());
  correlate(root);
  const Eigen::ArrayXd rescale =
      (parts.moments.variance.array() / row_squares(root).array().max(1e-300)).sqrt();
  root.array().colwise() *= rescale;
  Matrix result = outer_square(plain(root));
  add_product(result, plain(parts.restored), transposed(parts.restored));
  return result;
}

Matrix LocalPredictor::deviations_in_sequence(Index draws, const NormalSource& normals) const {
  const Index flat = coefficients_.rows();
  const Matrix given = normals(target_.count() + flat, draws);
  Matrix result = given.topRows(target_.count());
  correlate(result);
  if (flat > 0) add_product(result, plain(predict_each().restored), plain(given.bottomRows(flat)));
  return result;
}

}  // namespace woodbury
