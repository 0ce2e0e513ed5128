#include "solver/predict_local.h"

#include <algorithm>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"

namespace woodbury {

class LocalPredictor::Worker {
 public:
  explicit Worker(const LocalPredictor& owner)
      : owner_(owner), known_tile_(owner.kernel_), target_tile_(owner.target_.kernel()) {}

  // Conditions a new point on the training rows near it. Returns L^-1 times its covariances with
  // those rows, then H, then Y, a row each.
  ConstView condition(Index point) {
    poll();
    find_rows(point);
    const Index size = length(rows_);
    const Index columns = owner_.columns_.cols();
    const Index extra = 1 + columns;
    const Index height = round_up(size + extra, kGranule);
    if (block_.rows() < height || block_.cols() < size) block_ = Matrix::Zero(height, size);
    fill_lower(known_tile_, owner_.known_, listed(rows_), block_);
    owner_.target_.cross(target_tile_, {point, 1}, listed(rows_), block_.block(size, 0, 1, size));
    const Index top = size + 1;
    for (Index j = 0; j < size; ++j) {
      block_(j, j) += owner_.noise_[rows_[j]];
      for (Index k = 0; k < columns; ++k) block_(top + k, j) = owner_.columns_(rows_[j], k);
      for (Index i = size + extra; i < height; ++i) block_(i, j) = 0;
    }
    require(factorise(height, size),
            "the covariance of a point's neighbours must be positive definite");
    return block_.block(size, 0, extra, size);
  }

  // Follows condition().
  void store_weights(Index point, LocalWeights& stored) const {
    const Index size = length(rows_);
    std::copy(rows_.begin(), rows_.end(), stored.rows.col(point).data());
    auto weights = stored.weights.col(point).head(size);
    weights = block_.row(size).head(size);
    solve_backward(block_.topLeftCorner(size, size), weights);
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

LocalPredictor::Parts LocalPredictor::predict_each(LocalWeights* weights) const {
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
      const ConstView solved = worker.condition(point);
      if (weights != nullptr) worker.store_weights(point, *weights);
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

std::pair<LocalPredictor::Parts, LocalErrors> LocalPredictor::with_errors() const {
  LocalWeights weights{RowMatrix::Constant(most_rows(), target_.count(), -1),
                       Matrix(most_rows(), target_.count())};
  Parts parts = predict_each(&weights);
  return {std::move(parts),
          LocalErrors(kernel_, request_, known_inputs_, noise_, std::move(weights))};
}

Matrix LocalPredictor::covariance() const {
  const auto [parts, errors] = with_errors();
  Matrix result = errors.covariance();
  result.diagonal() = parts.moments.variance;
  add_product(result, plain(parts.restored), transposed(parts.restored));
  mirror_lower(result);
  return result;
}

Matrix LocalPredictor::covariances_with(const ConstView& weights) const {
  const auto [parts, errors] = with_errors();
  return errors.covariances_with(weights) + outer_square_times(parts.restored, weights);
}

bool LocalPredictor::has_cheap_covariance() const {
  return KernelPredictor::has_cheap_covariance() &&
         has_few_pairs(known_.cols(), target_.count() * most_rows());
}

Matrix LocalPredictor::deviations_by_paths(Index draws, const NormalSource& normals) const {
  const auto [parts, errors] = with_errors();
  Matrix result = errors.draw(parts.moments.variance, draws, normals).transpose();
  add_product(result, plain(parts.restored), plain(normals(parts.restored.cols(), draws)));
  return result;
}

LocalRegression regress_locally(const Kernel& kernel, const TargetRequest& request,
                                const Matrix& inputs, const Vector& noise, Index nearest) {
  const Record points =
      Record::list({{"inputs", Record::view({inputs.data(), inputs.rows(), inputs.cols()},
                                            Record::Kind::kMatrix)},
                    {"noise", Record::view({noise.data(), noise.size(), 1}, Record::Kind::kVector)},
                    {"columns", Matrix(inputs.rows(), 0)}});
  const Index most = std::min(nearest, inputs.rows()), count = request.inputs.rows();
  LocalWeights weights{RowMatrix::Constant(most, count, -1), Matrix(most, count)};
  Vector variances = LocalPredictor(kernel, points, request,
                                    {nearest, Vector::Ones(request.included.size()), false})
                         .predict_each(&weights)
                         .moments.variance;
  return {std::move(weights), std::move(variances)};
}

}  // namespace woodbury
