#include "solver/inducing.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

InducingSolver::InducingSolver(Kernel kernel, SharedRows rows, Matrix points, Record known)
    : KernelSolver(std::move(kernel), std::move(rows)),
      points_(std::move(points)),
      known_(std::move(known)) {
  require(points_.cols() == this->rows().inputs.cols(),
          "inducing points must have the inputs' columns");
}

InducingSolver::Sums& InducingSolver::Sums::operator+=(const Sums& other) {
  products += other.products;
  penalty += other.penalty;
  return *this;
}

InducingSolver::Regressions& InducingSolver::Regressions::operator+=(const Regressions& other) {
  misfit += other.misfit;
  gram += other.gram;
  reduction += other.reduction;
  unseen += other.unseen;
  return *this;
}

Index InducingSolver::block_total() const { return block_count(rows().count(), kBlockRows); }

InducingSolver::Block InducingSolver::project(Tile& tile, Index number) const {
  poll();
  const Index top = number * kBlockRows;
  const Index count = std::min(kBlockRows, rows().count() - top);
  Block block{
      kernel().features(rows().inputs.middleRows(top, count)), Matrix(count, size()), {}, {}};
  const Selection all = all_points(block.points);
  fill_cross(tile, block.points, all, basis_->points(), all_points(basis_->points()), block.cross);
  block.columns = side_by_side(block.cross, rows().flat_columns.middleRows(top, count));
  solve_rows(block.columns.leftCols(size()), basis_->lower());
  block.unexplained =
      kernel_diagonal(tile, block.points, all) - row_squares(block.columns.leftCols(size()));
  return block;
}

const InducingSolver::Block& InducingSolver::block_at(Tile& tile, Index number,
                                                      Block& spare) const {
  if (!blocks_.empty()) return blocks_[number];
  spare = project(tile, number);
  return spare;
}

Matrix InducingSolver::observed(Index number) const {
  const Index top = number * kBlockRows;
  Matrix cells = Matrix::Ones(std::min(kBlockRows, rows().count() - top), response_.cols());
  for (Index j = 0; j < length(missing_); ++j) {
    auto row = std::lower_bound(missing_[j].begin(), missing_[j].end(), top);
    for (; row != missing_[j].end() && *row < top + cells.rows(); ++row) cells(*row - top, j) = 0;
  }
  return cells;
}

void InducingSolver::sum_rows(bool keep_blocks) {
  blocks_.assign(keep_blocks ? block_total() : 0, {});
  const auto sum_part = [&](Index begin, Index end) {
    Sums sums{Matrix::Zero(width(), width() + response_.cols())};
    Tile tile(kernel());
    for (Index number = begin; number < end; ++number) {
      Block block = project(tile, number);
      const Index top = number * kBlockRows;
      const Eigen::ArrayXd noise = noise_.segment(top, block.cross.rows());
      const auto response = response_.middleRows(top, noise.size());
      const Matrix weighted = noise.inverse().matrix().asDiagonal() * block.columns;
      add_product(sums.products.leftCols(width()), transposed(weighted), plain(block.columns), 1,
                  Shape::kLower);
      add_product(sums.products.rightCols(response.cols()), transposed(weighted), plain(response));
      const Eigen::ArrayXd seen = observed(number).rowwise().sum();
      sums.penalty += (seen * (kLogTwoPi + noise.log() + block.unexplained.array() / noise) +
                       row_squares(response).array() / noise)
                          .sum();
      if (keep_blocks) blocks_[number] = std::move(block);
    }
    return sums;
  };
  // Each part holds a square of its own.
  sums_ = parallel_sum(block_total(), 1, sum_part, size() > 1000 ? 2 : 16);
  mirror_lower(sums_.products.leftCols(width()));
  if (!known_.present()) return;
  // Earlier rows have no part in points that were added after them (Bui, Nguyen and Turner 2017).
  const ConstMap earlier = known_["sums"]["products"].matrix();
  const Index kept = earlier.rows() - flat_count(), rest = earlier.cols() - kept;
  require(kept >= 0 && kept <= size() && rest == flat_count() + response_.cols(),
          "the sums must match the inducing points");
  Matrix& total = sums_.products;
  total.topLeftCorner(kept, kept) += earlier.topLeftCorner(kept, kept);
  total.topRightCorner(kept, rest) += earlier.topRightCorner(kept, rest);
  total.bottomLeftCorner(flat_count(), kept) += earlier.bottomLeftCorner(flat_count(), kept);
  total.bottomRightCorner(flat_count(), rest) += earlier.bottomRightCorner(flat_count(), rest);
  sums_.penalty += known_["sums"]["penalty"].number();
}

