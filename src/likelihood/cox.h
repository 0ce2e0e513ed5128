// Cox's partial likelihood, with Efron's rule for ties. It is Poisson regression with a free hazard
// at each event (Holford 1980), whose sums over the risk sets are running sums in time order.
#pragma once

#include "support/record.h"

namespace woodbury {

// Event times are numbered through the strata in turn, and `openings` has each stratum's first. A
// row is at risk after its `entry` and up to its `exit`, at which it has an event if its `response`
// is 1. Its log hazard ratio is normal, with a `mean` and perhaps a `variance`.
//
// Gives the expected log likelihood (`value`), and each row's `gradient` and `information` with the
// hazard held. What the hazard could take from them is left to a solver: its logarithm may move
// along the risk sets' means of the `columns` and along the `trends` in time. In coordinates whose
// information is the identity, each row's log cumulative hazard has those `moves`. For the
// `baseline` it gives instead each time's cumulative `hazard`, and that one's logarithm's
// `variance` and `moves`.
Record score_cox(const Record& rows);

}  // namespace woodbury
