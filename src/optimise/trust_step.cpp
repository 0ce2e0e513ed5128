#include "optimise/trust_step.h"

#include <algorithm>
#include <vector>

#include "linalg/cholesky.h"
#include "linalg/spectrum.h"

namespace woodbury {
namespace {

// Powell's share: a secant may cut the curvature to this, and no further.
constexpr double kLeastCurvature = 0.2;
// The radius is itself a guess, so a step within 5% of it fits. That takes two or three iterations.
constexpr double kFits = 1.05;
constexpr Index kMostIterations = 20;
// Keeps a direction with no curvature finite.
constexpr double kRidge = 1e-10;

// Damps Newton's step until it fits, by Newton's method on the inverse of its length.
Vector step_in_ball(const QuadraticModel& model, double radius) {
  Matrix lower = model.curvature;
  lower.diagonal().array() += kRidge;
  if (cholesky(lower)) {
    Vector newton = model.gradient;
    solve_forward(lower, newton);
    solve_backward(lower, newton);
    if (newton.norm() <= kFits * radius) return newton;
  }
  const Spectrum spectrum = full_spectrum(model.curvature);
  const Eigen::ArrayXd rotated = spectrum.vectors.transpose().lazyProduct(model.gradient);
  Eigen::ArrayXd damped = spectrum.values.array().abs() + kRidge;
  Eigen::ArrayXd step;
  for (Index iteration = 0; iteration < kMostIterations; ++iteration) {
    step = rotated / damped;
    const double size = step.matrix().norm();
    if (size <= kFits * radius) break;
    damped += (size / radius - 1) * size * size / (step.square() / damped).sum();
  }
  return spectrum.vectors.lazyProduct(step.matrix());
}

// The model over the `free` coordinates, with the others held where `step` has them.
QuadraticModel restricted(const QuadraticModel& model, const std::vector<Index>& free,
                          Vector step) {
  for (const Index j : free) step[j] = 0;
  const Index count = length(free);
  QuadraticModel part{Vector(count), Matrix(count, count)};
  for (Index j = 0; j < count; ++j) {
    part.gradient[j] = model.gradient[free[j]] - model.curvature.col(free[j]).dot(step);
    for (Index i = 0; i < count; ++i) part.curvature(i, j) = model.curvature(free[i], free[j]);
  }
  return part;
}

}  // namespace

double QuadraticModel::gain(const Vector& step) const {
  return step.dot(gradient - curvature.lazyProduct(step) / 2);
}

void QuadraticModel::correct(const Vector& step, Vector fall) {
  const Vector image = curvature.lazyProduct(step);
  const double modelled = step.dot(image);
  if (!(modelled > 0)) return;
  double observed = step.dot(fall);
  if (observed < kLeastCurvature * modelled) {
    // Powell's damping keeps the matrix positive definite.
    const double share = (1 - kLeastCurvature) * modelled / (modelled - observed);
    fall = share * fall + (1 - share) * image;
    observed = kLeastCurvature * modelled;
  }
  curvature += fall.lazyProduct(fall.transpose()) / observed -
               image.lazyProduct(image.transpose()) / modelled;
}

Vector trust_step(const QuadraticModel& model, double radius, const ConstVectorView& low,
                  const ConstVectorView& high) {
  Vector step = Vector::Zero(model.gradient.size());
  std::vector<Index> free;
  for (Index j = 0; j < step.size(); ++j) {
    const double slope = model.gradient[j];
    if (!((low[j] >= 0 && slope <= 0) || (high[j] <= 0 && slope >= 0))) free.push_back(j);
  }
  while (!free.empty()) {
    const Vector moved = step_in_ball(restricted(model, free, step), radius);
    // Only the first bound on the way is certain to be met.
    Index first = -1;
    double least_share = 1;
    for (Index k = 0; k < length(free); ++k) {
      const Index j = free[k];
      step[j] = std::min(std::max(moved[k], low[j]), high[j]);
      if (step[j] != moved[k] && step[j] / moved[k] < least_share) {
        least_share = step[j] / moved[k];
        first = k;
      }
    }
    if (first < 0) break;
    free.erase(free.begin() + first);
  }
  return step;
}

}  // namespace woodbury
