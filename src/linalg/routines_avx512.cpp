// The dense routines on eight lanes, for processors with AVX-512.
#include "linalg/routines.h"

#ifdef WOODBURY_HAS_AVX512
#define WOODBURY_LANES 8
#include "linalg/pack_begin.h"

#include "linalg/pack_product.h"
#include "linalg/pack_thin.h"
#include "linalg/pack_triangular.h"
#include "linalg/pack_vectors.h"

#include "linalg/pack_end.h"

woodbury::Routines woodbury::avx512_routines() {
  return {product,   thin_product, project, factorise, solve,   dot,   add_scaled,
          add_outer, quadratic,    measure, repel,     scatter, gather};
}
#endif
