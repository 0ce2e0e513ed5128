// The dense routines on two lanes, for any processor.
#include "linalg/routines.h"

#define WOODBURY_LANES 2
#include "linalg/pack_begin.h"

#include "linalg/pack_product.h"
#include "linalg/pack_thin.h"
#include "linalg/pack_triangular.h"
#include "linalg/pack_vectors.h"

#include "linalg/pack_end.h"

woodbury::Routines woodbury::portable_routines() {
  return {product,   thin_product, project, factorise, solve,   dot,   add_scaled,
          add_outer, quadratic,    measure, repel,     scatter, gather};
}
