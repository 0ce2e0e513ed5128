// The folder as one compilation; Makevars says why.
#include "likelihood/gaussian.cpp"
#include "likelihood/likelihood.cpp"
#include "likelihood/log_concave.cpp"
#include "likelihood/mixture.cpp"
#include "likelihood/poisson.cpp"
#include "likelihood/quadrature.cpp"
