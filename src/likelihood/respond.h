// What follows for the responses of some rows from the distribution of their functions.
#pragma once

#include "likelihood/likelihood.h"

namespace woodbury {

// For each of the `rows`, whose function is normal with a `mean` and a `variance`: the response's
// "moments", or the "log_density" or "cumulative" probability of its outcome. If the `settings`
// have several columns of `parameters`, each is for an equal run of the rows. If some vary, the
// rows have the `others`: their `means`, and the `covariances` of all the functions. With their
// `largest`, see ceiling.h.
Record respond(const LikelihoodSettings& settings, const Record& rows, const std::string& wanted);

// For rows whose functions are jointly normal (see RowNormals): the `mean` and `variance` of the
// response's mean, or of each class's probability; and with a `level`, its `lwr` and `upr` limits.
Record spread_of_means(const LikelihoodSettings& settings, const Record& rows);

}  // namespace woodbury
