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

WOODBURY_INLINE ProfileValues rbf(Pack r2, double /*shape*/) {
  const Pack value = exp_of_negative(-0.5 * r2);
  return {value, -0.5 * value, 0.25 * value, Pack{}};
}

WOODBURY_INLINE ProfileValues matern12(Pack r2, double /*shape*/) {
  const Pack t = square_root(r2);
  const Pack decay = exp_of_negative(-t);
  const Pack inverse = inverse_or_zero(t);
  return {decay, -0.5 * decay * inverse, 0.25 * decay * (1.0 + t) * inverse * inverse * inverse,
          Pack{}};
}

WOODBURY_INLINE ProfileValues matern32(Pack r2, double /*shape*/) {
  const Pack t = square_root(3.0 * r2);
  const Pack decay = exp_of_negative(-t);
  return {(1.0 + t) * decay, -1.5 * decay, 2.25 * decay * inverse_or_zero(t), Pack{}};
}

WOODBURY_INLINE ProfileValues matern52(Pack r2, double /*shape*/) {
  const Pack t = square_root(5.0 * r2);
  const Pack decay = exp_of_negative(-t);
  return {(1.0 + t + r2 * (5.0 / 3)) * decay, (-5.0 / 6) * (1.0 + t) * decay, (25.0 / 12) * decay,
          Pack{}};
}

WOODBURY_INLINE ProfileValues rational_quadratic(Pack r2, double alpha) {
  const Pack ratio = r2 * (0.5 / alpha);
  const Pack logarithm = log_one_plus(ratio);
  const Pack value = exp_of_negative(-alpha * logarithm);
  const Pack inverse = 1.0 / (1.0 + ratio);
  return {value, -0.5 * value * inverse, (0.25 + 0.25 / alpha) * value * inverse * inverse,
          alpha * value * (ratio * inverse - logarithm)};
}

WOODBURY_INLINE ProfileValues same(Pack r2, double /*shape*/) {
  return {r2 > 0.0 ? Pack{} : broadcast(1), Pack{}, Pack{}, Pack{}};
}

// One loop for each set of outputs, so that the compiler drops the arithmetic of the others.
template <ProfileValues (*Function)(Pack, double), int Outputs>
void profile_loop(const ProfileTask task) {
  for (Index i = 0; i < task.cells; i += kLanes) {
    const Mask mask = lanes_below(task.cells - i);
    // An overflowed distance would give infinity times zero.
    const Pack r2 = load(task.distances + i, mask);
    const ProfileValues at = Function(r2 > 1e200 ? broadcast(1e200) : r2, task.shape);
    store(task.value + i, task.variance * at.value, mask);
    if constexpr (Outputs > 1) store(task.slope + i, task.variance * at.slope, mask);
    if constexpr (Outputs > 2) {
      if (task.curvature != nullptr) store(task.curvature + i, task.variance * at.curvature, mask);
      if (task.by_log_shape != nullptr)
        store(task.by_log_shape + i, task.variance * at.by_log_shape, mask);
    }
  }
}

template <ProfileValues (*Function)(Pack, double)>
void run_profile(const ProfileTask& task) {
  if (task.slope == nullptr) return profile_loop<Function, 1>(task);
  if (task.curvature == nullptr && task.by_log_shape == nullptr)
    return profile_loop<Function, 2>(task);
  profile_loop<Function, 4>(task);
}

inline void profile(const ProfileTask& task) {
  switch (task.profile) {
    case Profile::kRbf:
      return run_profile<rbf>(task);
    case Profile::kMatern12:
      return run_profile<matern12>(task);
    case Profile::kMatern32:
      return run_profile<matern32>(task);
    case Profile::kMatern52:
      return run_profile<matern52>(task);
    case Profile::kRationalQuadratic:
      return run_profile<rational_quadratic>(task);
    case Profile::kSame:
      return run_profile<same>(task);
    default:
      return;
  }
}

}  // namespace
}  // namespace woodbury
