// The folder as one compilation; Makevars says why.
#include "term/axis.cpp"
#include "term/form.cpp"
#include "term/term.cpp"
