// The folder as one compilation; Makevars says why.
#include "support/parallel.cpp"
#include "support/record.cpp"
#include "support/rows.cpp"
