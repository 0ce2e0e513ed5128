// Matrix aliases and the size check that every layer shares.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <vector>

namespace woodbury {

using Index = Eigen::Index;
using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;
using View = Eigen::Ref<Matrix>;
using ConstView = Eigen::Ref<const Matrix>;
using VectorView = Eigen::Ref<Vector>;
using ConstVectorView = Eigen::Ref<const Vector>;
using ConstMap = Eigen::Map<const Matrix>;
using ConstVectorMap = Eigen::Map<const Vector>;
// Row numbers are 32 bits wide, as in R, which halves the memory of neighbour lists.
using Rows = std::vector<int>;
using RowMatrix = Eigen::MatrixXi;

constexpr double kTwoPi = 6.283185307179586477;
constexpr double kLogTwoPi = 1.8378770664093454836;
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
// A few units in the last place of a double.
constexpr double kRounding = 1e-15;
// Stands in for a variance of zero, with room to be divided by.
constexpr double kTinyVariance = 1e-290;

constexpr double square(double value) { return value * value; }
inline double given_or(double value, double fallback) {
  return std::isnan(value) ? fallback : value;
}

// R defines NDEBUG, so Eigen's own assertions do not protect a release build.
inline void require(bool condition, const char* rule) {
  if (!condition) throw std::invalid_argument(rule);
}

constexpr Index block_count(Index size, Index block) { return (size + block - 1) / block; }
constexpr Index round_up(Index size, Index multiple) {
  return block_count(size, multiple) * multiple;
}

template <typename Container>
Index length(const Container& values) {
  return static_cast<Index>(values.size());
}

inline double normal_below(double z) { return std::erfc(-z / std::sqrt(2.0)) / 2; }

}  // namespace woodbury
