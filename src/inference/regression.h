// The three things that are asked of a regression. A `model` has its prior (a `covariance`, or else
// a linear `prior`), its `method` and its `likelihood`, and once fitted a `basis`. `rows` have the
// linear `columns`, a kernel's `inputs`, and what read_outcomes() takes.
#pragma once

#include "inference/evidence.h"

namespace woodbury {

// Learns the hyperparameters, and conditions on the rows. If they come with a `summary` of more
// rows, a linear model is fitted to that alone, and a process is left unconditioned unless its
// method has the `sums` of them all.
Record fit_regression(const Record& model, const Record& rows);

// With the hyperparameters held. The solver may go on from a `known` posterior in the model.
// `wanted` is "posterior", "left_out", or "score" for the search's objective at the model's `at`.
Record condition_regression(const Record& model, const Record& rows, const std::string& wanted);

// `wanted` is "mean", "variance", "covariance", or the target's number of "draws".
Record predict_regression(const Record& model, const Record& target, const std::string& wanted,
                          const NormalSource& normals);

// What differs between a process and a linear model.
struct Prior {
  Record (*fit)(const Record& model, const Record& rows);
  std::unique_ptr<Solver> (*solver)(const Record& model, const Record& rows);
  std::unique_ptr<Predictor> (*predictor)(const Record& model, const Record& target);
  SiteRule (*site_rule)(const Record& model);
};

extern const Prior kProcessPrior;
extern const Prior kLinearPrior;

// Conditions at the solver's parameters as they are set, and the likelihood's `own`. An exact
// solver gets more jitter only if it fails. Adds the `log_evidence` and what went with it to
// `result`.
void settle_posterior(Evidence& evidence, double jitter, double log_volume, Record& result,
                      const Vector& own = {});

// Refuses to learn a noise level with no degrees of freedom.
void require_freedom(const Given& noise, double freedom, double count);

}  // namespace woodbury
