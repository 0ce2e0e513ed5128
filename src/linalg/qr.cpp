#include "linalg/qr.h"

#include <cmath>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/routines.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

constexpr Index kPanel = 24;
constexpr Index kRowsInCache = 512;

// Reflects column j into the triangle and applies that to the columns before `end`. The
// reflector is I - weight v v', where v is 1 in row j of R and rows.col(j) below. Returns weight.
double reflect(View& lower, View& rows, Index j, Index end) {
  const Routines& run = routines();
  const Index count = rows.rows();
  double* reflector = rows.col(j).data();
  const double squares = run.dot(reflector, reflector, count);
  if (squares == 0) return 0;
  const double corner = lower(j, j);
  const double diagonal = -std::copysign(std::sqrt(corner * corner + squares), corner);
  const double weight = (diagonal - corner) / diagonal;
  rows.col(j) /= corner - diagonal;
  lower(j, j) = diagonal;
  for (Index k = j + 1; k < end; ++k) {
    const double step = weight * (lower(k, j) + run.dot(reflector, rows.col(k).data(), count));
    lower(k, j) -= step;
    run.add_scaled(rows.col(k).data(), -step, reflector, count);
  }
  return weight;
}

// Applies a panel's reflectors to all later columns at once, as matrix products.
void apply_panel(View& lower, View& rows, Index first, const Vector& weights) {
  const Index width = weights.size();
  const Index rest = lower.rows() - first - width;
  const auto reflectors = rows.middleCols(first, width);
  const Matrix overlaps = outer_square(transposed(reflectors));
  auto top = lower.block(first + width, first, rest, width);
  Matrix steps = top;
  add_product(steps, transposed(rows.rightCols(rest)), plain(reflectors));
  for (Index j = 0; j < width; ++j) {
    for (Index k = 0; k < j; ++k) steps.col(j) -= overlaps(k, j) * steps.col(k);
    steps.col(j) *= weights[j];
  }
  top -= steps;
  add_product(rows.rightCols(rest), plain(reflectors), transposed(steps), -1);
}

void absorb_block(View& lower, View rows) {
  const Index size = lower.rows();
  const Index panel = size <= 3 * kPanel || rows.rows() < kPanel ? size : kPanel;
  for (Index first = 0; first < size; first += panel) {
    poll();
    const Index end = std::min(first + panel, size);
    Vector weights(end - first);
    for (Index j = first; j < end; ++j) weights[j - first] = reflect(lower, rows, j, end);
    if (end < size) apply_panel(lower, rows, first, weights);
  }
}

}  // namespace

void absorb_rows(View lower, View rows) {
  require(lower.rows() == lower.cols() && lower.cols() == rows.cols(),
          "new rows must have as many columns as the triangle");
  for (Index top = 0; top < rows.rows(); top += kRowsInCache) {
    absorb_block(lower, rows.middleRows(top, std::min(kRowsInCache, rows.rows() - top)));
  }
  for (Index j = 0; j < lower.cols(); ++j) {
    if (lower(j, j) < 0) lower.col(j).tail(lower.rows() - j) *= -1;
  }
}

Matrix triangle_of(const ConstView& rows) {
  Matrix lower = Matrix::Zero(rows.cols(), rows.cols());
  Matrix copy = rows;
  absorb_rows(lower, copy);
  return lower;
}

// Gram and Schmidt's method, a block of columns at a time. A second projection removes the first's
// rounding.
Span span_of(const ConstView& columns, double tolerance) {
  constexpr Index kColumnsInBlock = 96;
  const Index most = std::min(columns.rows(), columns.cols());
  Span span{{}, Matrix(columns.rows(), most), {}};
  Matrix lower = Matrix::Zero(most, most);
  const auto project = [&](View values, Index first, View along) {
    const auto axes = span.axes.middleCols(first, along.cols());
    for (int pass = 0; pass < 2; ++pass) {
      const Matrix found = product(transposed(axes), plain(values));
      add_product(values, plain(axes), plain(found), -1);
      along += found.transpose();
    }
  };
  for (Index left = 0; left < columns.cols(); left += kColumnsInBlock) {
    Matrix block = columns.middleCols(left, std::min(kColumnsInBlock, columns.cols() - left));
    const Vector sizes = block.colwise().stableNorm();
    const Index before = length(span.kept);
    Matrix along = Matrix::Zero(block.cols(), most);
    project(block, 0, along.leftCols(before));
    for (Index j = 0; j < block.cols() && length(span.kept) < most; ++j) {
      poll();
      const Index rank = length(span.kept);
      project(block.col(j), before, along.block(j, before, 1, rank - before));
      // Cancelling within the block uncovers the rounding of the projection before it.
      const double rest = block.col(j).stableNorm();
      if (rest < sizes[j] / 100 && rest > tolerance * sizes[j])
        project(block.col(j), 0, along.block(j, 0, 1, rank));
      const double size = along(j, rank) = block.col(j).stableNorm();
      if (!(size > tolerance * sizes[j])) continue;
      span.axes.col(rank) = block.col(j) / size;
      lower.row(rank) = along.row(j);
      span.kept.push_back(left + j);
    }
  }
  const Index rank = length(span.kept);
  span.axes.conservativeResize(columns.rows(), rank);
  const Matrix inverse = inverse_root(lower.topLeftCorner(rank, rank));
  span.weights.setZero(columns.cols(), rank);
  for (Index k = 0; k < rank; ++k) span.weights.row(span.kept[k]) = inverse.row(k);
  return span;
}

}  // namespace woodbury
