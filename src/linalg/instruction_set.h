// Which vector instructions this build has, and which of them to use.
#pragma once

#ifdef __x86_64__
#define WOODBURY_HAS_AVX2
// Older versions of MinGW's GCC cannot save the sixteen further registers.
#ifndef _WIN32
#define WOODBURY_HAS_AVX512
#endif
#endif

namespace woodbury {

// The doubles in a vector: 8 for AVX-512, 4 for AVX2 with FMA, and otherwise 2. It is the most that
// the processor has, and the runtime allows.
int vector_lanes();

const char* instruction_set_name();

}  // namespace woodbury
