// The folder as one compilation; Makevars says why.
#include "linear/basis.cpp"
#include "linear/columns.cpp"
#include "linear/evidence.cpp"
#include "linear/gls.cpp"
#include "linear/inclusion.cpp"
#include "linear/levels.cpp"
#include "linear/relevance.cpp"
#include "linear/summary.cpp"
