// The vector loop that the files in profiles/ share.
// Include between pack_begin.h and pack_end.h.
#pragma once

#include "kernel/profile.h"
#include "linalg/pack_functions.h"

namespace woodbury {
namespace {

struct ProfileValues {
  Pack value;
  Pack slope;
  Pack curvature;
  Pack by_log_shape;
};

WOODBURY_INLINE Pack inverse_or_zero(Pack x) {
#if WOODBURY_LANES == 8
  // Two of Newton's steps from 14 bits are much faster than a division.
  Pack inverse = _mm512_maskz_rcp14_pd(0xff, x);
  inverse += inverse * (1.0 - x * inverse);
  inverse += inverse * (1.0 - x * inverse);
#else
  const Pack inverse = 1.0 / x;
#endif
  return x > 1e-100 ? inverse : Pack{};
}

// One loop for each set of outputs, so that the compiler drops the arithmetic of the others.
template <typename Function, int Outputs>
void profile_loop(const ProfileTask task) {
  // A tile has a multiple of 16 cells.
  constexpr Index kPacks = kLanes == 8 ? 2 : 4, kStep = kPacks * kLanes;
  Pack squares[kPacks], exponents[kPacks];
  // The next step's roots are taken early, so that the divider works beside the multipliers.
  const auto begin_step = [&](Index first) __attribute__((always_inline)) {
    WOODBURY_UNROLL
    for (Index k = 0; k < kPacks; ++k) {
      // An overflowed distance would give infinity times zero.
      const Pack r2 = load(task.distances + first + k * kLanes);
      squares[k] = r2 > kFarthest ? broadcast(kFarthest) : r2;
      exponents[k] = Function::exponent(squares[k], task.shape);
    }
  };
  if (task.cells > 0) begin_step(0);
  for (Index first = 0; first < task.cells; first += kStep) {
    Pack r2[kPacks], t[kPacks], decays[kPacks];
    WOODBURY_UNROLL
    for (Index k = 0; k < kPacks; ++k) {
      r2[k] = squares[k];
      t[k] = exponents[k];
      decays[k] = -t[k];
    }
    if (first + kStep < task.cells) begin_step(first + kStep);
    exp_of_negative(decays);
    WOODBURY_UNROLL
    for (Index k = 0; k < kPacks; ++k) {
      const ProfileValues at = Function::at(r2[k], t[k], task.variance * decays[k], task.shape);
      const Index i = first + k * kLanes;
      store(task.value + i, at.value);
      if constexpr (Outputs > 1) store(task.slope + i, at.slope);
      if constexpr (Outputs > 2) {
        if (task.curvature != nullptr) store(task.curvature + i, at.curvature);
        if (task.by_log_shape != nullptr) store(task.by_log_shape + i, at.by_log_shape);
      }
    }
  }
}

// For a profile that is a multiple of decay = variance * exp(-t). The `Function` gives t as its
// `exponent`, and its values `at` those. A derivative that is infinite at r2 = 0 is given as 0
// there, since it only ever multiplies a difference of 0.
template <typename Function>
struct Decaying {
  static void run(const ProfileTask& task) {
    if (task.slope == nullptr) return profile_loop<Function, 1>(task);
    if (task.curvature == nullptr && task.by_log_shape == nullptr)
      return profile_loop<Function, 2>(task);
    profile_loop<Function, 4>(task);
  }
};

}  // namespace
}  // namespace woodbury
