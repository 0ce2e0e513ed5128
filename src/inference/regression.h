// The three things that are asked of a regression.
#pragma once

#include "inference/evidence.h"
#include "inference/model.h"

namespace woodbury {

// Learns the hyperparameters, and conditions on the rows. If they come with a summary of more rows,
// a linear model is fitted to that alone, and a process is left unconditioned unless it has the
// sums of them all.
Record fit_regression(const Model& model, Data data);
// Only the method that a fit of a process would use.
Record plan_regression(const Model& model, Data data);

// These have the hyperparameters held. The first is for a list of models that differ only in those,
// and the last is the search's objective.
Record condition_regressions(const std::vector<Model>& models, const Data& data);
Record leave_rows_out(const Model& model, const Data& data);
Record score_regression(const Model& model, const Data& data, const Vector& at);

// `wanted` is "mean", "variance", "covariance", that "with_sums", or "draws".
Record predict_regression(const Model& model, Request request, const std::string& wanted,
                          const NormalSource& normals);

// What differs between a process and a linear model.
struct Prior {
  Record (*fit)(const Model& model, Data data);
  // It may reuse that of an `earlier` model on the same data, unless that is null.
  std::shared_ptr<Solver> (*solver)(const Model& model, const Data& data,
                                    const std::shared_ptr<Solver>& earlier);
  std::unique_ptr<Predictor> (*predictor)(const Model& model, Request& request);
  SiteRule (*site_rule)(const Model& model);
};

extern const Prior kProcessPrior;
extern const Prior kLinearPrior;

// Conditions at the solver's parameters as they are set, and the likelihood's `own`. An exact
// solver gets more jitter only if it fails. Adds the `log_evidence` and what went with it to
// `result`.
Settled settle_posterior(Evidence& evidence, double jitter, double log_volume, Record& result,
                         const Vector& own = {});

// Refuses to learn a noise level with no degrees of freedom.
void require_freedom(const Given& noise, double freedom, double count);

}  // namespace woodbury
