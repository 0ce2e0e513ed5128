// Learning a table's model, by parameter-expanded EM on its sites.
#pragma once

#include "support/record.h"

namespace woodbury {

// The `problem` has what TableModel reads; the `values` and any `offset`; `ndim`; `center`; the
// `size_sd` of the rows, which is NaN if it is to be learnt; and whether the coefficients are to be
// integrated over (`integrate`). It may have first `coefficients` and `parameters`. A search
// that `is_rough` ends sooner.
Record fit_table(const Record& problem);

}  // namespace woodbury
