#include "gp/inducing.h"

#include <cmath>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

constexpr Index kBlockRows = 256;

// One block of rows, projected onto the basis.
struct Block {
  Features points;
  Matrix cross;
  // [A, H, y]
  Matrix columns;
  Vector precisions;
  Vector unexplained;
};

Block project(const Kernel& kernel, Tile& tile, const InducingBasis& basis,
              const Observations& data, Index top, Index rows) {
  poll();
  const Index size = basis.size();
  const Index flat = data.mean_columns.cols();
  Block block{kernel.features(data.inputs.middleRows(top, rows)),
              Matrix(rows, size),
              Matrix(rows, size + flat + 1),
              data.noise_variances.segment(top, rows).cwiseInverse(),
              {}};
  const Selection all = all_points(block.points);
  fill_cross(tile, block.points, all, basis.points(), all_points(basis.points()), block.cross);
  block.columns.leftCols(size) = block.cross;
  solve_rows(block.columns.leftCols(size), basis.lower());
  block.columns.middleCols(size, flat) = data.mean_columns.middleRows(top, rows);
  block.columns.col(size + flat) = data.response.segment(top, rows);
  block.unexplained =
      kernel_diagonal(tile, block.points, all) - row_squares(block.columns.leftCols(size));
  return block;
}

Index most_parts(const InducingBasis& basis) { return basis.size() > 1000 ? 2 : 16; }

// B = Z' Lambda Z + the prior precision, and the posterior mean of Z's coefficients.
struct Regression {
  Matrix lower;
  Vector mean;
  double bound = std::numeric_limits<double>::quiet_NaN();
};

Regression regress(const InducingSums& sums, Index size) {
  const Index width = sums.gram.rows() - 1;
  require(width >= size && sums.gram.cols() == width + 1,
          "the sums must match the inducing points");
  Regression fit{sums.gram.topLeftCorner(width, width), sums.gram.row(width).head(width)};
  fit.lower.diagonal().head(size).array() += 1;
  if (!cholesky(fit.lower)) return fit;
  solve_forward(fit.lower, fit.mean);
  fit.bound = -(sums.penalty - static_cast<double>(width - size) * kLogTwoPi +
                log_determinant(fit.lower) + sums.gram(width, width) - fit.mean.squaredNorm()) /
              2;
  solve_backward(fit.lower, fit.mean);
  return fit;
}

// The second sweep over the rows. With residuals r and weights b = L^-T mean_A,
//   dL/dK_fu = Lambda (r mean_A' - Z B^-1[, A] + A) L^-1.
// For the average information, dC a = p + A c with p = dK_fu b, c = L^-1 (dK_uf a - dK_uu b), and
//   (dC a)' Q (dC a) = p' Lambda p + c' c - |B^-1/2 (Z' Lambda p - [c; 0])|^2.
class GradientSweep {
 public:
  struct Sums {
    Contraction kernel;
    Vector by_noise;
    // [Z, p]' Lambda p
    Matrix moments;

    Sums& operator+=(const Sums& other) {
      kernel += other.kernel;
      by_noise += other.by_noise;
      moments += other.moments;
      return *this;
    }
  };

  GradientSweep(const Kernel& kernel, const InducingBasis& basis, const Observations& data,
                const Regression& fit, Index input_count)
      : kernel_(kernel),
        basis_(basis),
        data_(data),
        fit_(fit),
        input_count_(input_count),
        size_(basis.size()),
        width_(fit.mean.size()),
        count_(kernel.free_count() + data.noise_basis.cols()),
        inverse_(inverse_from_cholesky(fit.lower)),
        weights_(fit.mean.head(size_)) {
    solve_backward(basis.lower(), weights_);
    Matrix whitened(width_ + 1, size_);
    whitened.topRows(width_) = Matrix::Identity(width_, size_) - inverse_.leftCols(size_) -
                               product(plain(fit.mean), transposed(fit.mean.head(size_)));
    whitened.row(width_) = fit.mean.head(size_);
    to_cross_ = product(plain(whitened), transposed(inverse_root(basis.lower())));
  }

  Sums over(Index begin, Index end) const {
    Sums sums{{}, Vector::Zero(data_.noise_basis.cols()), Matrix::Zero(width_ + count_, count_)};
    sums.kernel.parameters = Vector::Zero(kernel_.free_count());
    sums.kernel.column_inputs = Matrix::Zero(size_, input_count_);
    sums.kernel.column_products = Matrix::Zero(size_, kernel_.free_count());
    Tile tile(kernel_);
    for (Index top = begin; top < end; top += kBlockRows) {
      add_block(tile, top, std::min(kBlockRows, end - top), sums);
    }
    sums.kernel.row_inputs = sums.kernel.row_products = Matrix();
    return sums;
  }

  void finish(const Sums& sums, const InducingSums& first_sweep, Score& score) const {
    Matrix moment = first_sweep.gram.topLeftCorner(size_, size_);
    mirror_lower(moment);
    moment += inverse_.topLeftCorner(size_, size_) - Matrix::Identity(size_, size_) +
              outer_square(plain(fit_.mean.head(size_)));
    const Contraction own = basis_.contract(moment, weights_, input_count_);
    const Index free = kernel_.free_count();
    score.gradient.resize(count_);
    score.gradient.head(free) = sums.kernel.parameters + own.parameters;
    score.gradient.tail(count_ - free) = sums.by_noise;
    score.by_points = sums.kernel.column_inputs + own.row_inputs;

    Matrix shifts = Matrix::Zero(count_, size_);
    shifts.topRows(free) = (sums.kernel.column_products - own.row_products).transpose();
    solve_rows(shifts, basis_.lower());
    Matrix explained = sums.moments.topRows(width_).transpose();
    explained.leftCols(size_) -= shifts;
    solve_rows(explained, fit_.lower);
    score.information = (sums.moments.bottomRows(count_) + outer_square(plain(shifts)) -
                         outer_square(plain(explained))) /
                        2;
  }

