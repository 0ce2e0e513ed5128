// The folder as one compilation; Makevars says why.
#include "spline/grid.cpp"
#include "spline/grid_axis.cpp"
#include "spline/spline.cpp"
#include "spline/spline_rows.cpp"
