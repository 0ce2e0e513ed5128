// The files that see R, as one compilation; Makevars says why.
#include "bind_algebra.cpp"
#include "bind_latent.cpp"
#include "bind_reference.cpp"
#include "bind_regression.cpp"
#include "bind_seal.cpp"
#include "convert.cpp"
