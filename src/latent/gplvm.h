// The GP-LVM: a regression with a response column for each column of the data, whose inputs are
// free.
#pragma once

#include "support/record.h"

namespace woodbury {

// `problem` has the centred `values`, with NaN for a missing cell; the `covariance`, `noise`,
// `method` and `prior_precision`; the starting `positions`, whose first dimension has an SD of 1;
// and the data's `size`.
Record fit_gplvm(const Record& problem);

}  // namespace woodbury
