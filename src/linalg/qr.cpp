#include "linalg/qr.h"

#include <cmath>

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

}  // namespace woodbury
