#include "layered/knots.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/large_matrix.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kRowsInKnotTask = 512;
// Less than this share of a row's variance is rounding.
constexpr double kExplainedShare = 1e-12;
// Pivots are picked among this many rows at a time, so that all the rows are met in large products.
constexpr Index kKnotCandidates = 1500;
// The candidates are held to less than the slack, so that one round usually does for all the rows.
constexpr double kCandidateShare = 0.3;

struct Pivots {
  Rows rows;
  // Their rows of A.
  Matrix columns;
};

// Goes on from the candidates' `known` columns, until the mean of `left` over the noise is
// `enough`.
Pivots pick_pivots(const Kernel& kernel, const Features& points, Matrix known, Vector left,
                   const Vector& noise, double enough, Index most) {
  const Index count = points.cols(), before = known.cols();
  Tile tile(kernel);
  const Vector least = kExplainedShare * kernel_diagonal(tile, points, all_points(points));
  Rows rows;
  for (Index k = before; k < most && (rows.empty() || left.cwiseQuotient(noise).mean() > enough);
       ++k) {
    poll();
    Index pivot = 0;
    if (!(left.maxCoeff(&pivot) > 0)) break;
    if (k == known.cols()) known.conservativeResize(count, 2 * k + kTileSize);
    auto column = known.middleCols(k, 1);
    fill_cross(tile, points, all_points(points), points, {pivot, 1}, column);
    for (Index j = 0; j < k; ++j)
      routines().add_scaled(column.data(), -known(pivot, j), known.col(j).data(), count);
    column /= std::sqrt(left[pivot]);
    left -= known.col(k).cwiseAbs2();
    left = (left.array() > least.array()).select(left, 0);
    left[pivot] = 0;
    rows.push_back(static_cast<int>(pivot));
  }
  Matrix columns = take_rows(known.leftCols(before + length(rows)), rows);
  return {std::move(rows), std::move(columns)};
}

// Rows that are spread evenly over the variance that is left, with more than their share of those
// that hold little of it.
Rows knot_candidates(const Vector& shares) {
  const Vector weights = shares.cwiseSqrt();
  const double step = weights.sum() / kKnotCandidates;
  Rows rows;
  double sum = 0;
  for (int row = 0; row < weights.size(); ++row) {
    sum += weights[row];
    // A fixed step could keep time with a cycle in the rows.
    const bool is_picked =
        shares.size() <= kKnotCandidates ||
        sum > step * (static_cast<double>(rows.size()) + scrambled_uniform(rows.size()));
    if (weights[row] > 0 && is_picked) rows.push_back(row);
  }
  return rows;
}

}  // namespace

Knots::Knots(Kernel kernel, const ConstView& inputs, const Vector& noise, const KnotRule& rule,
             Matrix& columns)
    : kernel_(std::move(kernel)), inputs_(0, inputs.cols()) {
  const Index count = inputs.rows();
  const Features points = kernel_.features(inputs);
  Vector left(count);
  parallel_blocks(count, kRowsInKnotTask, [&](Index top, Index rows) {
    Tile tile(kernel_);
    left.segment(top, rows) = kernel_diagonal(tile, points, {top, rows});
  });
  const Vector least = kExplainedShare * left;
  columns.resize(count, 0);
  while ((left_ = left.cwiseQuotient(noise).sum()) > rule.slack && size() < rule.most) {
    const Rows rows = knot_candidates(left.cwiseQuotient(noise));
    const Matrix candidates = take_rows(inputs, rows);
    const Index before = size();
    const Pivots pivots =
        pick_pivots(kernel_, kernel_.features(candidates), take_rows(columns, rows),
                    take_rows(left, rows), take_rows(noise, rows),
                    kCandidateShare * rule.slack / static_cast<double>(count), rule.most);
    const Index added = length(pivots.rows);
    if (added == 0) break;
    const Matrix knots = take_rows(candidates, pivots.rows);
    inputs_ = stacked(inputs_, knots);
    lower_.conservativeResizeLike(Matrix::Zero(size(), size()));
    lower_.bottomRows(added) = pivots.columns;
    lower_.triangularView<Eigen::StrictlyUpper>().setZero();
    if (before == 0) columns = large_matrix(count, added);
    columns.conservativeResize(count, size());
    const Features own = kernel_.features(knots);
    parallel_blocks(count, kRowsInKnotTask, [&](Index top, Index height) {
      Tile tile(kernel_);
      Matrix block(height, added);
      fill_cross(tile, points, {top, height}, own, all_points(own), block);
      add_product(block, plain(columns.block(top, 0, height, before)),
                  transposed(pivots.columns.leftCols(before)), -1);
      solve_rows(block, lower_.bottomRightCorner(added, added));
      columns.block(top, before, height, added) = block;
      const Eigen::ArrayXd rest = left.segment(top, height) - row_squares(block);
      left.segment(top, height) = (rest > least.segment(top, height).array()).select(rest, 0);
    });
  }
}

