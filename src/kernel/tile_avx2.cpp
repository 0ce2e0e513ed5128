// The tile routines on four lanes, for processors with AVX2 and FMA.
#include "kernel/tile_routines.h"

#ifdef WOODBURY_HAS_AVX2
#define WOODBURY_LANES 4
#include "linalg/pack_begin.h"

#include "kernel/pack_tiles.h"
#include "kernel/profiles/all.h"

#include "linalg/pack_end.h"

woodbury::TileRoutines woodbury::avx2_tile_routines() {
  return {distances, inner_products, formulas(), multiply, apply, difference_sums};
}
#endif
