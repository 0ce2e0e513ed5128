// The folder as one compilation; Makevars says why.
#include "linalg/cholesky.cpp"
#include "linalg/product.cpp"
#include "linalg/qr.cpp"
#include "linalg/routines.cpp"
#include "linalg/sparse.cpp"
#include "linalg/sparse_order.cpp"
#include "linalg/spectrum.cpp"
#include "linalg/tridiagonal.cpp"
