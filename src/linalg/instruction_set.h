// Which vector instructions this build has, and whether this processor can run them.
#pragma once

// MinGW's GCC misaligns 256-bit spills (GCC bug 54412), so Windows takes the portable path.
#if defined(__x86_64__) && !defined(_WIN32)
#define WOODBURY_HAS_AVX2
#endif

namespace woodbury {

// False when the processor lacks AVX2 and FMA, or the portable path was asked for.
bool use_avx2();

}  // namespace woodbury
