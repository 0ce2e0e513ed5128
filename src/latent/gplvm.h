// The GP-LVM: a regression with a response column for each column of the data, whose inputs are
// free.
#pragma once

#include "support/record.h"

namespace woodbury {

// `given` has the centred `values`, with NaN for a missing cell; the `covariance`, `noise`,
// `method` and `prior_precision`; the principal components as `positions`, whose first dimension
// has an SD of 1; the values with their gaps `filled`; their `size`; the method of the `pilot`
// that tries the starts; and, for uncertain positions, the settings of gplvm_bayes.h as `bayes`.
// If it `is_held`, the positions and the inducing `points` stay as they are, and if it
// `is_resumed`, the search goes on from them.
Record fit_gplvm(const Record& given);

}  // namespace woodbury
