#include "solver/predict_global.h"

#include "linalg/product.h"
#include "linear/gls.h"
#include "solver/sequential.h"
#include "support/parallel.h"

namespace woodbury {
namespace {
constexpr Index kBlockRows = 192;
}

GlobalPredictor::GlobalPredictor(Kernel kernel, const Record& posterior, TargetRequest request)
    : KernelPredictor(std::move(kernel), posterior["inputs"].matrix(), std::move(request)),
      lower_(posterior["lower"].matrix()),
      weights_(posterior["weights"].matrix()),
      coefficients_(posterior["coefficients"].matrix()),
      restoring_(posterior["restoring"].matrix()) {
  const Index size = known_.cols();
  const Index flat = target_.flat_columns().cols();
  require(lower_.rows() == size && lower_.cols() == size && weights_.rows() == size &&
              coefficients_.rows() == flat && restoring_.rows() == size + flat,
          "the parts of the posterior must agree in size");
}

Moments GlobalPredictor::moments(bool with_variance) const {
  Moments result{Matrix::Zero(target_.count(), weights_.cols()),
                 Vector(with_variance ? target_.count() : 0)};
  const auto predict_part = [&](Index first, Index count) {
    Tile tile(target_.kernel());
    Matrix storage(std::min(count, kBlockRows), known_.cols());
    for (Index top = first; top < first + count; top += kBlockRows) {
      poll();
      const Selection targets{top, std::min(kBlockRows, first + count - top)};
      auto cross = storage.topRows(targets.count);
      const auto flat_columns = target_.flat_columns().middleRows(top, targets.count);
      target_.cross(tile, targets, all_points(known_), cross);
      auto mean = result.mean.middleRows(top, targets.count);
      for (Index k = 0; k < mean.cols(); ++k) {
        for (Index j = 0; j < cross.cols(); ++j) {
          routines().add_scaled(mean.col(k).data(), weights_(j, k), cross.col(j).data(),
                                mean.rows());
        }
      }
      add_product(mean, plain(flat_columns), plain(coefficients_));
      if (!with_variance) continue;
      const Matrix restored = whiten_cross(lower_, restoring_, cross, flat_columns);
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
  Matrix restored(target_.count(), restoring_.cols());
  parallel_blocks(target_.count(), kBlockRows, [&](Index top, Index count) {
    Tile tile(target_.kernel());
    Matrix cross(count, known_.cols());
    target_.cross(tile, {top, count}, all_points(known_), cross);
    restored.middleRows(top, count) =
        whiten_cross(lower_, restoring_, cross, target_.flat_columns().middleRows(top, count));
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

Matrix GlobalPredictor::deviations_in_sequence(Index draws, const NormalSource& normals) const {
  const Index count = target_.count();
  const Matrix given = normals(count + restoring_.cols(), draws);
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
  Matrix result = given.topRows(count);
  correlate_in_sequence(target_.kernel(), target_.points(), make_covariance, result);
  add_product(result, plain(parts.second), plain(given.bottomRows(parts.second.cols())));
  return result;
}

}  // namespace woodbury
