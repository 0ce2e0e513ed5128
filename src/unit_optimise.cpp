// The folder as one compilation; Makevars says why.
#include "optimise/cloud.cpp"
#include "optimise/importance.cpp"
#include "optimise/lbfgs.cpp"
#include "optimise/smoothed.cpp"
#include "optimise/squarem.cpp"
#include "optimise/trust_region.cpp"
#include "optimise/trust_step.cpp"
