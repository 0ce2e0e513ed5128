#include "gp/predict_local.h"

#include <algorithm>

#include "gp/sequential.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"

namespace woodbury {

class LocalPredictor::Worker {
 public:
  explicit Worker(const LocalPredictor& owner)
      : owner_(owner), known_tile_(owner.kernel_), target_tile_(owner.target_.kernel()) {}

  // Conditions new points on the training rows near the last of them. Returns L^-1 times their
  // covariances with those rows, then H, then y, a row each.
  ConstView condition(const Selection& targets) {
    poll();
    find_rows(targets[targets.count - 1]);
    const Observations& data = owner_.posterior_.data;
    const Index size = length(rows_);
    const Index flat = data.mean_columns.cols();
    const Index extra = targets.count + flat + 1;
    const Index height = round_up(size + extra, kGranule);
    if (block_.rows() < height || block_.cols() < size) block_ = Matrix::Zero(height, size);
    fill_lower(known_tile_, owner_.known_, listed(rows_), block_);
    owner_.target_.cross(target_tile_, targets, listed(rows_),
                         block_.block(size, 0, targets.count, size));
    const Index top = size + targets.count;
    for (Index j = 0; j < size; ++j) {
      block_(j, j) += data.noise_variances[rows_[j]];
      for (Index k = 0; k < flat; ++k) block_(top + k, j) = data.mean_columns(rows_[j], k);
      block_(top + flat, j) = data.response[rows_[j]];
      for (Index i = size + extra; i < height; ++i) block_(i, j) = 0;
    }
    require(factorise(height, size),
            "the covariance of a point's neighbours must be positive definite");
    return block_.block(size, 0, extra, size);
  }

  Tile& target_tile() { return target_tile_; }

 private:
  void find_rows(Index point) {
    const LocalPosterior& posterior = owner_.posterior_;
    const Index wanted = posterior.neighbours + (posterior.leave_out ? 1 : 0);
    owner_.index_.find(owner_.target_.points().col(point).data(), wanted, kAnyRank, buffers_,
                       rows_);
    for (const int anchor : posterior.anchors) {
      if (std::find(rows_.begin(), rows_.end(), anchor) == rows_.end()) rows_.push_back(anchor);
    }
    if (posterior.leave_out)
      rows_.erase(std::remove(rows_.begin(), rows_.end(), point), rows_.end());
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

LocalPredictor::LocalPredictor(const Kernel& kernel, const LocalPosterior& posterior,
                               const TargetRequest& request)
    : kernel_(kernel),
      posterior_(posterior),
      known_(kernel.features(posterior.data.inputs)),
      target_(kernel, request, known_),
      searched_(kernel.reweighted(posterior.searched)),
      index_(searched_, known_, target_.count()) {
  posterior.data.check();
  const Index flat = posterior.data.mean_columns.cols();
  require(request.mean_columns.cols() == flat && posterior.coefficients.size() == flat &&
              posterior.spread.rows() == flat && posterior.spread.cols() == flat &&
              posterior.neighbours > 0,
          "the parts of the posterior must agree in size");
  for (const int anchor : posterior.anchors) {
    require(anchor >= 0 && anchor < known_.cols(), "anchors must be training rows");
  }
}

LocalPredictor::Parts LocalPredictor::predict_each() const {
  const Index count = target_.count();
  const Index flat = posterior_.coefficients.size();
  Moments moments{Vector(count), Vector(count)};
  // h - H' C^-1 k for each point.
  Matrix unmatched = target_.mean_columns();
  parallel_blocks(count, std::clamp<Index>(count / 16, 8, 256), [&](Index first, Index size) {
    Worker worker(*this);
    moments.variance.segment(first, size) =
        target_.prior_variances(worker.target_tile(), {first, size});
    for (Index point = first; point < first + size; ++point) {
      const ConstView solved = worker.condition({point, 1});
      const auto own = solved.row(0);
      moments.variance[point] = std::max(moments.variance[point] - own.squaredNorm(), 0.0);
      for (Index k = 0; k < flat; ++k) unmatched(point, k) -= own.dot(solved.row(1 + k));
      moments.mean[point] = own.dot(solved.row(1 + flat));
    }
  });
  add_product(moments.mean, plain(unmatched), plain(posterior_.coefficients));
  return {std::move(moments), product(plain(unmatched), plain(posterior_.spread))};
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

Matrix LocalPredictor::deviations(const ConstView& normals) const {
  const Index flat = posterior_.coefficients.size();
  require(normals.rows() == target_.count() + flat, "the normal draws must match the new points");
  Matrix draws = normals.topRows(target_.count());
  correlate(draws);
  if (flat > 0) add_product(draws, plain(predict_each().restored), plain(normals.bottomRows(flat)));
  return draws;
}

}  // namespace woodbury
