#include "predict/local_errors.h"

#include "linalg/product.h"
#include "predict/paths.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A variance from this many probes has an error of 4%, and its SD one of 2%.
constexpr Index kProbes = 1024;
constexpr Index kProbesTogether = 128;

// Signs have the variance of normal draws, cost far less, and leave R's random stream alone.
Matrix scrambled_signs(Index rows, Index columns, std::uint64_t& counter) {
  constexpr unsigned kBits = 64;
  Matrix signs(rows, columns);
  for (Index first = 0; first < signs.size(); first += kBits) {
    std::uint64_t bits = scramble(++counter);
    for (Index k = first; k < std::min<Index>(first + kBits, signs.size()); ++k, bits >>= 1U)
      signs(k) = 2 * static_cast<double>(bits & 1U) - 1;
  }
  return signs;
}

// Factors that bring draws of variance `exact + probed` to `wanted`. They shrink towards 1 as far
// as the probes' own error explains the difference (James and Stein 1961).
Eigen::ArrayXd rescaling(const Eigen::ArrayXd& wanted, const Eigen::ArrayXd& exact,
                         const Eigen::ArrayXd& probed) {
  const Eigen::ArrayXd drawn = (exact + probed).max(kTinyVariance);
  const Eigen::ArrayXd logs = (wanted.max(kTinyVariance) / drawn).log();
  const Eigen::ArrayXd errors = 2 * (probed / drawn).square() / kProbes;
  const double signal = std::max(logs.square().min(1).mean() - errors.mean(), kTinyVariance);
  // Beyond four standard errors, a difference is real whatever the other targets show.
  const Eigen::ArrayXd kept = (logs.square() > 16 * errors).select(1, signal / (signal + errors));
  return (kept * logs / 2).exp();
}

}  // namespace

LocalErrors::LocalErrors(const Kernel& kernel, const TargetRequest& request,
                         const ConstView& inputs, const ConstVectorView& noise,
                         LocalRegression regression)
    : kernel_(kernel),
      request_(request),
      variances_(std::move(regression.variances)),
      local_(std::move(regression.weights)) {
  Rows used, places(inputs.rows(), -1);
  for (Index cell = 0; cell < local_.rows.size(); ++cell) {
    int& row = local_.rows(cell);
    if (row < 0) continue;
    if (places[row] < 0) {
      places[row] = static_cast<int>(length(used));
      used.push_back(row);
    }
    row = places[row];
  }
  inputs_ = take_rows(inputs, used);
  noise_ = take_rows(noise, used);
}

Matrix LocalErrors::errors_of(const ConstView& values) const {
  constexpr Index kTargetsInTask = 512;
  Matrix errors = values.rightCols(local_.rows.cols());
  parallel_blocks(errors.cols(), kTargetsInTask, [&](Index first, Index count) {
    const Routines& run = routines();
    for (Index j = first; j < first + count; ++j) {
      for (Index k = 0; k < local_.rows.rows() && local_.rows(k, j) >= 0; ++k) {
        run.add_scaled(errors.col(j).data(), -local_.weights(k, j),
                       values.col(local_.rows(k, j)).data(), errors.rows());
      }
    }
  });
  return errors;
}

