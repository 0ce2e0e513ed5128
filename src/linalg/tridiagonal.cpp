#include "linalg/tridiagonal.h"

#include <deque>

#include "linalg/routines.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Returns the subdiagonal. Below the diagonal it leaves each v of the reflections I - v v'.
Vector reduce_by_reflections(Matrix& symmetric) {
  const Routines& run = routines();
  const Index size = symmetric.rows();
  Vector below = Vector::Zero(std::max<Index>(size - 1, 0));
  for (Index j = 0; j + 1 < size; ++j) {
    poll();
    const Index rest = size - j - 1;
    Vector reflector = symmetric.col(j).tail(rest);
    below[j] = -std::copysign(reflector.norm(), reflector[0]);
    if (below[j] == 0) {
      symmetric.col(j).tail(rest).setZero();
      continue;
    }
    reflector[0] -= below[j];
    reflector *= std::sqrt(2.0) / reflector.norm();
    auto corner = symmetric.bottomRightCorner(rest, rest);
    Vector image = Vector::Zero(rest);
    for (Index k = 0; k < rest; ++k) {
      const double* column = &corner(k, k);
      image[k] += run.dot(column, &reflector[k], rest - k);
      run.add_scaled(image.data() + k + 1, reflector[k], column + 1, rest - k - 1);
    }
    image -= reflector * (reflector.dot(image) / 2);
    for (Index k = 0; k < rest; ++k) {
      run.add_scaled(&corner(k, k), -image[k], &reflector[k], rest - k);
      run.add_scaled(&corner(k, k), -reflector[k], &image[k], rest - k);
    }
    symmetric.col(j).tail(rest) = reflector;
  }
  return below;
}

// The plane rotations of one QR step, which act on rows `first` and on, a pair at a time.
struct Chase {
  Index first;
  Vector cosines, sines;
};

// One step with Wilkinson's shift, on the rows from `first` to `last`.
Chase chase_bulge(Vector& diagonal, Vector& below, Index first, Index last) {
  const double half = (diagonal[last - 1] - diagonal[last]) / 2;
  const double corner = below[last - 1];
  const double shift =
      diagonal[last] - corner * (corner / (half + std::copysign(std::hypot(half, corner), half)));
  Chase chase{first, Vector(last - first), Vector(last - first)};
  double kept = diagonal[first] - shift, bulge = below[first];
  for (Index k = first; k < last; ++k) {
    // hypot() is slow, and the matrix is scaled so that only underflow needs it.
    const double squares = square(kept) + square(bulge);
    const double size = squares > 1e-280 ? std::sqrt(squares) : std::hypot(kept, bulge);
    const double cosine = size > 0 ? kept / size : 1, sine = size > 0 ? bulge / size : 0;
    if (k > first) below[k - 1] = size;
    const double gap = diagonal[k + 1] - diagonal[k];
    const double moved = sine * (sine * gap + 2 * cosine * below[k]);
    kept = below[k] = cosine * sine * gap + (square(cosine) - square(sine)) * below[k];
    diagonal[k] += moved;
    diagonal[k + 1] -= moved;
    if (k + 1 < last) {
      bulge = sine * below[k + 1];
      below[k + 1] *= cosine;
    }
    chase.cosines[k - first] = cosine;
    chase.sines[k - first] = sine;
  }
  return chase;
}

// Leaves the eigenvalues in `diagonal`, and returns the steps with the last first.
std::deque<Chase> diagonalise(Vector& diagonal, Vector below) {
  // Two or three steps for each eigenvalue are usual.
  constexpr Index kMostStepsEach = 30;
  const double negligible =
      std::numeric_limits<double>::epsilon() / 2 *
      std::max(diagonal.lpNorm<Eigen::Infinity>(), below.lpNorm<Eigen::Infinity>());
  std::deque<Chase> steps;
  for (Index last = diagonal.size() - 1; last > 0;) {
    poll();
    require(length(steps) < kMostStepsEach * diagonal.size(), "the eigenvalues must converge");
    Index first = last;
    while (first > 0 && std::abs(below[first - 1]) > negligible) --first;
    if (first == last) {
      --last;
    } else {
      steps.push_front(chase_bulge(diagonal, below, first, last));
    }
  }
  return steps;
}

// A few eigenvectors, a row each, which stay in the cache while all the steps are undone.
constexpr Index kVectorsTogether = 16;
using Strip = Eigen::Matrix<double, kVectorsTogether, Eigen::Dynamic>;
using StripColumn = Eigen::Matrix<double, kVectorsTogether, 1>;

void undo_steps(const std::deque<Chase>& steps, const Matrix& reflectors, Strip& strip) {
  for (const Chase& step : steps) {
    poll();
    for (Index k = step.cosines.size() - 1; k >= 0; --k) {
      const StripColumn upper = strip.col(step.first + k), lower = strip.col(step.first + k + 1);
      strip.col(step.first + k) = step.cosines[k] * upper - step.sines[k] * lower;
      strip.col(step.first + k + 1) = step.sines[k] * upper + step.cosines[k] * lower;
    }
  }
  for (Index j = strip.cols() - 2; j >= 0; --j) {
    poll();
    StripColumn along = StripColumn::Zero();
    for (Index i = j + 1; i < strip.cols(); ++i) along += reflectors(i, j) * strip.col(i);
    for (Index i = j + 1; i < strip.cols(); ++i) strip.col(i) -= reflectors(i, j) * along;
  }
}

}  // namespace

Tridiagonal tridiagonalise(Matrix symmetric, Vector vector) {
  const Index size = symmetric.rows();
  require(symmetric.cols() == size && vector.size() == size, "the vector must match the matrix");
  Vector below = reduce_by_reflections(symmetric);
  for (Index j = 0; j + 1 < size; ++j) {
    const auto reflector = symmetric.col(j).tail(size - j - 1);
    vector.tail(reflector.size()) -= reflector * reflector.dot(vector.tail(reflector.size()));
  }
  return {symmetric.diagonal(), std::move(below), std::move(vector)};
}

Spectrum spectrum_by_rotations(Matrix symmetric, Index count) {
  require(symmetric.allFinite(), "the matrix must be finite");
  const double scale = std::max(symmetric.lpNorm<Eigen::Infinity>(), kTinyVariance);
  symmetric /= scale;
  Vector below = reduce_by_reflections(symmetric);
  Vector values = symmetric.diagonal();
  const std::deque<Chase> steps = diagonalise(values, std::move(below));
  Rows order = order_by(-values);
  order.resize(count);
  Spectrum found{scale * take_rows(values, order), Matrix(values.size(), count)};
  parallel_blocks(count, kVectorsTogether, [&](Index first, Index width) {
    Strip strip = Strip::Zero(kVectorsTogether, values.size());
    for (Index k = 0; k < width; ++k) strip(k, order[first + k]) = 1;
    undo_steps(steps, symmetric, strip);
    found.vectors.middleCols(first, width) = strip.topRows(width).transpose();
  });
  return found;
}

}  // namespace woodbury