// Solves for `count` columns from `first` on, which share their missing rows: those are taken out
// of the sums over all rows. Returns the inverse root of B.
Matrix InducingSolver::regress(const Rows& missing, Index first, Index count, Regressions& sums) {
  Matrix absent(length(missing), width());
  for (Index i = 0; i < length(missing); ++i) {
    absent.row(i) = blocks_[missing[i] / kBlockRows].columns.row(missing[i] % kBlockRows);
  }
  Matrix lower = sums_.products.leftCols(width());
  if (!missing.empty()) {
    const Matrix weighted = take_rows(noise_, missing).cwiseInverse().asDiagonal() * absent;
    add_product(lower, transposed(weighted), plain(absent), -1);
  }
  const auto times = static_cast<double>(count);
  sums.gram += times * lower;
  lower.diagonal().head(size()).array() += 1;
  if (!cholesky(lower)) {
    sums.misfit = kNaN;
    return {};
  }
  sums.misfit += times * log_determinant(lower);
  for (Index j = first; j < first + count; ++j) {
    solve_forward(lower, means_.col(j));
    sums.misfit -= means_.col(j).squaredNorm();
    solve_backward(lower, means_.col(j));
  }
  Matrix root = inverse_root(lower);
  Matrix reduction(width(), width());
  set_product(reduction, plain(root), transposed(root), -1, Shape::kLowerFromUpper);
  mirror_lower(reduction);
  reduction.diagonal().head(size()).array() += 1;
  sums.reduction += times * reduction;
  const Matrix unseen = product(plain(absent), plain(reduction));
  for (Index j = 0; j < width(); ++j) {
    for (Index i = 0; i < length(missing); ++i) sums.unseen(missing[i], j) += unseen(i, j);
  }
  return root;
}

double InducingSolver::solve(const Sites& sites, bool keep_blocks) {
  observe(sites);
  restoring_ = Matrix();
  basis_.emplace(kernel(), points_);
  if (!basis_->usable()) return kNaN;
  sum_rows(keep_blocks || has_gaps());
  means_ = sums_.products.rightCols(response_.cols());
  const Matrix zero = Matrix::Zero(width(), width());
  if (has_gaps()) {
    const auto sum_part = [&](Index begin, Index end) {
      Regressions sums{0, zero, zero, Matrix::Zero(rows().count(), width())};
      for (Index j = begin; j < end; ++j) regress(missing_[j], j, 1, sums);
      return sums;
    };
    regressions_ = parallel_sum(means_.cols(), 1, sum_part, 2);
  } else {
    regressions_ = {0, zero, zero, {}};
    restoring_ = regress({}, 0, means_.cols(), regressions_);
  }
  const auto flat_cells = static_cast<double>(flat_count() * means_.cols());
  return -(sums_.penalty - flat_cells * kLogTwoPi + regressions_.misfit) / 2;
}

double InducingSolver::condition(const Sites& sites) { return solve(sites, false); }

Matrix InducingSolver::weights() const {
  Matrix result = means_.topRows(size());
  for (Index j = 0; j < result.cols(); ++j) solve_backward(basis_->lower(), result.col(j));
  return result;
}

Moments InducingSolver::leave_out(const Sites& sites) const {
  require(restoring_.size() > 0, "leaving rows out needs a factor, and a response without gaps");
  ResponsePrecision precision{response_, Vector(rows().count()), noise_.cwiseInverse()};
  Vector unexplained(rows().count());
  parallel_for(block_total(), [&](Index number) {
    Tile tile(kernel());
    const Block block = project(tile, number);
    const Index top = number * kBlockRows;
    const Index count = block.cross.rows();
    add_product(precision.weights.middleRows(top, count), plain(block.columns), plain(means_), -1);
    precision.diagonal.segment(top, count) =
        noise_.segment(top, count) - row_squares(product(plain(block.columns), plain(restoring_)));
    unexplained.segment(top, count) = block.unexplained.cwiseMax(0);
  });
  precision.weights.array().colwise() /= noise_.array();
  precision.diagonal.array() /= noise_.array().square();
  Moments result = precision.leave_out(sites);
  // What the points cannot explain does not change when a row is left out.
  result.variance += unexplained;
  return result;
}

Record InducingSolver::posterior() {
  require(basis_ && basis_->usable(),
          "the covariance of the inducing points must be positive definite");
  Record result = Record::list(
      {{"sums", Record::list({{"products", sums_.products}, {"penalty", sums_.penalty}})}});
  if (restoring_.size() == 0) return result;
  return result.set("inputs", points_)
      .set("lower", basis_->lower())
      .set("weights", weights())
      .set("coefficients", Matrix(means_.bottomRows(flat_count())))
      .set("restoring", restoring_);
}

Expansion InducingSolver::expansion() {
  require(flat_count() == 0, "an expansion has no flat columns");
  const Matrix root = inverse_root(basis_->lower());
  return {points_, weights(),
          product(plain(product(plain(root), plain(regressions_.reduction))), transposed(root)) /
              static_cast<double>(means_.cols())};
}

}  // namespace woodbury
