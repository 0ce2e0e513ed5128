#include "linalg/cholesky.h"

#include <cmath>

#include "linalg/product.h"
#include "linalg/routines.h"
#include "support/large_matrix.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

// Recursion hands triangles of this size to the unpacked routines.
constexpr Index kSmallSolve = 64;
constexpr Index kSmallFactor = 256;
// A strip this thin does not repay packing a triangle that fits in the cache.
constexpr Index kThinStrip = 48;
// A smaller inverse ends before another thread has joined in.
constexpr Index kLeastThreadedInverse = 144;
constexpr double kLostPivot = 2e-14;
constexpr double kTiedPivot = 0.999;

Index first_half(Index size) { return round_up(size / 2, kTileMultiple); }

void solve_strip(View values, const ConstView& lower) {
  const Index size = lower.rows();
  if (size <= (values.rows() <= kThinStrip ? kSmallFactor : kSmallSolve)) {
    routines().solve(values.data(), values.outerStride(), values.rows(), lower.data(),
                     lower.outerStride(), size);
    return;
  }
  const Index head = first_half(size);
  const Index tail = size - head;
  solve_strip(values.leftCols(head), lower.topLeftCorner(head, head));
  add_product(values.rightCols(tail), plain(values.leftCols(head)),
              transposed(lower.bottomLeftCorner(tail, head)), -1);
  solve_strip(values.rightCols(tail), lower.bottomRightCorner(tail, tail));
}

// A few columns take each of the triangle's while it is in the cache.
void solve_columns(const ConstView& lower, View values) {
  const Routines& run = routines();
  const Index size = values.rows();
  for (Index j = 0; j < size; ++j) {
    for (Index k = 0; k < values.cols(); ++k) {
      double* own = &values(j, k);
      *own /= lower(j, j);
      run.add_scaled(own + 1, -*own, lower.col(j).data() + j + 1, size - j - 1);
    }
  }
}

// Rows in a task: enough to pay for packing the triangle, and an even number of tasks.
Index strip_height(Index rows, Index most) {
  if (rows < 96) return 96;
  return round_up(block_count(rows, round_up(block_count(rows, most), 2)), kTileMultiple);
}

// The step that turns a factor of the first `head` rows into one of the whole matrix.
bool factorise_rest(View& matrix, Index head) {
  const Index tail = matrix.rows() - head;
  auto below = matrix.bottomLeftCorner(tail, head);
  solve_rows(below, matrix.topLeftCorner(head, head));
  add_product(matrix.bottomRightCorner(tail, tail), plain(below), transposed(below), -1,
              Shape::kLower);
  return cholesky(matrix.bottomRightCorner(tail, tail));
}

}  // namespace

bool cholesky(View matrix) {
  const Index size = matrix.rows();
  if (size <= kSmallFactor) {
    return routines().factorise(matrix.data(), matrix.outerStride(), size, size);
  }
  const Index head = first_half(size);
  return cholesky(matrix.topLeftCorner(head, head)) && factorise_rest(matrix, head);
}

bool extend_cholesky(View matrix, Index done) {
  const Index added = matrix.rows() - done;
  if (added == 0) return true;
  const Vector variances = matrix.diagonal().tail(added);
  if (!(done == 0 ? cholesky(matrix) : factorise_rest(matrix, done))) return false;
  for (Index j = done; j < matrix.cols(); ++j) std::fill_n(matrix.col(j).data(), j, 0.0);
  return (matrix.diagonal().tail(added).array().square() > kLostPivot * variances.array()).all();
}

void solve_rows(View values, const ConstView& lower) {
  require(values.cols() == lower.rows() && lower.rows() == lower.cols(),
          "the sizes in a triangular solve must agree");
  if (values.size() == 0) return;
  if (values.rows() <= 2) {
    Matrix columns = values.transpose();
    solve_columns(lower, columns);
    values = columns.transpose();
    return;
  }
  const bool small = values.size() * lower.rows() < 3000000;
  parallel_blocks(values.rows(), small ? values.rows() : strip_height(values.rows(), 288),
                  [&](Index top, Index rows) { solve_strip(values.middleRows(top, rows), lower); });
}

