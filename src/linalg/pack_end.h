// Closes the region that pack_begin.h opened.
#if WOODBURY_LANES > 2
#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
