// Opens a region of vector code; pack_end.h closes it. A routine is written once, on the type
// Pack, and compiled for each value of WOODBURY_LANES: 8 for AVX-512, 4 for AVX2, and 2 for SSE2,
// NEON or any other processor. Everything in the region has internal linkage, and Eigen must stay
// out of it, so that no wider code can be linked into a narrower path.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if WOODBURY_LANES == 8 && defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,avx2,fma"))), \
                             apply_to = function)
#elif WOODBURY_LANES == 4 && defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#elif WOODBURY_LANES == 8
#pragma GCC push_options
#pragma GCC target("avx512f,avx512dq,avx2,fma")
#elif WOODBURY_LANES == 4
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif

// MinGW's GCC takes the stack to be aligned for AVX2 when it is not (GCC bug 54412). These macros
// make the assembler write each aligned move as an unaligned one, which is as fast.
#if WOODBURY_LANES == 4 && defined(_WIN32) && !defined(__clang__)
asm(".macro vmovapd operands:vararg\n vmovupd \\operands\n.endm\n"
    ".macro vmovaps operands:vararg\n vmovups \\operands\n.endm\n"
    ".macro vmovdqa operands:vararg\n vmovdqu \\operands\n.endm\n");
#endif

#define WOODBURY_INLINE inline __attribute__((always_inline))
#define WOODBURY_UNROLL _Pragma("GCC unroll 24")

namespace woodbury {
namespace {

constexpr std::ptrdiff_t kLanes = WOODBURY_LANES;

using Pack = double __attribute__((vector_size(8 * kLanes)));
using PackBits = std::uint64_t __attribute__((vector_size(8 * kLanes)));

template <typename Value = Pack>
WOODBURY_INLINE Value load(const double* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename Value>
WOODBURY_INLINE void store(double* to, Value value) {
  std::memcpy(to, &value, sizeof value);
}

[[maybe_unused]] WOODBURY_INLINE Pack broadcast(double value) { return value - Pack{}; }

// Some lanes of a pack. The others read as zero, and are not written. Only AVX-512 can split a
// pack, so elsewhere the ends must be multiples of the lanes, as those of a granule are.
#if WOODBURY_LANES == 8
constexpr bool kHasMasks = true;
using Mask = __mmask8;

WOODBURY_INLINE Mask lanes_below(std::ptrdiff_t end) {
  return static_cast<Mask>((1U << std::clamp<std::ptrdiff_t>(end, 0, kLanes)) - 1);
}
[[maybe_unused]] WOODBURY_INLINE Mask lanes_from(std::ptrdiff_t first, Mask mask) {
  return static_cast<Mask>(mask & ~lanes_below(first));
}
WOODBURY_INLINE Pack load(const double* from, Mask mask) {
  return _mm512_maskz_loadu_pd(mask, from);
}
WOODBURY_INLINE void store(double* to, Pack value, Mask mask) {
  _mm512_mask_storeu_pd(to, mask, value);
}
#else
[[maybe_unused]] constexpr bool kHasMasks = false;
using Mask = bool;

WOODBURY_INLINE Mask lanes_below(std::ptrdiff_t /*end*/) { return true; }
[[maybe_unused]] WOODBURY_INLINE Mask lanes_from(std::ptrdiff_t first, Mask /*mask*/) {
  return first <= 0;
}
WOODBURY_INLINE Pack load(const double* from, Mask mask) { return mask ? load(from) : Pack{}; }
WOODBURY_INLINE void store(double* to, Pack value, Mask /*mask*/) { store(to, value); }
#endif

// sum + first * second. Compilers for x86 fuse that wherever the processor can.
template <typename Value>
WOODBURY_INLINE Value multiply_add(Value first, Value second, Value sum) {
#ifdef __aarch64__
  if constexpr (std::is_same_v<Value, double>) {
    return std::fma(first, second, sum);
  } else {
    return vfmaq_f64(sum, first, second);
  }
#else
  return sum + first * second;
#endif
}

WOODBURY_INLINE double lane_sum(Pack value) {
#if WOODBURY_LANES == 8
  value += _mm512_maskz_shuffle_f64x2(0xff, value, value, 0x4e);
  value += _mm512_maskz_shuffle_f64x2(0xff, value, value, 0xb1);
#elif WOODBURY_LANES == 4
  value += _mm256_permute2f128_pd(value, value, 1);
#endif
  return value[0] + value[1];
}

[[maybe_unused]] WOODBURY_INLINE Pack square_root(Pack value) {
#if WOODBURY_LANES == 8
  // The instruction is much slower than Goldschmidt's iteration from 14 bits. Zero has no
  // inverse, so its root is 1e-150.
  value = value < 1e-300 ? broadcast(1e-300) : value;
  const Pack inverse = _mm512_maskz_rsqrt14_pd(0xff, value);
  Pack root = value * inverse, half = 0.5 * inverse;
  const Pack error = 0.5 - root * half;
  root += root * error;
  half += half * error;
  return root + (value - root * root) * half;
#elif WOODBURY_LANES == 4
  return _mm256_sqrt_pd(value);
#elif defined(__SSE2__)
  return _mm_sqrt_pd(value);
#elif defined(__aarch64__)
  return vsqrtq_f64(value);
#else
  return Pack{std::sqrt(value[0]), std::sqrt(value[1])};
#endif
}

}  // namespace
}  // namespace woodbury
