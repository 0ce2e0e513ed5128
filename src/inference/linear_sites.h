// What a linear model needs where its sites have to be iterated.
#pragma once

#include "inference/evidence.h"
#include "inference/linear_scales.h"
#include "inference/shifts.h"
#include "linear/basis.h"

namespace woodbury {

double size_of_guesses(const Likelihood& likelihood, const Outcomes& outcomes);

// Sets the likelihood's limits, and learns its parameters where `evidence` has none of its own.
// With many rows, a fit to a few of them first gives all their sites.
Maximum learn_likelihood(Likelihood& likelihood, const Outcomes& outcomes, const Columns& columns,
                         bool intercept, double size,
                         const std::function<Evidence(double tolerance)>& evidence);

// What is not known of the likelihood's parameters, with the prior held.
struct LikelihoodUncertainty {
  ParameterUncertainty parameters;
  // The solver's coefficients move with each column of their root. That does not fade with more
  // rows.
  Matrix shifts;
};

LikelihoodUncertainty likelihood_uncertainty(Evidence evidence, const Vector& held,
                                             const Maximum& found);

// For a solver with another prior: its log evidence, less that of the outcomes' known sites.
using SiteCorrection = std::function<double(const std::shared_ptr<Solver>&)>;
SiteCorrection correction_of_sites(const Likelihood& likelihood, const Outcomes& outcomes,
                                   const Vector& at);

// With the `correction` at each prior SD added to the evidence that the scan has of held sites.
LinearScales with_corrected_curve(LinearScales scales,
                                  const std::function<double(double)>& correction);

// If the basis's flat columns alone can raise the likelihood for ever, with its parameters anywhere
// in their `box`, there is no posterior. Then the outcomes get an anchor that suits a response of
// that `size`, and the columns to blame are returned.
std::vector<Index> anchor_if_unbounded(const Basis& basis, const Columns& columns,
                                       const Likelihood& likelihood, const Box& box, double size,
                                       Outcomes& outcomes);

// Among all the columns, those along which a flat prior's `posterior` ran away.
std::vector<Index> unbounded_columns(const Basis& basis, const Columns& columns,
                                     const Record& posterior);

}  // namespace woodbury
