// Which rows a term needs as nodes, for a kernel of one product and each row's `noise` variance.
#pragma once

#include "term/form.h"

namespace woodbury {

// At most `most`, with enough neighbours, for about that `error`. With fewer it is larger.
Nodes choose_nodes(const Kernel& kernel, const Matrix& inputs, const Vector& noise, double error,
                   Index most);

// Their variance given the earlier ones, over the noise. It tells how the need for nodes has
// changed with the kernel's parameters.
double typical_gain(const Kernel& kernel, const Nodes& nodes, const Vector& noise);

// A stand-in with so many nodes, by which the form can be priced.
Nodes unchosen_nodes(const Kernel& kernel, Index count);

}  // namespace woodbury
