// A term as the effects of levels that have a given sparse precision, perhaps times one number.
// With a share that is independent between levels (Riebler et al. 2016), it is two such terms.
#pragma once

#include "term/term.h"

namespace woodbury {

bool has_graph_form(const Kernel& kernel, const Product& product);

// Those of one product.
void add_graph_terms(const Kernel& kernel, Index product, Terms& terms);

}  // namespace woodbury
