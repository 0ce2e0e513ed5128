// The folder as one compilation; Makevars says why.
#include "kernel/kernel.cpp"
#include "kernel/matrices.cpp"
#include "kernel/mixing.cpp"
#include "kernel/read.cpp"
#include "kernel/table.cpp"
#include "kernel/tile.cpp"
#include "kernel/tile_direction.cpp"
#include "kernel/tile_gradient.cpp"
