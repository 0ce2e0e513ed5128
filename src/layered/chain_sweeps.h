// The two sweeps over a chain's covariances, which the factor and the posterior share. They are
// the Kalman filter's and the smoother's, written for what the other rows explain of the states
// (Foreman-Mackey, Agol, Ambikasaran and Angus 2017). That needs no covariance of the states, nor
// of their shocks, so tied and far-apart times are no special case.
#pragma once

#include "layered/motion.h"

namespace woodbury {

// The covariance is (I + M) D (I + M)', where M[later, earlier] = h' T gain.
struct ChainFactor {
  // A column for each row.
  Matrix gains;
  // D^-1/2, which is zero at a row that is not observed.
  Vector roots;
};

// Fills the `factor`, and returns log |D|, or NaN if a pivot is lost in rounding. A row whose
// noise(row) is infinite is not observed. On reaching each, it calls reach(row, explained).
template <typename Motion, typename Noise, typename Reach>
WOODBURY_SWEEP double filter(Motion motion, Index count, const Noise& noise, const Reach& reach,
                             ChainFactor& factor) {
  using State = typename Motion::State;
  using Square = Eigen::Matrix<double, Motion::kStates, Motion::kStates>;
  constexpr double kLostShare = 1e-14;
  // A logarithm costs as much as a step, so pivots are multiplied up while that is safe.
  constexpr double kSafeProduct = 1e100;
  const Index size = motion.states();
  factor.gains.resize(size, count);
  factor.roots.resize(count);
  Square explained = Square::Zero(size, size);
  State left(size), gain(size);
  double logs = 0, pivots = 1;
  for (Index row = 0; row < count; ++row) {
    poll_at(motion, row);
    motion.visit(row);
    motion.advance(explained);
    motion.advance(explained.transpose());
    reach(row, explained);
    Eigen::Map<State> stored(&factor.gains(0, row), size);
    const double own = noise(row);
    if (own == kInfinity) {
      stored.setZero();
      factor.roots[row] = 0;
      continue;
    }
    left = motion.entering() - explained.lazyProduct(motion.reading());
    const double pivot = motion.reading().dot(left) + own;
    if (!(pivot > kLostShare * motion.reading().dot(motion.entering()))) return kNaN;
    const double precision = 1 / pivot;
    gain = precision * left;
    explained += gain.lazyProduct(left.transpose());
    stored = gain;
    factor.roots[row] = std::sqrt(precision);
    pivots *= pivot;
    if (pivots > kSafeProduct || pivots < 1 / kSafeProduct)
      logs += std::log(std::exchange(pivots, 1));
  }
  return logs + std::log(pivots);
}

// With Q the covariance's inverse, and sums over the rows k and l after each row, calls
//   visit(motion, row, Q[row, row], sum of Q[k, row] T g(k), sum of Q[k, l] T' h(k) g(l)' T')
// from the last row to the first. The sums of T g are in wide states. The last sum starts
// from that over rows `beyond` the last, unless that is empty.
template <typename Motion, typename Visit>
WOODBURY_SWEEP void smooth(Motion motion, const ChainFactor& factor, const Visit& visit,
                           const Matrix& beyond = {}) {
  using State = typename Motion::State;
  using Sums = Eigen::Matrix<double, Motion::kStates, Motion::kWide>;
  const Index size = motion.states();
  Sums sums = Sums::Zero(size, motion.wide_states());
  if (beyond.size() > 0) sums = beyond;
  typename Motion::Wide later(motion.wide_states());
  State reversed(size);
  for (Index row = factor.roots.size() - 1; row >= 0; --row) {
    poll_at(motion, row);
    motion.visit(row);
    const Eigen::Map<const State> gain(&factor.gains(0, row), size);
    later = -sums.transpose().lazyProduct(gain);
    motion.reverse(later, reversed);
    const double own = square(factor.roots[row]) - gain.dot(reversed);
    visit(motion, row, own, later, sums);
    reversed += own * motion.reading();
    sums += motion.reading().lazyProduct(later.transpose()) +
            reversed.lazyProduct(motion.entering_wide().transpose());
    motion.advance_wide(sums);
    motion.retreat(sums.transpose());
  }
}

}  // namespace woodbury
