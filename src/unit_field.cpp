// The folder as one compilation; Makevars says why.
#include "field/local_share.cpp"
#include "field/nearby.cpp"
#include "field/nodes.cpp"
#include "field/nodes_posterior.cpp"
#include "field/regressions.cpp"