Matrix LocalErrors::covariance() const {
  const Features known = kernel_.features(inputs_);
  const Target target(kernel_, request_, known);
  const Index used = known.cols(), count = target.count();
  // For each used row, its weight in each target.
  std::vector<std::vector<std::pair<Index, double>>> users(used);
  for (Index j = 0; j < count; ++j) {
    for (Index k = 0; k < local_.rows.rows() && local_.rows(k, j) >= 0; ++k)
      users[local_.rows(k, j)].emplace_back(j, local_.weights(k, j));
  }
  const auto sum_part = [&](Index begin, Index end) {
    Matrix sums = Matrix::Zero(count, count);
    Tile known_tile(kernel_), target_tile(target.kernel());
    Matrix storage(std::min(kTileSize, end - begin), used + count);
    for (Index top = begin; top < end; top += kTileSize) {
      poll();
      const Selection rows{top, std::min(kTileSize, end - top)};
      auto prior = storage.topRows(rows.count);
      fill_cross(known_tile, known, rows, known, all_points(known), prior.leftCols(used));
      prior.middleCols(top, rows.count).diagonal() += noise_.segment(top, rows.count);
      Matrix cross(count, rows.count);
      target.cross(target_tile, {0, count}, rows, cross);
      prior.rightCols(count) = cross.transpose();
      const Matrix with_errors = errors_of(prior).transpose();
      for (Index i = 0; i < rows.count; ++i) {
        for (const auto& [column, weight] : users[top + i])
          routines().add_scaled(sums.col(column).data(), -weight, with_errors.col(i).data(), count);
      }
    }
    return sums;
  };
  Matrix result = parallel_sum(length(users), kTileSize, sum_part, 2);
  parallel_blocks(count, kTileSize, [&](Index left, Index width) {
    Tile tile(target.kernel());
    Matrix prior(width, used + count);
    target.cross(tile, {left, width}, all_points(known), prior.leftCols(used));
    target.prior(tile, {left, width}, {0, count}, prior.rightCols(count));
    result.middleCols(left, width) += errors_of(prior).transpose();
  });
  result.diagonal() = variances_;
  return result;
}

Matrix LocalErrors::covariances_with(const ConstView& weights) const {
  const Features known = kernel_.features(inputs_);
  const Target target(kernel_, request_, known);
  Matrix by_rows = Matrix::Zero(known.cols(), weights.cols());
  for (Index j = 0; j < target.count(); ++j) {
    for (Index k = 0; k < local_.rows.rows() && local_.rows(k, j) >= 0; ++k)
      by_rows.row(local_.rows(k, j)) -= local_.weights(k, j) * weights.row(j);
  }
  const auto among_rows = [&](Tile& tile, const Selection& rows, const Selection& columns,
                              const View& block) {
    fill_cross(tile, known, rows, known, columns, block);
  };
  const Matrix with_rows = product_by_blocks(kernel_, known.cols(), among_rows, by_rows) +
                           noise_.asDiagonal() * by_rows + target.known_times(weights);
  const Matrix with_targets = target.prior_times(weights) + target.cross_times(by_rows);
  return errors_of(stacked(with_rows, with_targets).transpose()).transpose();
}

Matrix LocalErrors::deviations(Index draws, const NormalSource& normals) const {
  const Index used = inputs_.rows(), count = variances_.size();
  if (has_cheap_covariance(count, used)) return dense_deviations(covariance(), draws, normals);
  Matrix values = Matrix::Zero(draws, used + count);
  values.leftCols(used) = normals(draws, used) * noise_.cwiseSqrt().asDiagonal();
  Vector exact = Vector::Zero(count), probed = Vector::Zero(count);
  for (Index j = 0; j < count; ++j) {
    for (Index k = 0; k < local_.rows.rows() && local_.rows(k, j) >= 0; ++k)
      exact[j] += square(local_.weights(k, j)) * noise_[local_.rows(k, j)];
  }
  std::uint64_t counter = 0;
  const auto signs = [&](Index rows, Index columns) {
    return scrambled_signs(rows, columns, counter);
  };
  for (Index product = 0; product < length(kernel_.products()); ++product) {
    const PriorPaths paths(kernel_, product, request_, inputs_, false);
    values += paths.draw(draws, normals);
    exact += errors_of(paths.explained()).colwise().squaredNorm();
    for (Index done = 0; done < kProbes; done += kProbesTogether)
      probed += errors_of(paths.residuals(kProbesTogether, signs)).colwise().squaredNorm();
  }
  return rescaling(variances_, exact, probed / kProbes).matrix().asDiagonal() *
         errors_of(values).transpose();
}

}  // namespace woodbury
