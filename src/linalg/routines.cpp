#include "linalg/routines.h"

#include "support/parallel.h"

namespace woodbury {

namespace {

int lanes_of_processor() {
#ifdef WOODBURY_HAS_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
#ifdef WOODBURY_HAS_AVX512
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) return 8;
#endif
    return 4;
  }
#endif
  return 2;
}

}  // namespace

int vector_lanes() {
  static const int supported = lanes_of_processor();
  return std::min(supported, most_lanes());
}

const char* instruction_set_name() {
#ifdef __aarch64__
  return "NEON";
#else
  const int lanes = vector_lanes();
  if (lanes == 8) return "AVX-512";
  return lanes == 4 ? "AVX2" : "portable";
#endif
}

const Routines& routines() {
  [[maybe_unused]] const int lanes = vector_lanes();
#ifdef WOODBURY_HAS_AVX512
  static const Routines avx512 = avx512_routines();
  if (lanes == 8) return avx512;
#endif
#ifdef WOODBURY_HAS_AVX2
  static const Routines avx2 = avx2_routines();
  if (lanes == 4) return avx2;
#endif
  static const Routines portable = portable_routines();
  return portable;
}

}  // namespace woodbury