void solve_rows_backward(View values, const ConstView& lower) {
  constexpr Index kFewRows = 4;
  const Index size = lower.rows();
  if (values.rows() <= kFewRows) {
    for (Index i = 0; i < values.rows(); ++i) {
      Vector row = values.row(i);
      solve_backward(lower, row);
      values.row(i) = row;
    }
    return;
  }
  if (size <= kSmallSolve) {
    values = product(plain(values), transposed(inverse_root(lower)));
    return;
  }
  const Index head = first_half(size);
  const Index tail = size - head;
  solve_rows_backward(values.rightCols(tail), lower.bottomRightCorner(tail, tail));
  add_product(values.leftCols(head), plain(values.rightCols(tail)),
              plain(lower.bottomLeftCorner(tail, head)), -1);
  solve_rows_backward(values.leftCols(head), lower.topLeftCorner(head, head));
}

void solve_forward(const ConstView& lower, VectorView values) { solve_columns(lower, values); }

void solve_backward(const ConstView& lower, VectorView values) {
  const Routines& run = routines();
  const Index size = values.size();
  for (Index j = size - 1; j >= 0; --j) {
    const double known = run.dot(values.data() + j + 1, lower.col(j).data() + j + 1, size - j - 1);
    values[j] = (values[j] - known) / lower(j, j);
  }
}

Matrix inverse_root(const ConstView& lower) {
  const Index size = lower.rows();
  Matrix root = large_matrix(size, size);
  parallel_blocks(size, size < 300 ? 300 : 64, [&](Index first, Index count) {
    std::fill_n(root.col(first).data(), count * size, 0.0);
  });
  root.diagonal().setOnes();
  // A strip of the identity is zero before its own diagonal, so its solve starts there.
  const auto solve_from = [&](Index top, Index rows) {
    solve_strip(root.block(top, top, rows, size - top),
                lower.bottomRightCorner(size - top, size - top));
  };
  if (size <= kLeastThreadedInverse) {
    for (Index top = 0; top < size; top += kThinStrip)
      solve_from(top, std::min(kThinStrip, size - top));
  } else {
    parallel_blocks(size, std::clamp<Index>(round_up(size / 10, kTileMultiple), kThinStrip, 288),
                    solve_from);
  }
  return root;
}

Matrix inverse_from_cholesky(const ConstView& lower) {
  const Matrix root = inverse_root(lower);
  Matrix inverse(root.rows(), root.rows());
  set_product(inverse, plain(root), transposed(root), 1, Shape::kLowerFromUpper);
  mirror_lower(inverse);
  return inverse;
}

double log_determinant(const ConstView& lower) {
  return 2 * lower.diagonal().array().abs().log().sum();
}

Matrix semidefinite_root(const ConstView& covariance) {
  const Index size = covariance.rows();
  Matrix root = covariance;
  if (extend_cholesky(root, 0)) return root;
  // Pivots are judged against each coordinate's own variance, so that units do not matter.
  const Vector scale = covariance.diagonal().cwiseMax(1e-300).cwiseInverse();
  Vector left = covariance.diagonal();
  Index rank = 0;
  for (; rank < size; ++rank) {
    poll();
    const double largest = left.cwiseProduct(scale).maxCoeff();
    if (!(largest > 1e-13)) break;
    // The first of those that tie, or rounding would decide which draws a seed gives.
    Index pivot = 0;
    while (pivot + 1 < size && !(left[pivot] * scale[pivot] >= kTiedPivot * largest)) ++pivot;
    const double variance = left[pivot];
    root.col(rank) = covariance.col(pivot);
    for (Index k = 0; k < rank; ++k) {
      routines().add_scaled(root.col(rank).data(), -root(pivot, k), root.col(k).data(), size);
    }
    // Rounding can leave the matrix slightly indefinite; no entry may exceed the variance left.
    const Eigen::ArrayXd most = left.cwiseMax(0).cwiseSqrt();
    root.col(rank) = (root.col(rank).array() / std::sqrt(variance)).min(most).max(-most);
    left -= root.col(rank).cwiseAbs2();
    left[pivot] = 0;
  }
  return root.leftCols(rank);
}

}  // namespace woodbury
