#include "kernel/inducing_basis.h"

#include <cmath>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {
// Relative to the mean prior variance. It makes the inducing values slightly noisy, which leaves
// the bound a bound.
constexpr double kJitter = 1e-9;
constexpr Index kCandidatesInTask = 512;

// Pivots, and the factor of the covariance that earlier ones left them.
struct Round {
  Rows rows;
  Matrix lower;
};

// Picks among the leading candidates for as long as none of the others could overtake them. The
// pivots are then those of one pick at a time, and all the candidates meet them in one product.
Round next_round(Tile& tile, const Features& points, const ConstView& basis, const Vector& left,
                 const Vector& tie_break, double exhausted, Index most) {
  constexpr Index kPivotsForLeader = 4;
  const Vector scores = left.cwiseProduct(tie_break);
  Rows leaders = first_rows(left.size());
  const Index size = std::min(left.size(), 1 + basis.cols() / kPivotsForLeader);
  std::partial_sort(leaders.begin(), leaders.begin() + std::min(size + 1, left.size()),
                    leaders.end(), [&](int a, int b) { return scores[a] > scores[b]; });
  const double rival = size < left.size() ? scores[leaders[size]] : 0;
  leaders.resize(size);

  const Features own = take_columns(points, leaders);
  const Matrix earlier = take_rows(basis, leaders);
  Matrix covariance(size, size), columns = Matrix::Zero(size, std::min(size, most));
  fill_cross(tile, own, all_points(own), own, all_points(own), covariance);
  add_product(covariance, plain(earlier), transposed(earlier), -1);
  Vector rest = take_rows(left, leaders);
  const Vector ties = take_rows(tie_break, leaders);
  Rows pivots;
  for (Index k = 0; k < columns.cols(); ++k) {
    Index pivot = 0;
    if (rest.cwiseProduct(ties).maxCoeff(&pivot) < rival || !(rest[pivot] > exhausted)) break;
    columns.col(k) = covariance.col(pivot);
    for (Index j = 0; j < k; ++j)
      routines().add_scaled(columns.col(k).data(), -columns(pivot, j), columns.col(j).data(), size);
    const double root = std::sqrt(std::max(rest[pivot], kTinyVariance));
    columns.col(k) /= root;
    columns(pivot, k) = root;
    rest = (rest - columns.col(k).cwiseAbs2()).cwiseMax(0);
    pivots.push_back(static_cast<int>(pivot));
  }
  Round round{pivots, take_rows(columns.leftCols(length(pivots)), pivots)};
  for (int& row : round.rows) row = leaders[row];
  return round;
}

}  // namespace

InducingBasis::InducingBasis(const Kernel& kernel, const ConstView& inputs)
    : kernel_(kernel),
      points_(kernel.features(inputs)),
      lower_(Matrix::Zero(inputs.rows(), inputs.rows())) {
  require(size() > 0, "there must be an inducing point");
  fill_lower(kernel, points_, lower_);
  lower_.diagonal().array() += kJitter * lower_.diagonal().mean() + kTinyVariance;
  usable_ = extend_cholesky(lower_, 0);
}

Contraction InducingBasis::contract(const Matrix& moment, const Matrix& root, const Vector& vector,
                                    Index input_count) const {
  Matrix weights(size(), size());
  set_product(weights, plain(product(plain(root), plain(moment))), transposed(root), -0.5);
  // Only the lower triangle is read, and the rounding errors cancel only over both.
  weights = (weights + weights.transpose()).eval() / 2;
  weights.diagonal().array() += kJitter * weights.diagonal().mean();
  return contract_symmetric(kernel_, points_, weights, vector, input_count);
}

Vector InducingBasis::unexplained(const ConstView& inputs) const {
  constexpr Index kRowsInBlock = 256;
  require(usable_, "the covariance of the inducing points must be positive definite");
  Vector left(inputs.rows());
  parallel_blocks(inputs.rows(), kRowsInBlock, [&](Index top, Index count) {
    Tile tile(kernel_);
    const Features own = kernel_.features(inputs.middleRows(top, count));
    Matrix cross(count, size());
    fill_cross(tile, own, all_points(own), points_, all_points(points_), cross);
    solve_rows(cross, lower_);
    left.segment(top, count) = kernel_diagonal(tile, own, all_points(own)) - row_squares(cross);
  });
  return left;
}

GreedyChoice choose_greedily(const Kernel& kernel, const ConstView& candidates, Index most,
                             double enough) {
  const Features points = kernel.features(candidates);
  const Index count = points.cols();
  require(count > 0 && most > 0, "there must be a candidate to pick");
  Tile tile(kernel);
  Vector left = kernel_diagonal(tile, points, all_points(points));
  const double exhausted = kJitter * left.mean();
  // Distant candidates tie, and rounding must not be what decides between them.
  constexpr double kTieShare = 1e-4;
  Vector tie_break(count);
  for (Index i = 0; i < count; ++i) tie_break[i] = 1 + kTieShare * scrambled_uniform(i);
  Matrix basis(count, std::min(most, count));
  GreedyChoice choice;
  for (Index done = 0; done < basis.cols(); done = length(choice.rows)) {
    const Round round = next_round(tile, points, basis.leftCols(done), left, tie_break,
                                   done == 0 ? -kInfinity : exhausted, basis.cols() - done);
    const Index added = length(round.rows);
    if (added == 0) break;
    const Features picked = take_columns(points, round.rows);
    const Matrix earlier = take_rows(basis.leftCols(done), round.rows);
    parallel_blocks(count, kCandidatesInTask, [&](Index top, Index rows) {
      Tile own(kernel);
      auto columns = basis.block(top, done, rows, added);
      fill_cross(own, points, {top, rows}, picked, all_points(picked), columns);
      add_product(columns, plain(basis.block(top, 0, rows, done)), transposed(earlier), -1);
      solve_rows(columns, round.lower);
    });
    for (Index k = 0; k < added; ++k) {
      left = (left - basis.col(done + k).cwiseAbs2()).cwiseMax(0);
      choice.rows.push_back(round.rows[k]);
      choice.left.push_back(left.mean());
      if (choice.left.back() < enough) return choice;
    }
  }
  return choice;
}

Cover cover_rows(const Kernel& kernel, Matrix points, Matrix inputs, double enough, Index most) {
  // Each round picks among a few thousand rows, and judges by their mean, so it aims well below.
  constexpr Index kCandidates = 5000;
  constexpr double kMeanShare = 0.1;
  // Under this multiple of the jitter, another point explains nothing more.
  constexpr double kLeastInJitters = 10;
  for (;;) {
    const InducingBasis basis(kernel, points);
    const Vector left = basis.unexplained(inputs);
    const double least =
        std::max(enough, kLeastInJitters * kJitter * row_squares(basis.lower()).mean());
    Rows open;
    for (int row = 0; row < left.size(); ++row) {
      if (left[row] > least) open.push_back(row);
    }
    if (open.empty() || points.rows() >= most) return {std::move(points), open.empty()};
    inputs = take_rows(inputs, open);
    const Matrix candidates =
        take_rows(inputs, evenly_spaced(order_by(scramble_rows(inputs)), kCandidates));
    const GreedyChoice choice =
        choose_greedily(kernel, candidates, most - points.rows(), kMeanShare * enough);
    points = stacked(points, take_rows(candidates, choice.rows));
  }
}

}  // namespace woodbury
