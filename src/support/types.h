// Matrix aliases and the size check that every layer shares.
#pragma once

#include <Eigen/Core>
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

}  // namespace woodbury
