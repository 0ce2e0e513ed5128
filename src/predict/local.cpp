#include "predict/local.h"

#include <algorithm>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "neighbours/overlaps.h"
#include "support/parallel.h"

namespace woodbury {

namespace {

// The factor of the leading `size` columns of a block. The rows below come out solved.
void factorise_leading(View block, Index size) {
  constexpr Index kFitsInCache = 320;
  const bool is_small = size <= kFitsInCache;
  require(is_small ? routines().factorise(block.data(), block.outerStride(), block.rows(), size)
                   : cholesky(block.topLeftCorner(size, size)),
          "the covariance of a point's neighbours must be positive definite");
  if (!is_small)
    solve_rows(block.block(size, 0, block.rows() - size, size), block.topLeftCorner(size, size));
}

// A corner of the `storage` with so many rows, and then zeros up to a whole granule.
View padded_block(Matrix& storage, Index rows, Index columns) {
  const Index height = round_up(rows, kGranule);
  if (storage.rows() < height || storage.cols() < columns)
    storage = Matrix::Zero(std::max(height, storage.rows()), std::max(columns, storage.cols()));
  storage.block(rows, 0, height - rows, columns).setZero();
  return storage.topLeftCorner(height, columns);
}

}  // namespace

// Conditions some new points on the rows that they share, and then each on the rest of its own. A
// block has the covariance of the rows, and below it that with the new points, then H', then Y'.
class LocalPredictor::Worker {
 public:
  explicit Worker(const LocalPredictor& owner)
      : owner_(owner),
        width_(owner.columns_.cols()),
        known_tile_(owner.kernel_),
        target_tile_(owner.target_.kernel()) {}

  // Sorted.
  Rows rows_for(int point) {
    poll();
    const NeighbourRule& rule = owner_.rule_;
    const Index wanted = rule.nearest + (rule.leave_out ? 1 : 0);
    Rows rows;
    owner_.index_.find(owner_.target_.points().col(point).data(), wanted, kAnyRank, buffers_, rows);
    rows.insert(rows.end(), owner_.anchors_.begin(), owner_.anchors_.end());
    std::sort(rows.begin(), rows.end());
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    if (rule.leave_out) rows.erase(std::remove(rows.begin(), rows.end(), point), rows.end());
    return rows;
  }

  void share(const Selection& points, const Overlap& overlap) {
    rows_ = overlap.in_all;
    rows_.insert(rows_.end(), overlap.in_some.begin(), overlap.in_some.end());
    shared_ = length(overlap.in_all);
    const Index size = length(rows_), left = size - shared_;
    top_ = size + points.count;
    View block = padded_block(joint_, top_ + width_, size);
    fill_lower(known_tile_, owner_.known_, listed(rows_), block);
    owner_.target_.cross(target_tile_, points, listed(rows_), block.middleRows(size, points.count));
    for (Index j = 0; j < size; ++j) {
      block(j, j) += owner_.noise_[rows_[j]];
      for (Index k = 0; k < width_; ++k) block(top_ + k, j) = owner_.columns_(rows_[j], k);
    }
    factorise_leading(block, shared_);
    if (left == 0) return;
    add_product(block.bottomRightCorner(block.rows() - shared_, left),
                plain(block.bottomLeftCorner(block.rows() - shared_, shared_)),
                transposed(block.block(shared_, 0, left, shared_)), -1, Shape::kLower);
  }

