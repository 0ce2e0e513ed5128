// Opens a region of vector code; pack_end.h closes it. A routine is written once, on the type
// Pack, and compiled twice: with WOODBURY_PACK_AVX2 defined (four lanes) and without (two lanes,
// which compilers map to SSE2 or NEON). Everything in the region has internal linkage, and Eigen
// must stay out of it, so that no AVX2 code can be linked into the portable path.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __SSE2__
#include <immintrin.h>
#endif

#ifdef WOODBURY_PACK_AVX2
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif
#endif

#define WOODBURY_INLINE inline __attribute__((always_inline))
#define WOODBURY_UNROLL _Pragma("GCC unroll 12")

namespace woodbury {
namespace {

#ifdef WOODBURY_PACK_AVX2
constexpr std::ptrdiff_t kLanes = 4;
#else
constexpr std::ptrdiff_t kLanes = 2;
#endif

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

WOODBURY_INLINE double lane_sum(Pack value) {
#ifdef WOODBURY_PACK_AVX2
  return (value[0] + value[2]) + (value[1] + value[3]);
#else
  return value[0] + value[1];
#endif
}

[[maybe_unused]] WOODBURY_INLINE Pack square_root(Pack value) {
#if defined(WOODBURY_PACK_AVX2)
  return _mm256_sqrt_pd(value);
#elif defined(__SSE2__)
  return _mm_sqrt_pd(value);
#else
  return Pack{std::sqrt(value[0]), std::sqrt(value[1])};
#endif
}

}  // namespace
}  // namespace woodbury
