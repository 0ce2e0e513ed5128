#include "inference/regression.h"

#include "linear/basis.h"

namespace woodbury {
namespace {

const Prior& prior_of(const Record& model) {
  return model["covariance"].present() ? kProcessPrior : kLinearPrior;
}

}  // namespace

void require_freedom(const Given& noise, double freedom, double count) {
  if (noise.is_free() && freedom < 1) throw Refusal("no_freedom", Record::list({{"count", count}}));
}

void settle_posterior(Evidence& evidence, double jitter, double log_volume, Record& result,
                      const Vector& own) {
  // Powers of ten of the prior variance: from just above rounding, to where jitter would be noise.
  constexpr int kFirstJitter = -12;
  constexpr int kLastJitter = -5;
  Settled settled = evidence.condition_as_set(jitter, own);
  for (int power = kFirstJitter; power <= kLastJitter; ++power) {
    if (!std::isnan(settled.log_evidence) || !evidence.solver().is_exact()) break;
    const double more = evidence.solver().prior_size().variance * std::pow(10.0, power);
    if (more <= jitter) continue;
    jitter = more;
    settled = evidence.condition_as_set(jitter, own);
  }
  result.set("log_evidence", settled.log_evidence + log_volume)
      .set("jitter", jitter)
      .set("sites_settled", settled.converged)
      .set("unbounded", settled.unbounded)
      .set("sites", evidence.iterated_sites());
  if (settled.cavities.variance.size() > 0)
    result.set("left_out", evidence.describe_cavities(settled));
}

Record fit_regression(const Record& model, const Record& rows) {
  return prior_of(model).fit(model, rows);
}

Record condition_regression(const Record& model, const Record& rows, const std::string& wanted) {
  const Prior& prior = prior_of(model);
  const std::unique_ptr<Likelihood> likelihood = make_likelihood(model["likelihood"]);
  const Outcomes outcomes = read_outcomes(rows);
  Evidence evidence(prior.solver(model, rows), *likelihood, outcomes, {prior.site_rule(model)});
  if (wanted == "score") {
    const Score score = evidence(model["at"].vector());
    return Record::list(
        {{"value", score.value}, {"gradient", score.gradient}, {"information", score.information}});
  }
  Record result;
  settle_posterior(evidence, model["jitter"].number(), model["basis"]["log_volume"].number(),
                   result);
  if (wanted == "posterior") return result.set("posterior", evidence.solver().posterior());
  if (std::isnan(result["log_evidence"].number())) throw Refusal("unfactorised");
  const Moments left_out = evidence.solver().leave_out(evidence.sites());
  return Record::list({{"mean", Vector(left_out.mean)},
                       {"variance", left_out.variance},
                       {"noise", evidence.sites().variances()},
                       {"response", Vector(evidence.sites().response)}});
}

Record predict_regression(const Record& model, const Record& target, const std::string& wanted,
                          const NormalSource& normals) {
  const std::unique_ptr<Predictor> predictor = prior_of(model).predictor(model, target);
  const Moments moments = predictor->moments(wanted == "variance");
  require(moments.mean.cols() == 1, "a regression must have one response");
  Vector mean = moments.mean;
  if (target["columns"].present()) {
    mean += read_basis(model["basis"])
                .baseline(read_columns(target["columns"]), target["constant"].number());
  }
  Record result = Record::list({{"mean", std::move(mean)}});
  if (wanted == "variance") result.set("variance", moments.variance);
  if (wanted == "covariance") result.set("covariance", predictor->covariance());
  if (wanted == "with_sums") {
    const ConstMap weights = target["sums"].matrix();
    require(weights.rows() == moments.mean.rows(), "each row must have a weight in each sum");
    result.set("covariance", predictor->covariances_with(weights));
  }
  if (wanted == "draws")
    result.set("deviations", predictor->deviations(target["draws"].count(), normals));
  return result;
}

}  // namespace woodbury
