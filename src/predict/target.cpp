#include "predict/target.h"

#include "support/parallel.h"

namespace woodbury {
namespace {

// For each point, the mean of its covariances with the reference points.
Vector mean_covariances(const Kernel& kernel, const Features& points, const Features& reference) {
  Vector means(points.cols());
  parallel_blocks(points.cols(), kTileSize, [&](Index first, Index count) {
    Tile tile(kernel);
    Matrix block(reference.cols(), count);
    fill_cross(tile, reference, all_points(reference), points, {first, count}, block);
    means.segment(first, count) = block.colwise().mean();
  });
  return means;
}

// Runs body(row part, column part, block of the result) over tiles.
template <typename Body>
void for_each_tile(const Selection& rows, const Selection& columns, View& result,
                   const Body& body) {
  for (Index left = 0; left < columns.count; left += kTileSize) {
    for (Index top = 0; top < rows.count; top += kTileSize) {
      const Selection down = rows.part(top, kTileSize);
      const Selection across = columns.part(left, kTileSize);
      result.block(top, left, down.count, across.count) = body(down, across);
    }
  }
}

}  // namespace

TargetRequest plain_request(Matrix inputs, Vector weights, Matrix directions) {
  const Index count = inputs.rows(), products = weights.size();
  return {std::move(inputs),      Matrix(count, 0), std::move(weights),
          Vector::Zero(products), Matrix(),         std::move(directions)};
}

Target::Target(const Kernel& kernel, const TargetRequest& request, const Features& known)
    : request_(request),
      included_(kernel.reweighted(request.included)),
      points_(kernel.features(request.inputs)),
      known_(known) {
  require(
      request.flat_columns.rows() == count() && request.averaged.size() == request.included.size(),
      "the target's parts must agree in size");
  require(!is_derivative() || (request.directions.rows() == count() &&
                               request.directions.cols() == request.inputs.cols()),
          "each new point must have one direction");
  if (!request.has_average()) return;
  require(request.reference.rows() > 0, "an average must have reference points");
  const Features reference = kernel.features(request.reference);
  with_known_ = mean_covariances(kernel.reweighted(request.averaged), known, reference);
  with_new_ = mean_covariances(kernel.reweighted(request.averaged.cwiseProduct(request.included)),
                               points_, reference);
  with_itself_ =
      mean_covariances(kernel.reweighted(request.averaged.cwiseAbs2()), reference, reference)
          .mean();
}

Matrix Target::directions(const Selection& targets) const {
  Matrix picked(targets.count, request_.directions.cols());
  for (Index i = 0; i < targets.count; ++i) picked.row(i) = request_.directions.row(targets[i]);
  return picked;
}

void Target::cross(Tile& tile, const Selection& targets, const Selection& known,
                   View result) const {
  if (is_derivative()) {
    for_each_tile(targets, known, result, [&](const Selection& down, const Selection& across) {
      tile.set_rows(points_, down);
      tile.set_columns(known_, across);
      tile.evaluate(Order::kSlope);
      return tile.along_rows(directions(down));
    });
    return;
  }
  // A tile's rows are padded to a vector's width, so one target goes along its columns.
  if (targets.count == 1 && result.outerStride() == 1) {
    fill_cross(tile, known_, known, points_, targets,
               Eigen::Map<Matrix>(result.data(), known.count, 1));
  } else {
    fill_cross(tile, points_, targets, known_, known, result);
  }
  if (with_known_.size() == 0) return;
  for (Index j = 0; j < known.count; ++j) result.col(j).array() += with_known_[known[j]];
}

void Target::prior(Tile& tile, const Selection& rows, const Selection& columns, View result) const {
  if (is_derivative()) {
    for_each_tile(rows, columns, result, [&](const Selection& down, const Selection& across) {
      tile.set_rows(points_, down);
      tile.set_columns(points_, across);
      tile.evaluate(Order::kCurvature);
      return tile.along_both(directions(down), directions(across));
    });
    return;
  }
  fill_cross(tile, points_, rows, points_, columns, result);
  if (with_new_.size() == 0) return;
  for (Index j = 0; j < columns.count; ++j) {
    for (Index i = 0; i < rows.count; ++i)
      result(i, j) += with_new_[rows[i]] + with_new_[columns[j]] + with_itself_;
  }
}

Matrix Target::prior_times(const ConstView& weights) const {
  return product_by_blocks(
      included_, count(),
      [this](Tile& tile, const Selection& rows, const Selection& columns, const View& block) {
        prior(tile, rows, columns, block);
      },
      weights);
}

Matrix Target::cross_times(const ConstView& weights) const {
  return product_by_blocks(
      included_, count(),
      [this](Tile& tile, const Selection& targets, const Selection& known, const View& block) {
        cross(tile, targets, known, block);
      },
      weights);
}

Matrix Target::known_times(const ConstView& weights) const {
  return product_by_blocks(
      included_, known_.cols(),
      [this](Tile& tile, const Selection& known, const Selection& targets, View block) {
        Matrix own(targets.count, known.count);
        cross(tile, targets, known, own);
        block = own.transpose();
      },
      weights);
}

Vector Target::prior_variances(Tile& tile, const Selection& targets) const {
  constexpr Index kSide = 8;
  Vector variances(targets.count);
  Matrix block(kSide, kSide);
  for (Index first = 0; first < targets.count; first += kSide) {
    const Selection part = targets.part(first, kSide);
    prior(tile, part, part, block);
    variances.segment(first, part.count) = block.diagonal().head(part.count);
  }
  return variances;
}

}  // namespace woodbury
