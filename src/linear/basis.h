// The coordinates that a model's linear columns are fitted in.
#pragma once

#include "linear/summary.h"

namespace woodbury {

// Coordinates are the `kept` columns, less their `origin`, times their `scale`, and times `root`
// if it has rows. If some are `mixed`, the root is square and acts on those alone. The baseline,
// response_origin + (columns - origin) * prior_mean, is taken from the response first, which keeps
// large offsets out of the algebra.
struct Basis {
  bool intercept = false;
  std::vector<Index> kept;
  Vector origin;
  double response_origin = 0;
  Vector scale;
  Vector prior_mean;
  Matrix root;
  // Added to the log evidence, so that a flat prior refers to the columns as they were typed.
  double log_volume = 0;
  // Places among the kept columns.
  std::vector<Index> mixed{};

  Index size() const { return root.rows() > 0 && mixed.empty() ? root.cols() : length(kept); }
  Index constants() const { return intercept ? 1 : 0; }
  Record record() const;

  // The calls below take columns that have their origin; this gives them the basis's own.
  Columns centred(Columns columns) const;
  Columns coordinates(const Columns& columns) const;
  // [constant, coordinates], where `constant` is the weight of the intercept.
  Matrix with_constant(const Columns& columns, double constant = 1) const;
  Vector baseline(const Columns& columns, double constant = 1) const;
  // From the coordinates' coefficients to the columns', less the prior mean.
  Vector slopes(const ConstVectorView& coefficients) const;
  // Applies the root to rows of scaled columns.
  Matrix through_root(Matrix rows) const;
  // Turns rows of [kept columns, responses], less their origins, into [coordinates, responses
  // less the baseline].
  Matrix transform(const ConstView& rows) const;
  // The summary of the kept columns and the responses, from that of all columns and the responses.
  Summary kept_part(const Summary& summary) const;
};

Basis read_basis(const Record& from);

// All the columns about their means, which are followed by the response's.
Basis plain_basis(const Vector& means, bool intercept);

// The columns that can have a flat prior, from a summary that ends with the response. Constant
// ones and those known to be `aliased` are set aside, and other collinear ones refused.
std::vector<Index> identified_columns(const Summary& summary, bool intercept,
                                      const std::vector<Index>& aliased);

// Refuses rows on which some of the `kept` columns are no longer identified.
void require_identified(const Columns& columns, const std::vector<Index>& kept, bool intercept);

// The size of a response: its SD or, if it is constant, a sliver of its value.
double response_size(double sd, double mean);

// A flat prior does not depend on the basis, so a process's linear mean gets the best conditioned
// one: orthonormal columns, with the least-squares fit as the baseline.
struct Trend {
  Basis basis;
  // What is left for the kernel and the noise to explain.
  double size;
  bool nothing_left;
};

Trend describe_trend(const Summary& summary, bool intercept, const std::vector<Index>& aliased);

}  // namespace woodbury
