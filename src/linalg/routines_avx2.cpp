// The dense routines on four lanes, for processors with AVX2 and FMA.
#include "linalg/routines.h"

#ifdef WOODBURY_HAS_AVX2
#define WOODBURY_LANES 4
#include "linalg/pack_begin.h"

#include "linalg/pack_product.h"
#include "linalg/pack_thin.h"
#include "linalg/pack_triangular.h"
#include "linalg/pack_vectors.h"

#include "linalg/pack_end.h"

woodbury::Routines woodbury::avx2_routines() {
  return {product,   thin_product, project, factorise, solve,   dot,   add_scaled,
          add_outer, quadratic,    measure, repel,     scatter, gather};
}
#endif
