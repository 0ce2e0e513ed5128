// Conversions between R's objects and the core's records.
#pragma once

#include <Rcpp.h>

#include <functional>

#include "support/record.h"

namespace woodbury {

// Numbers are viewed where R has them. Anything but numbers, one string and lists is left out.
Record as_record(SEXP value);

// Runs `job` under the `settings`: the `threads`, the most `lanes`, and perhaps a function
// that shows `progress`. A refusal comes back as a list of class woodbury_refusal.
SEXP run(SEXP settings, const std::function<Record()>& job);

}  // namespace woodbury