  // For one of those points and its `rows`, with covariances k: k' C^-1 [k, H, Y].
  const Vector& condition(Index member, const Rows& rows) {
    poll();
    const Index line = length(rows_) + member;
    own_places_.clear();
    auto next = rows.begin();
    for (Index place = shared_; place < length(rows_); ++place) {
      while (next != rows.end() && *next < rows_[place]) ++next;
      if (next != rows.end() && *next == rows_[place]) own_places_.push_back(place);
    }
    const Index size = length(own_places_);
    View own = padded_block(own_, size + 1 + width_, size);
    for (Index j = 0; j < size; ++j) {
      const auto from = joint_.col(own_places_[j]);
      for (Index i = j; i < size; ++i) own(i, j) = from[own_places_[i]];
      own(size, j) = from[line];
      for (Index k = 0; k < width_; ++k) own(size + 1 + k, j) = from[top_ + k];
    }
    factorise_leading(own, size);
    const auto first = joint_.row(line).head(shared_);
    products_.resize(1 + width_);
    for (Index k = 0; k <= width_; ++k) {
      products_[k] = first.dot(joint_.row(k == 0 ? line : top_ + k - 1).head(shared_)) +
                     own.row(size).dot(own.row(size + k));
    }
    return products_;
  }

  // Follows condition().
  void store_weights(Index member, Index point, LocalWeights& stored) const {
    const Index size = length(own_places_);
    auto first = stored.weights.col(point).head(shared_);
    auto second = stored.weights.col(point).segment(shared_, size);
    second = own_.row(size).head(size);
    solve_backward(own_.topLeftCorner(size, size), second);
    first = joint_.row(length(rows_) + member).head(shared_);
    std::copy_n(rows_.begin(), shared_, stored.rows.col(point).data());
    for (Index i = 0; i < size; ++i) {
      first -= second[i] * joint_.row(own_places_[i]).head(shared_);
      stored.rows(shared_ + i, point) = rows_[own_places_[i]];
    }
    solve_backward(joint_.topLeftCorner(shared_, shared_), first);
  }

  Tile& target_tile() { return target_tile_; }

 private:
  const LocalPredictor& owner_;
  Index width_;
  Tile known_tile_, target_tile_;
  NeighbourIndex::Buffers buffers_;
  // The first `shared_` are in every set.
  Rows rows_;
  Index shared_ = 0;
  // Where H' begins in the joint block.
  Index top_ = 0;
  std::vector<Index> own_places_;
  Matrix joint_, own_;
  Vector products_;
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
  const Rows order = index_.in_order_of_place(target_.points());
  parallel_blocks(count, std::clamp<Index>(count / 16, 4, 256), [&](Index first, Index size) {
    Worker worker(*this);
    const Selection points = listed(order).part(first, size);
    const Vector prior = target_.prior_variances(worker.target_tile(), points);
    std::vector<Rows> sets(size);
    for (Index k = 0; k < size; ++k) sets[k] = worker.rows_for(order[first + k]);
    for (Index done = 0; done < size;) {
      const Overlap overlap = overlap_from(sets, done);
      worker.share(points.part(done, overlap.sets), overlap);
      for (Index member = 0; member < overlap.sets; ++member, ++done) {
        const Index point = points[done];
        const Vector& products = worker.condition(member, sets[done]);
        if (weights != nullptr) worker.store_weights(member, point, *weights);
        moments.variance[point] = std::max(prior[done] - products[0], 0.0);
        unmatched.row(point) -= products.segment(1, flat);
        moments.mean.row(point) = products.tail(moments.mean.cols());
      }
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
  LocalErrors errors(kernel_, request_, known_inputs_, noise_,
                     {std::move(weights), parts.moments.variance});
  return {std::move(parts), std::move(errors)};
}

Matrix LocalPredictor::covariance() const {
  const auto [parts, errors] = with_errors();
  Matrix result = errors.covariance();
  add_product(result, plain(parts.restored), transposed(parts.restored));
  mirror_lower(result);
  return result;
}

Matrix LocalPredictor::covariances_with(const ConstView& weights) const {
  const auto [parts, errors] = with_errors();
  return errors.covariances_with(weights) + outer_square_times(parts.restored, weights);
}

Matrix LocalPredictor::deviations(Index draws, const NormalSource& normals) const {
  if (has_cheap_covariance(target_.count(), std::min(known_.cols(), target_.count() * most_rows())))
    return dense_deviations(covariance(), draws, normals);
  const auto [parts, errors] = with_errors();
  Matrix result = errors.deviations(draws, normals);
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
