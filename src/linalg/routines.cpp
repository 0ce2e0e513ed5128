#include "linalg/routines.h"

#include "support/parallel.h"

namespace woodbury {

bool use_avx2() {
#ifdef WOODBURY_HAS_AVX2
  static const bool supported = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  return supported && vector_path_allowed();
#else
  return false;
#endif
}

const Routines& routines() {
#ifdef WOODBURY_HAS_AVX2
  static const Routines avx2 = avx2_routines();
  if (use_avx2()) return avx2;
#endif
  static const Routines portable = portable_routines();
  return portable;
}

}  // namespace woodbury
