// The tile routines on two lanes, for any processor.
#include "kernel/tile_routines.h"

#define WOODBURY_LANES 2
#include "linalg/pack_begin.h"

#include "kernel/pack_tiles.h"
#include "kernel/profiles/all.h"

#include "linalg/pack_end.h"

woodbury::TileRoutines woodbury::portable_tile_routines() {
  return {distances, inner_products, formulas(), multiply, apply, difference_sums};
}
