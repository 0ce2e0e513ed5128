// The sites of rows that have several functions, by the variational rule (Khan and Lin 2017). Each
// is split into as many *cells*: ordinary sites on combinations of the functions.
#pragma once

#include "likelihood/joint.h"

namespace woodbury {

// For outcomes whose functions are jointly normal (see RowNormals): the expected log likelihood
// (`value`), and each row's `gradient` and `information`, packed as its covariances are. That is
// the `observed` one if asked for. With no means, it starts: those are for `means` that it guesses,
// and it gives the link's `scale`. If `has_noise`, the second function is the log of the noise SD.
Record score_joint(const LikelihoodSettings& settings, const Record& rows);

// Splits sites that have a `gradient` and an `information` at some `means`. Gives each cell's
// `response`, `precisions` and `loadings` on the functions, with all the rows' first cells first.
// Only as many of a row's cells as there are `leading` functions load on those. Cells measure the
// first function in its `unit`. If the others are its parameters, `has_main` is set.
Record split_sites(const Record& sites);

// For cells that go through the rows of `values` in turn: each column times the loading in its one
// of the `slots`, if it has one, plus its one of the `centres`. One row of `loadings` serves all.
Record load_cells(const Record& request);

// The rows' normals with a `share` of each one's site taken out, and its `leverage`.
Record leave_sites_out(const Record& sites);

}  // namespace woodbury
