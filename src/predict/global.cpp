#include "predict/global.h"

#include "linalg/product.h"
#include "linear/gls.h"
#include "predict/paths.h"
#include "support/parallel.h"

namespace woodbury {
namespace {
constexpr Index kBlockRows = 192;
}

GlobalPredictor::GlobalPredictor(Kernel kernel, const Record& posterior, TargetRequest request)
    : KernelPredictor(std::move(kernel), posterior["inputs"].matrix(), std::move(request)),
      posterior_(posterior),
      lower_(posterior["lower"].matrix(), posterior["rotation"].matrix()),
      weights_(posterior["weights"].matrix()),
      coefficients_(posterior["coefficients"].matrix()),
      restoring_(posterior["restoring"].matrix()) {
  const Index size = known_.cols();
  const Index flat = target_.flat_columns().cols();
  require(lower_.size() == size && weights_.rows() == size && coefficients_.rows() == flat &&
              restoring_.rows() == size + flat,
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
      add_product(mean, plain(cross), plain(weights_));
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

std::pair<Matrix, Matrix> GlobalPredictor::whiten(const Selection& targets) const {
  Tile tile(target_.kernel());
  Matrix cross(targets.count, known_.cols());
  target_.cross(tile, targets, all_points(known_), cross);
  Matrix restored = whiten_cross(lower_, restoring_, cross,
                                 target_.flat_columns().middleRows(targets.first, targets.count));
  return {std::move(cross), std::move(restored)};
}

Matrix GlobalPredictor::covariance() const {
  const Index count = target_.count();
  Matrix result = Matrix::Zero(count, count);
  parallel_blocks(count, kTileSize, [&](Index left, Index width) {
    Tile tile(target_.kernel());
    target_.prior(tile, {left, count - left}, {left, width},
                  result.block(left, left, count - left, width));
  });
  Matrix whitened(count, known_.cols()), restored(count, restoring_.cols());
  parallel_blocks(count, kBlockRows, [&](Index top, Index rows) {
    const std::pair<Matrix, Matrix> parts = whiten({top, rows});
    whitened.middleRows(top, rows) = parts.first;
    restored.middleRows(top, rows) = parts.second;
  });
  add_product(result, plain(whitened), transposed(whitened), -1, Shape::kLower);
  add_product(result, plain(restored), transposed(restored), 1, Shape::kLower);
  mirror_lower(result);
  result.diagonal() = result.diagonal().cwiseMax(0);
  return result;
}

Matrix GlobalPredictor::covariances_with(const ConstView& weights) const {
  const Matrix& flat = target_.flat_columns();
  Matrix whitened = target_.known_times(weights).transpose();
  const Matrix restored =
      whiten_cross(lower_, restoring_, whitened, product(transposed(weights), plain(flat)));
  const Matrix spread = product(plain(restoring_), transposed(restored));
  Matrix by_known = spread.topRows(known_.cols()) - whitened.transpose();
  parallel_for(by_known.cols(), [&](Index k) { lower_.solve_backward(by_known.col(k)); });
  Matrix result = target_.prior_times(weights) + target_.cross_times(by_known);
  add_product(result, plain(flat), plain(spread.bottomRows(flat.cols())));
  return result;
}

Matrix GlobalPredictor::deviations(Index draws, const NormalSource& normals) const {
  if (target_.count() <= kLargestDenseDraw) return dense_deviations(covariance(), draws, normals);
  const Index size = known_.cols();
  Matrix values = Matrix::Zero(draws, size + target_.count());
  for (Index number = 0; number < length(kernel_.products()); ++number)
    values += PriorPaths(kernel_, number, request_, known_inputs_, true).draw(draws, normals);
  // The factor is of the kernel plus a diagonal: the noise, or the inducing points' jitter.
  Tile tile(kernel_);
  const Vector noise = posterior_["noise"].present()
                           ? Vector(posterior_["noise"].vector())
                           : row_squares(posterior_["lower"].matrix()) -
                                 kernel_diagonal(tile, known_, all_points(known_));
  require(noise.size() == size, "each row must have a noise variance");
  auto seen = values.leftCols(size);
  seen += normals(draws, size) * noise.cwiseMax(0).cwiseSqrt().asDiagonal();
  lower_.solve_rows(seen);
  const Matrix given = normals(restoring_.cols(), draws);
  Matrix result = values.rightCols(target_.count()).transpose();
  parallel_blocks(target_.count(), kBlockRows, [&](Index top, Index count) {
    const auto [whitened, restored] = whiten({top, count});
    add_product(result.middleRows(top, count), plain(whitened), transposed(seen), -1);
    add_product(result.middleRows(top, count), plain(restored), plain(given));
  });
  return result;
}

}  // namespace woodbury