 private:
  void add_block(Tile& tile, Index top, Index rows, Sums& sums) const {
    const Block block = project(kernel_, tile, basis_, data_, top, rows);
    const auto z = block.columns.leftCols(width_);
    const Index flat = width_ - size_;
    const Vector curve = product(plain(z.leftCols(size_)), plain(fit_.mean.head(size_)));
    const Vector residuals = block.columns.col(width_) - curve -
                             product(plain(z.rightCols(flat)), plain(fit_.mean.tail(flat)));
    Matrix by_cross = product(plain(block.columns), plain(to_cross_));

    // z' B^-1 z, read off dL/dK_fu rather than paid for with another product.
    Vector leverage = residuals.cwiseProduct(curve) + row_squares(z.leftCols(size_));
    for (Index j = 0; j < size_; ++j) leverage -= by_cross.col(j).cwiseProduct(block.cross.col(j));
    leverage += product(plain(z), plain(inverse_.rightCols(flat)))
                    .cwiseProduct(z.rightCols(flat))
                    .rowwise()
                    .sum();
    const Vector by_log_noise = (residuals.cwiseAbs2() + leverage + block.unexplained)
                                    .cwiseProduct(block.precisions)
                                    .array() -
                                1;
    const auto noise_basis = data_.noise_basis.middleRows(top, rows);
    add_product(sums.by_noise, transposed(noise_basis), plain(by_log_noise));

    by_cross.array().colwise() *= block.precisions.array();
    const Selection all = all_points(block.points);
    sums.kernel.row_inputs = Matrix::Zero(rows, input_count_);
    sums.kernel.row_products = Matrix::Zero(rows, count_);
    contract_cross(tile, block.points, all, basis_.points(), by_cross,
                   residuals.cwiseProduct(block.precisions), weights_, sums.kernel);
    contract_diagonal(tile, block.points, all, -block.precisions / 2, sums.kernel);

    Matrix& moved = sums.kernel.row_products;
    moved.rightCols(noise_basis.cols()) = 2 * residuals.asDiagonal() * noise_basis;
    const Matrix weighted = block.precisions.asDiagonal() * moved;
    add_product(sums.moments.topRows(width_), transposed(z), plain(weighted));
    add_product(sums.moments.bottomRows(count_), transposed(moved), plain(weighted));
  }

  const Kernel& kernel_;
  const InducingBasis& basis_;
  const Observations& data_;
  const Regression& fit_;
  Index input_count_, size_, width_, count_;
  Matrix inverse_;
  Vector weights_;
  // [Z, y] times this is dL/dK_fu, before the precisions.
  Matrix to_cross_;
};

}  // namespace

InducingSums& InducingSums::operator+=(const InducingSums& other) {
  gram += other.gram;
  penalty += other.penalty;
  return *this;
}

InducingSums inducing_sums(const Kernel& kernel, const InducingBasis& basis,
                           const Observations& data) {
  data.check();
  const Index width = basis.size() + data.mean_columns.cols() + 1;
  const auto sum_part = [&](Index begin, Index end) {
    InducingSums sums{Matrix::Zero(width, width)};
    Tile tile(kernel);
    for (Index top = begin; top < end; top += kBlockRows) {
      Block block = project(kernel, tile, basis, data, top, std::min(kBlockRows, end - top));
      const Eigen::ArrayXd roots = block.precisions.cwiseSqrt();
      block.columns.array().colwise() *= roots;
      add_product(sums.gram, transposed(block.columns), plain(block.columns), 1, Shape::kLower);
      sums.penalty += (kLogTwoPi - block.precisions.array().log()).sum() +
                      block.unexplained.dot(block.precisions);
    }
    return sums;
  };
  InducingSums sums = parallel_sum(data.count(), 2 * kBlockRows, sum_part, most_parts(basis));
  mirror_lower(sums.gram);
  return sums;
}

Posterior inducing_posterior(const InducingBasis& basis, const InducingSums& sums) {
  const Regression fit = regress(sums, basis.size());
  Posterior posterior;
  posterior.log_evidence = fit.bound;
  if (std::isnan(fit.bound)) return posterior;
  posterior.weights = fit.mean.head(basis.size());
  solve_backward(basis.lower(), posterior.weights);
  posterior.coefficients = fit.mean.tail(fit.mean.size() - basis.size());
  posterior.spread = inverse_root(fit.lower);
  return posterior;
}

Score inducing_score(const Kernel& kernel, const ConstView& points, const Observations& data,
                     InducingGradient wanted) {
  require(points.cols() == data.inputs.cols(), "inducing points must have the inputs' columns");
  Score score;
  const InducingBasis basis(kernel, points);
  if (!basis.usable()) return score;
  const InducingSums sums = inducing_sums(kernel, basis, data);
  const Regression fit = regress(sums, basis.size());
  score.value = fit.bound;
  if (wanted == InducingGradient::kNone || std::isnan(fit.bound)) return score;
  const GradientSweep sweep(kernel, basis, data, fit,
                            wanted == InducingGradient::kPointsToo ? points.cols() : 0);
  const auto sum_part = [&](Index begin, Index end) { return sweep.over(begin, end); };
  sweep.finish(parallel_sum(data.count(), 2 * kBlockRows, sum_part), sums, score);
  return score;
}

}  // namespace woodbury
