// Factor analysis of complete data. Given each column's noise, the best loadings come from the
// leading axes of the columns over their noise SDs (Joreskog 1967), so only the noise is searched.
#pragma once

#include "support/record.h"

namespace woodbury {

// The `problem` has `columns` as read_axes() takes them, each with a mean square of 1 or of 0 over
// the `count` rows that they stand for; which of them `varies`; and `ndim`. It may have a
// `tolerance` for the log likelihood.
Record fit_factors(const Record& problem);

}  // namespace woodbury
