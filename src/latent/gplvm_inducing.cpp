// Titsias's bound for each column j, over its observed rows. With A the rows' coordinates in the
// inducing basis, G_j = A_j' A_j / s^2, B_j = I + G_j, means T_j and D_j = I - B_j^-1:
//   dL/dA_i = sum over observed j of (residual_ij T_j' + A_i D_j) / s^2.
// Sums over all rows are made once, and each column's missing rows are taken out of them.
#include <cmath>

#include "gp/inducing_basis.h"
#include "latent/gplvm.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/large_matrix.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

constexpr Index kBlockRows = 256;

struct Projection {
  Matrix coordinates;
  Vector unexplained;
  // A' [A, Y] / s^2
  Matrix moments;
};

Projection project(const Kernel& kernel, const InducingBasis& basis, const Features& points,
                   const Matrix& filled, double precision) {
  const Index size = basis.size();
  Projection all{large_matrix(points.cols(), size), Vector(points.cols()), {}};
  all.moments = parallel_sum(points.cols(), kBlockRows, [&](Index begin, Index end) {
    Matrix moments = Matrix::Zero(size, size + filled.cols());
    Tile tile(kernel);
    for (Index top = begin; top < end; top += kBlockRows) {
      const Selection rows{top, std::min(kBlockRows, end - top)};
      Matrix block(rows.count, size);
      fill_cross(tile, points, rows, basis.points(), all_points(basis.points()), block);
      solve_rows(block, basis.lower());
      all.unexplained.segment(top, rows.count) =
          kernel_diagonal(tile, points, rows) - row_squares(block);
      add_product(moments.leftCols(size), transposed(block), plain(block), precision,
                  Shape::kLower);
      add_product(moments.rightCols(filled.cols()), transposed(block),
                  plain(filled.middleRows(top, rows.count)), precision);
      all.coordinates.middleRows(top, rows.count) = block;
    }
    return moments;
  });
  mirror_lower(all.moments.leftCols(size));
  return all;
}

// Sums over the columns.
struct Regressions {
  double log_determinants = 0;
  Matrix gram, reduction;
  // For each row, the sum of A_i D_j over its missing cells. Empty without gaps.
  Matrix unseen;

  Regressions& operator+=(const Regressions& other) {
    log_determinants += other.log_determinants;
    gram += other.gram;
    reduction += other.reduction;
    unseen += other.unseen;
    return *this;
  }
};

// Solves for the means of `count` columns from `first` on, which share their missing rows.
void regress(const Projection& all, const Rows& missing, double precision, Index first, Index count,
             Matrix& means, Regressions& sums) {
  const Index size = all.coordinates.cols();
  Matrix absent(length(missing), size);
  for (Index j = 0; j < size; ++j) {
    for (Index i = 0; i < length(missing); ++i) absent(i, j) = all.coordinates(missing[i], j);
  }
  Matrix lower = all.moments.leftCols(size) - precision * outer_square(transposed(absent));
  const auto times = static_cast<double>(count);
  sums.gram += times * lower;
  lower.diagonal().array() += 1;
  if (!cholesky(lower)) {
    sums.log_determinants = std::numeric_limits<double>::quiet_NaN();
    return;
  }
  sums.log_determinants += times * log_determinant(lower);
  for (Index j = first; j < first + count; ++j) {
    solve_forward(lower, means.col(j));
    solve_backward(lower, means.col(j));
  }
  const Matrix reduction = Matrix::Identity(size, size) - inverse_from_cholesky(lower);
  sums.reduction += times * reduction;
  const Matrix unseen = product(plain(absent), plain(reduction));
  for (Index j = 0; j < size; ++j) {
    for (Index i = 0; i < length(missing); ++i) sums.unseen(missing[i], j) += unseen(i, j);
  }
}

