// Repeatable data, and the comparisons that the tests share.
#pragma once

#include <testthat/vendor/catch.h>

#include <Eigen/Cholesky>
#include <functional>

#include "kernel/kernel.h"
#include "support/rows.h"

namespace woodbury {

inline Matrix uniform(Index rows, Index columns, std::uint64_t seed) {
  Matrix values(rows, columns);
  for (Index k = 0; k < values.size(); ++k) values(k) = scrambled_uniform(scramble(seed) + k);
  return values;
}

// The largest difference, as a share of the largest expected value or of 1. NaN never passes.
inline double gap(const Matrix& got, const Matrix& want) {
  if (got.rows() != want.rows() || got.cols() != want.cols() || (got - want).hasNaN())
    return kInfinity;
  return (got - want).lpNorm<Eigen::Infinity>() / std::max(1.0, want.lpNorm<Eigen::Infinity>());
}

inline double gap(double got, double want) {
  return std::abs(got - want) / std::max(1.0, std::abs(want));
}

inline Vector finite_differences(const std::function<double(const Vector&)>& value_at,
                                 const Vector& at) {
  constexpr double kStep = 1e-5;
  Vector slopes(at.size());
  for (Index k = 0; k < at.size(); ++k) {
    const Vector step = kStep * Vector::Unit(at.size(), k);
    slopes[k] = (value_at(at + step) - value_at(at - step)) / (2 * kStep);
  }
  return slopes;
}

inline Vector numbers(std::initializer_list<double> values) {
  return ConstVectorMap(values.begin(), length(values));
}

// A Matern 3/2 kernel on two columns, with its sd and length scales free.
inline Kernel matern(const Vector& parameters) {
  Leaf leaf;
  leaf.profile = profile_named("matern32");
  leaf.sd = 0;
  leaf.inputs = {{0, false, 0, 1, 1}, {1, false, 0, 1, 2}};
  return {{leaf}, {{{0}}}, parameters, {true, true, true}};
}

// An intercept and a slope by column 1, for each value of column 0. The parameters are their sds,
// and exp(atanh()) of their correlation.
inline Kernel correlated_effects(const Vector& parameters) {
  Leaf effects, group;
  effects.kind = LeafKind::kLinear;
  effects.inputs = {{0, false, 0, 1, kNoParameter, kNoParameter, -1}, {1}};
  effects.mixing = {0, 1, 2};
  group.profile = profile_named("same");
  group.inputs = {{0, true}};
  return {{effects, group}, {{{0, 1}}}, parameters, {true, true, true}};
}

inline Matrix dense_effects(const Matrix& left, const Matrix& right, const Vector& parameters) {
  const double between = std::tanh(std::log(parameters[2])) * parameters[0] * parameters[1];
  Matrix covariance = Matrix::Zero(left.rows(), right.rows());
  for (Index j = 0; j < right.rows(); ++j) {
    for (Index i = 0; i < left.rows(); ++i) {
      if (left(i, 0) != right(j, 0)) continue;
      covariance(i, j) = square(parameters[0]) + between * (left(i, 1) + right(j, 1)) +
                         square(parameters[1]) * left(i, 1) * right(j, 1);
    }
  }
  return covariance;
}

inline Matrix dense_matern(const Matrix& left, const Matrix& right, const Vector& parameters) {
  Matrix covariance(left.rows(), right.rows());
  for (Index j = 0; j < right.rows(); ++j) {
    for (Index i = 0; i < left.rows(); ++i) {
      const double t = std::sqrt(3.0) * std::hypot((left(i, 0) - right(j, 0)) / parameters[1],
                                                   (left(i, 1) - right(j, 1)) / parameters[2]);
      covariance(i, j) = square(parameters[0]) * (1 + t) * std::exp(-t);
    }
  }
  return covariance;
}

// A Matern 3/2 curve in column 1 for each value of column 0, and one that they share. The
// parameters are the first's sd, both length scales, and the second's sd.
inline Kernel curves(const Vector& parameters) {
  Leaf own, group;
  own.profile = profile_named("matern32");
  own.sd = 0;
  own.inputs = {{1, false, 0, 1, 1}};
  Leaf shared = own;
  shared.sd = 2;
  group.profile = profile_named("same");
  group.inputs = {{0, true}};
  return {{own, group, shared}, {{{0, 1}}, {{2}}}, parameters, {true, true, true}};
}

inline Matrix dense_curves(const Matrix& left, const Matrix& right, const Vector& parameters) {
  Matrix covariance = dense_matern(left, right, numbers({1, kInfinity, parameters[1]}));
  for (Index j = 0; j < right.rows(); ++j) {
    for (Index i = 0; i < left.rows(); ++i)
      covariance(i, j) *=
          square(parameters[2]) + (left(i, 0) == right(j, 0) ? square(parameters[0]) : 0);
  }
  return covariance;
}

}  // namespace woodbury
