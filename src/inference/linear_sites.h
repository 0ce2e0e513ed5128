// What a linear model needs where its sites have to be iterated.
#pragma once

#include "inference/evidence.h"
#include "linear/basis.h"

namespace woodbury {

// Sets the likelihood's limits, and learns its parameters where `evidence` has none of its own.
// With many rows, a fit to a few of them first gives all their sites.
Maximum learn_likelihood(Likelihood& likelihood, const Outcomes& outcomes, const Columns& columns,
                         bool intercept, const std::function<Evidence(double tolerance)>& evidence);

// What is not known of the likelihood's parameters, with the prior held.
struct LikelihoodDoubt {
  // Times a standard normal draw, each column moves the parameters' logarithms, and the solver's
  // coefficients with them. Their effect on the coefficients' errors does not fade with more rows.
  Matrix root;
  Matrix shifts;
};

LikelihoodDoubt likelihood_doubt(Evidence evidence, const Vector& held, const Maximum& found);

// Among all the columns, those along which a flat prior's `posterior` ran away.
std::vector<Index> unbounded_columns(const Basis& basis, const Columns& columns,
                                     const Record& posterior);

}  // namespace woodbury
