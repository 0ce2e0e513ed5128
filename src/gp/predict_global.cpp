#include "gp/predict_global.h"

#include "gp/sequential.h"
#include "linalg/product.h"
#include "linear/gls.h"
#include "support/parallel.h"

namespace woodbury {
namespace {
constexpr Index kBlockRows = 192;
}

GlobalPredictor::GlobalPredictor(const Kernel& kernel, const GlobalPosterior& posterior,
                                 const TargetRequest& request)
    : posterior_(posterior),
      known_(kernel.features(posterior.inputs)),
      target_(kernel, request, known_) {
  const Index size = known_.cols();
  const Index flat = request.mean_columns.cols();
  require(posterior.lower.rows() == size && posterior.lower.cols() == size &&
              posterior.weights.size() == size && posterior.coefficients.size() == flat &&
              posterior.spread.rows() == size + flat,
          "the parts of the posterior must agree in size");
}

Moments GlobalPredictor::moments(bool with_variance) const {
  Moments result{Vector::Zero(target_.count()), Vector(with_variance ? target_.count() : 0)};
  const auto predict_part = [&](Index first, Index count) {
    Tile tile(target_.kernel());
    Matrix storage(std::min(count, kBlockRows), known_.cols());
    for (Index top = first; top < first + count; top += kBlockRows) {
      poll();
      const Selection targets{top, std::min(kBlockRows, first + count - top)};
      auto cross = storage.topRows(targets.count);
      const auto mean_columns = target_.mean_columns().middleRows(top, targets.count);
      target_.cross(tile, targets, all_points(known_), cross);
      auto mean = result.mean.segment(top, targets.count);
      for (Index j = 0; j < cross.cols(); ++j) {
        routines().add_scaled(mean.data(), posterior_.weights[j], cross.col(j).data(), mean.size());
      }
      add_product(mean, plain(mean_columns), plain(posterior_.coefficients));
      if (!with_variance) continue;
      const Matrix restored =
          whiten_cross(posterior_.lower, posterior_.spread, cross, mean_columns);
      result.variance.segment(top, targets.count) =
          (target_.prior_variances(tile, targets) - row_squares(cross) + row_squares(restored))
              .cwiseMax(0);
    }
  };
  parallel_blocks(target_.count(), kBlockRows * std::clamp<Index>(target_.count() / 8192, 1, 16),
                  predict_part);
  return result;
}

std::pair<Matrix, Matrix> GlobalPredictor::whiten_all() const {
  Matrix whitened(known_.cols(), target_.count());
  Matrix restored(target_.count(), posterior_.spread.cols());
  parallel_blocks(target_.count(), kBlockRows, [&](Index top, Index count) {
    Tile tile(target_.kernel());
    Matrix cross(count, known_.cols());
    target_.cross(tile, {top, count}, all_points(known_), cross);
    restored.middleRows(top, count) = whiten_cross(posterior_.lower, posterior_.spread, cross,
                                                   target_.mean_columns().middleRows(top, count));
    whitened.middleCols(top, count) = cross.transpose();
  });
  return {std::move(whitened), std::move(restored)};
}

Matrix GlobalPredictor::covariance() const {
  const Index count = target_.count();
  Matrix result = Matrix::Zero(count, count);
  parallel_blocks(count, kTileSize, [&](Index left, Index width) {
    Tile tile(target_.kernel());
    target_.prior(tile, {left, count - left}, {left, width},
                  result.block(left, left, count - left, width));
  });
  const auto [whitened, restored] = whiten_all();
  add_product(result, transposed(whitened), plain(whitened), -1, Shape::kLower);
  add_product(result, plain(restored), transposed(restored), 1, Shape::kLower);
  mirror_lower(result);
  result.diagonal() = result.diagonal().cwiseMax(0);
  return result;
}

Matrix GlobalPredictor::deviations(const ConstView& normals) const {
  const Index count = target_.count();
  require(normals.rows() == count + posterior_.spread.cols(),
          "the normal draws must match the new points");
  const std::pair<Matrix, Matrix> parts = whiten_all();
  const auto make_covariance = [&]() -> LocalCovariance {
    return [&, tile = Tile(target_.kernel())](const Rows& members) mutable {
      Matrix local(length(members), length(members));
      target_.prior(tile, listed(members), listed(members), local);
      Matrix whitened(known_.cols(), length(members));
      for (Index i = 0; i < length(members); ++i) whitened.col(i) = parts.first.col(members[i]);
      add_product(local, transposed(whitened), plain(whitened), -1);
      return local;
    };
  };
  Matrix draws = normals.topRows(count);
  correlate_in_sequence(target_.kernel(), target_.points(), make_covariance, draws);
  add_product(draws, plain(parts.second), plain(normals.bottomRows(parts.second.cols())));
  return draws;
}

}  // namespace woodbury
