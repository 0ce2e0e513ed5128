// The tile routines on eight lanes, for processors with AVX-512.
#include "kernel/tile_routines.h"

#ifdef WOODBURY_HAS_AVX512
#define WOODBURY_LANES 8
#include "linalg/pack_begin.h"

#include "kernel/pack_tiles.h"
#include "kernel/profiles/all.h"

#include "linalg/pack_end.h"

woodbury::TileRoutines woodbury::avx512_tile_routines() {
  return {distances, inner_products, formulas(), multiply, apply, difference_sums};
}
#endif
