// The folder as one compilation; Makevars says why.
#include "term/axis.cpp"
#include "term/basis.cpp"
#include "term/basis_prior.cpp"
#include "term/basis_view.cpp"
#include "term/form.cpp"
#include "term/graph.cpp"
#include "term/node_choice.cpp"
#include "term/nodes.cpp"