Regressions regress_all(const Projection& all, const Gaps& gaps, double precision, Matrix& means) {
  const Index size = all.coordinates.cols();
  const Matrix zero = Matrix::Zero(size, size);
  if (gaps.observed_cells == static_cast<double>(gaps.filled.size())) {
    Regressions sums{0, zero, zero, {}};
    regress(all, {}, precision, 0, means.cols(), means, sums);
    return sums;
  }
  const auto sum_part = [&](Index begin, Index end) {
    Regressions sums{0, zero, zero, Matrix::Zero(all.coordinates.rows(), size)};
    for (Index j = begin; j < end; ++j) regress(all, gaps.missing[j], precision, j, 1, means, sums);
    return sums;
  };
  return parallel_sum(means.cols(), 1, sum_part, 2);
}

}  // namespace

LatentScore gplvm_inducing(const Kernel& kernel, const LatentData& data, const ConstView& points,
                           bool with_map) {
  const Gaps gaps(data);
  const Index dimensions = data.positions.cols();
  require(points.cols() == dimensions, "inducing points must have the latent dimensions");
  LatentScore score;
  const InducingBasis basis(kernel, points);
  if (!basis.usable()) return score;
  const Index size = basis.size();
  const Index rows = data.values.rows();
  const double precision = 1 / data.noise_variance;
  const Features features = kernel.features(data.positions);
  const Projection all = project(kernel, basis, features, gaps.filled, precision);
  Matrix means = all.moments.rightCols(gaps.filled.cols());
  const Regressions sums = regress_all(all, gaps, precision, means);
  if (std::isnan(sums.log_determinants)) return score;

  const Matrix root = inverse_root(basis.lower());
  score.weights = product(plain(root), plain(means));
  const Matrix reduction_to_cross = product(plain(sums.reduction), transposed(root));
  score.by_positions.resize(rows, dimensions);
  Vector misfit(rows);
  Vector penalty(rows);
  const Contraction by_rows = parallel_sum(rows, kBlockRows, [&](Index begin, Index end) {
    Contraction part{Vector::Zero(kernel.free_count()), {}, Matrix::Zero(size, dimensions), {}, {}};
    Tile tile(kernel);
    for (Index top = begin; top < end; top += kBlockRows) {
      const Index count = std::min(kBlockRows, end - top);
      const auto coordinates = all.coordinates.middleRows(top, count);
      Matrix residuals = data.values.middleRows(top, count);
      add_product(residuals, plain(coordinates), plain(means), -1);
      const Vector seen = (residuals.array() == residuals.array()).cast<double>().rowwise().sum();
      residuals = (residuals.array() == residuals.array()).select(residuals, 0);
      misfit.segment(top, count) = row_squares(residuals);
      penalty.segment(top, count) = seen.cwiseProduct(all.unexplained.segment(top, count));
      Matrix by_cross(count, size);
      set_product(by_cross, plain(residuals), transposed(score.weights), precision);
      add_product(by_cross, plain(coordinates), plain(reduction_to_cross), precision);
      if (sums.unseen.size() > 0)
        add_product(by_cross, plain(sums.unseen.middleRows(top, count)), transposed(root),
                    -precision);
      part.row_inputs = Matrix::Zero(count, dimensions);
      contract_cross(tile, features, {top, count}, basis.points(), by_cross, Vector(), Vector(),
                     part);
      contract_diagonal(tile, features, {top, count}, -precision / 2 * seen, part);
      score.by_positions.middleRows(top, count) = part.row_inputs;
    }
    part.row_inputs = Matrix();
    return part;
  });
  const Contraction own =
      basis.contract(outer_square(plain(means)) - sums.reduction + sums.gram, Vector(), dimensions);

  const double left = precision * (misfit.sum() + penalty.sum());
  score.value = -(gaps.observed_cells * (kLogTwoPi - std::log(precision)) + sums.log_determinants +
                  left + means.squaredNorm()) /
                2;
  score.gradient.resize(kernel.free_count() + 1);
  score.gradient.head(kernel.free_count()) = by_rows.parameters + own.parameters;
  score.gradient[kernel.free_count()] = left + sums.reduction.trace() - gaps.observed_cells;
  score.by_points = by_rows.column_inputs + own.row_inputs;
  if (with_map)
    score.reduction =
        product(plain(root), plain(reduction_to_cross)) / static_cast<double>(means.cols());
  return score;
}

}  // namespace woodbury
