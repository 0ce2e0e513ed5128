#include "solver/sequential.h"

#include <cmath>

#include "linalg/cholesky.h"
#include "solver/neighbours.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

constexpr Index kEarlierPoints = 30;

// Regresses the last member on the others and returns the SD left. Close points of a smooth
// function are nearly collinear, so the others get a nugget, which keeps the weights small.
double regress_last(const Matrix& covariance, VectorView weights) {
  const Index others = covariance.rows() - 1;
  const double variance = std::max(covariance(others, others), 0.0);
  for (int power = -6; power < 0 && variance > 0; ++power) {
    Matrix lower = covariance.topLeftCorner(others, others);
    lower.diagonal().array() += std::pow(10.0, power) * covariance.diagonal().maxCoeff();
    if (!cholesky(lower)) continue;
    weights = covariance.row(others).head(others);
    solve_forward(lower, weights);
    solve_backward(lower, weights);
    // The SD that gives the draw its own marginal variance.
    double explained = 0;
    for (Index j = 0; j < others; ++j)
      explained += weights[j] * covariance.col(j).head(others).dot(weights);
    if (explained <= variance) return std::sqrt(variance - explained);
  }
  weights.setZero();
  return std::sqrt(variance);
}

}  // namespace

void correlate_in_sequence(const Kernel& kernel, const Features& points,
                           const std::function<LocalCovariance()>& make_covariance, View normals) {
  const Index count = points.cols();
  require(normals.rows() == count, "each new point must have a row of normal draws");
  if (count == 0) return;
  const Conditioning sets = condition_in_order(kernel, points, kEarlierPoints, count);
  Matrix weights = Matrix::Zero(sets.neighbours.rows(), count);
  Vector sds(count);
  Rows term_of(count);
  parallel_blocks(count, 64, [&](Index first, Index size) {
    const LocalCovariance covariance = make_covariance();
    for (Index term = first; term < first + size; ++term) {
      const int* earlier = sets.neighbours.col(term).data();
      Rows members(earlier, std::find(earlier, earlier + weights.rows(), -1));
      members.push_back(sets.targets[term]);
      sds[term] = regress_last(covariance(members), weights.col(term).head(length(members) - 1));
      term_of[sets.targets[term]] = static_cast<int>(term);
    }
  });
  parallel_for(normals.cols(), [&](Index draw) {
    for (const int point : sets.order) {
      const Index term = term_of[point];
      double value = sds[term] * normals(point, draw);
      for (Index i = 0; i < weights.rows() && sets.neighbours(i, term) >= 0; ++i) {
        value += weights(i, term) * normals(sets.neighbours(i, term), draw);
      }
      normals(point, draw) = value;
    }
  });
}

}  // namespace woodbury
