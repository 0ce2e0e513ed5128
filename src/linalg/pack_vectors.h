// Loops over vectors. Include between pack_begin.h and pack_end.h.
#pragma once

namespace woodbury {
namespace {

inline double dot(const double* first, const double* second, Index size) {
  Pack sums[4] = {};
  Index i = 0;
  for (; i + 4 * kLanes <= size; i += 4 * kLanes) {
    WOODBURY_UNROLL
    for (Index j = 0; j < 4; ++j) {
      sums[j] = multiply_add(load(first + i + j * kLanes), load(second + i + j * kLanes), sums[j]);
    }
  }
  for (; i + kLanes <= size; i += kLanes) sums[0] += load(first + i) * load(second + i);
  if constexpr (kHasMasks) {
    const Mask mask = lanes_below(size - i);
    sums[1] += load(first + i, mask) * load(second + i, mask);
    i = size;
  }
  double sum = lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < size; ++i) sum += first[i] * second[i];
  return sum;
}

inline void add_scaled(double* target, double scale, const double* source, Index size) {
  Index i = 0;
  _Pragma("GCC unroll 2") for (; i + kLanes <= size; i += kLanes) {
    store(target + i, multiply_add(load(source + i), broadcast(scale), load(target + i)));
  }
  if constexpr (kHasMasks) {
    const Mask mask = lanes_below(size - i);
    return store(target + i, load(target + i, mask) + scale * load(source + i, mask), mask);
  }
  for (; i < size; ++i) target[i] += scale * source[i];
}

inline void capped_distances(const double* points, Index stride, Index count, const double* query,
                             const double* caps, Index dimensions, double* distances) {
  constexpr Index kPacks = kLanes == 8 ? 1 : 2;
  for (Index i = 0; i < count; i += kPacks * kLanes) {
    Pack sums[kPacks] = {};
    for (Index k = 0; k < dimensions; ++k) {
      const Pack cap = broadcast(caps[k]);
      WOODBURY_UNROLL
      for (Index j = 0; j < kPacks; ++j) {
        const Pack difference = load(points + k * stride + i + j * kLanes) - query[k];
        const Pack square = difference * difference;
        sums[j] += square < cap ? square : cap;
      }
    }
    for (Index j = 0; j < kPacks; ++j) store(distances + i + j * kLanes, sums[j]);
  }
}

}  // namespace
}  // namespace woodbury
