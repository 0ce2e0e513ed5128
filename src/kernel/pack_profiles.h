// Stationary kernels as functions of the squared scaled distance r2. A derivative that is infinite
// at r2 = 0 is given as 0 there, since it only ever multiplies a difference of 0.
// Include between pack_begin.h and pack_end.h.
#pragma once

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

// Each profile is a multiple of decay = variance * exp(-t), where t is its `exponent`.
struct Rbf {
  static WOODBURY_INLINE Pack exponent(Pack r2, double /*shape*/) { return 0.5 * r2; }
  static WOODBURY_INLINE ProfileValues at(Pack /*r2*/, Pack /*t*/, Pack decay, double /*shape*/) {
    return {decay, -0.5 * decay, 0.25 * decay, Pack{}};
  }
};

struct Matern12 {
  static WOODBURY_INLINE Pack exponent(Pack r2, double /*shape*/) { return square_root(r2); }
  static WOODBURY_INLINE ProfileValues at(Pack /*r2*/, Pack t, Pack decay, double /*shape*/) {
    const Pack inverse = inverse_or_zero(t);
    return {decay, -0.5 * decay * inverse, 0.25 * decay * (1.0 + t) * inverse * inverse * inverse,
            Pack{}};
  }
};

struct Matern32 {
  static WOODBURY_INLINE Pack exponent(Pack r2, double /*shape*/) { return square_root(3.0 * r2); }
  static WOODBURY_INLINE ProfileValues at(Pack /*r2*/, Pack t, Pack decay, double /*shape*/) {
    return {(1.0 + t) * decay, -1.5 * decay, 2.25 * decay * inverse_or_zero(t), Pack{}};
  }
};

struct Matern52 {
  static WOODBURY_INLINE Pack exponent(Pack r2, double /*shape*/) { return square_root(5.0 * r2); }
  static WOODBURY_INLINE ProfileValues at(Pack r2, Pack t, Pack decay, double /*shape*/) {
    return {(1.0 + t + r2 * (5.0 / 3)) * decay, (-5.0 / 6) * (1.0 + t) * decay, (25.0 / 12) * decay,
            Pack{}};
  }
};

struct RationalQuadratic {
  static WOODBURY_INLINE Pack exponent(Pack r2, double alpha) {
    return alpha * log_one_plus(r2 * (0.5 / alpha));
  }
  static WOODBURY_INLINE ProfileValues at(Pack r2, Pack t, Pack decay, double alpha) {
    const Pack inverse = 1.0 / (1.0 + r2 * (0.5 / alpha));
    return {decay, -0.5 * decay * inverse, (0.25 + 0.25 / alpha) * decay * inverse * inverse,
            decay * (0.5 * r2 * inverse - t)};
  }
};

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

inline void same_profile(const ProfileTask& task) {
  for (Index i = 0; i < task.cells; i += kLanes)
    store(task.value + i, load(task.distances + i) > 0.0 ? Pack{} : broadcast(task.variance));
  for (double* derivative : {task.slope, task.curvature, task.by_log_shape}) {
    if (derivative != nullptr) std::fill_n(derivative, task.cells, 0.0);
  }
}

template <typename Function>
void run_profile(const ProfileTask& task) {
  if (task.slope == nullptr) return profile_loop<Function, 1>(task);
  if (task.curvature == nullptr && task.by_log_shape == nullptr)
    return profile_loop<Function, 2>(task);
  profile_loop<Function, 4>(task);
}

inline void profile(const ProfileTask& task) {
  switch (task.profile) {
    case Profile::kRbf:
      return run_profile<Rbf>(task);
    case Profile::kMatern12:
      return run_profile<Matern12>(task);
    case Profile::kMatern32:
      return run_profile<Matern32>(task);
    case Profile::kMatern52:
      return run_profile<Matern52>(task);
    case Profile::kRationalQuadratic:
      return run_profile<RationalQuadratic>(task);
    case Profile::kSame:
      return same_profile(task);
    default:
      return;
  }
}

}  // namespace
}  // namespace woodbury