Knots::Knots(Kernel kernel, const Record& stored)
    : kernel_(std::move(kernel)),
      inputs_(stored["inputs"].matrix()),
      lower_(stored["lower"].matrix()) {
  require(lower_.rows() == size() && lower_.cols() == size(), "the knots must match their factor");
}

Record Knots::record() const { return Record::list({{"inputs", inputs_}, {"lower", lower_}}); }

Matrix Knots::columns_at(const Matrix& inputs, double weight, const Matrix& directions) const {
  if (weight == 0 || size() == 0) return Matrix::Zero(inputs.rows(), size());
  const Features known = kernel_.features(inputs_);
  const TargetRequest request = plain_request(inputs, Vector::Constant(1, weight), directions);
  const Target target(kernel_, request, known);
  Matrix columns(inputs.rows(), size());
  parallel_blocks(inputs.rows(), kRowsInKnotTask, [&](Index top, Index count) {
    Tile tile(target.kernel());
    target.cross(tile, {top, count}, all_points(known), columns.middleRows(top, count));
    solve_rows(columns.middleRows(top, count), lower_);
  });
  return columns;
}

// With P = A L^-1, the weights that interpolate from the knots,
//   dK = dK_fu P' + P dK_uf - P dK_uu P'.
Vector Knots::contract(const ConstView& inputs, const ConstView& columns, Matrix by_columns,
                       const Matrix& moment, const ConstVectorView& probe, Matrix& moved) const {
  const Index free = kernel_.free_count();
  if (size() == 0) return Vector::Zero(free);
  const Matrix root = inverse_root(lower_);
  const Features known = kernel_.features(inputs_);
  const bool moves = moved.size() > 0;
  Vector at_knots;
  if (moves) at_knots = product(plain(root), plain(product(transposed(columns), plain(probe))));
  const auto contract_part = [&](Index begin, Index end) {
    Contraction sums{Vector::Zero(free), {}, {}, {}, Matrix::Zero(size(), free)};
    Tile tile(kernel_);
    for (Index top = begin; top < end; top += kRowsInKnotTask) {
      poll();
      const Index count = std::min(kRowsInKnotTask, end - top);
      const Features points = kernel_.features(inputs.middleRows(top, count));
      sums.row_products = Matrix::Zero(count, free);
      contract_cross(tile, points, all_points(points), known,
                     product(plain(by_columns.middleRows(top, count)), transposed(root)),
                     moves ? Vector(probe.segment(top, count)) : Vector(), at_knots, sums);
      if (moves) moved.block(top, 0, count, free) += sums.row_products;
    }
    sums.row_products = Matrix();
    return sums;
  };
  const Contraction cross = parallel_sum(inputs.rows(), kRowsInKnotTask, contract_part);
  const Matrix half = product(plain(product(plain(root), plain(moment))), transposed(root));
  const Contraction own =
      contract_symmetric(kernel_, known, -(half + half.transpose()) / 2, at_knots, 0);
  if (moves) {
    const Matrix shifts = cross.column_products - own.row_products;
    add_product(moved.leftCols(free), plain(columns),
                plain(product(transposed(root), plain(shifts))));
  }
  return cross.parameters + own.parameters;
}

}  // namespace woodbury
