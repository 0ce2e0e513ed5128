// The folder as one compilation; Makevars says why.
#include "sparse/cost.cpp"
#include "sparse/grouping.cpp"
#include "sparse/layout.cpp"
#include "sparse/predictor.cpp"
#include "sparse/rows.cpp"
#include "sparse/solver.cpp"
#include "sparse/sums.cpp"
#include "sparse/targets.cpp"
