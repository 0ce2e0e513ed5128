// The folder as one compilation; Makevars says why.
#include "layered/blocks.cpp"
#include "layered/chain.cpp"
#include "layered/chain_posterior.cpp"
#include "layered/knots.cpp"
#include "layered/layered.cpp"
#include "layered/layered_predictor.cpp"
#include "layered/nearby.cpp"
#include "layered/strands.cpp"
