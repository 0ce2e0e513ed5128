// Closes the region that pack_begin.h opened.
#ifdef WOODBURY_PACK_AVX2
#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
