// A term as its values at some nodes, with a sparse precision. Each node is a regression on a few
// earlier ones (Vecchia 1988), and each row on its nearest (Datta et al. 2016). Along one input
// that is a Markov chain, which is exact for the Matern kernel with nu = 1/2.
#pragma once

#include "predict/local_errors.h"
#include "term/term.h"

namespace woodbury {

// The kernel has one product.
std::shared_ptr<const Term> node_term(const Kernel& kernel, Index product, const Nodes& nodes);

// A little noise on every value keeps the nodes of a smooth kernel positive definite.
inline double node_jitter(const Kernel& kernel) {
  constexpr double kJitterShare = 1e-9;
  return kJitterShare * kernel.product_variances().sum();
}

// The groups and then the time of a product that can be a chain, and otherwise none.
std::vector<Index> chain_columns(const Kernel& kernel);

// Of each target on its own `sources` among the `known` points, which have that `jitter`.
LocalRegression regress_on(const Target& target, const Kernel& kernel, const Features& known,
                           double jitter, RowMatrix sources);

}  // namespace woodbury
