#include "inference/regression.h"

#include "linalg/product.h"
#include "linear/basis.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

const Prior& prior_of(const Model& model) { return model.kernel ? kProcessPrior : kLinearPrior; }

// The evidence refers to the likelihood, so both stay where they are.
struct Held {
  Held(const Model& model, const Data& data, const std::shared_ptr<Solver>& earlier = nullptr)
      : likelihood(make_likelihood(model.likelihood)),
        solver(prior_of(model).solver(model, data, earlier)),
        evidence(solver, *likelihood, data.outcomes, {prior_of(model).site_rule(model)}) {}

  Record settle(const Model& model) {
    Record result;
    settled = settle_posterior(evidence, model.jitter, model.fitted_basis().log_volume, result);
    return result;
  }

  std::unique_ptr<Likelihood> likelihood;
  std::shared_ptr<Solver> solver;
  Evidence evidence;
  Settled settled{kNaN};
};

}  // namespace

void require_freedom(const Given& noise, double freedom, double count) {
  if (noise.is_free() && freedom < 1) throw Refusal("no_freedom", Record::list({{"count", count}}));
}

Settled settle_posterior(Evidence& evidence, double jitter, double log_volume, Record& result,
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
  return settled;
}

Record fit_regression(const Model& model, Data data) {
  return prior_of(model).fit(model, std::move(data));
}

Record condition_regressions(const std::vector<Model>& models, const Data& data) {
  std::vector<Record::Field> results(models.size());
  const auto condition_part = [&](Index begin, Index end) {
    std::shared_ptr<Solver> solver;
    for (Index k = begin; k < end; ++k) {
      Held held(models[k], data, solver);
      results[k].second = held.settle(models[k]);
      results[k].second.set(
          "posterior", held.evidence.posterior(
                           held.settled, models[k].kernel ? models[k].parameter_root : Matrix()));
      solver = held.solver;
    }
    return 0;
  };
  parallel_parts(length(models), 1, condition_part, 2);
  return Record::list(std::move(results));
}

Record leave_rows_out(const Model& model, const Data& data) {
  Held held(model, data);
  if (std::isnan(held.settle(model)["log_evidence"].number())) throw Refusal("unfactorised");
  const Sites& sites = held.evidence.sites();
  const Moments left_out = held.evidence.solver().leave_out(sites);
  return Record::list({{"mean", Vector(left_out.mean)},
                       {"variance", left_out.variance},
                       {"noise", sites.variances()},
                       {"response", Vector(sites.response)}});
}

Record score_regression(const Model& model, const Data& data, const Vector& at) {
  const Score score = Held(model, data).evidence(at);
  return Record::list(
      {{"value", score.value}, {"gradient", score.gradient}, {"information", score.information}});
}

Record predict_regression(const Model& model, Request request, const std::string& wanted,
                          const NormalSource& normals) {
  const std::unique_ptr<Predictor> predictor = prior_of(model).predictor(model, request);
  const Moments moments = predictor->moments(wanted == "variance");
  Vector mean = moments.mean.col(0);
  // The other responses are the mean under a step in the likelihood's parameters.
  const Matrix shifts = moments.mean.rightCols(moments.mean.cols() - 1).colwise() - mean;
  const bool has_shifts = shifts.cols() > 0;
  const LinearTarget& linear = request.linear;
  if (linear.columns) mean += model.fitted_basis().baseline(*linear.columns, linear.constant);

  Record result = Record::list({{"mean", std::move(mean)}});
  if (Record made = predictor->new_checkpoints(); made.present())
    result.set("checkpoints", std::move(made));
  if (wanted == "variance") {
    result.set("variance", Vector(moments.variance + row_squares(shifts)));
    if (has_shifts) result.set("shifts", shifts);
  } else if (wanted == "covariance") {
    Matrix covariance = predictor->covariance();
    if (has_shifts) covariance += outer_square(plain(shifts));
    result.set("covariance", std::move(covariance));
  } else if (wanted == "with_sums") {
    require(request.sums.rows() == moments.mean.rows(), "each row must have a weight in each sum");
    Matrix covariances = predictor->covariances_with(request.sums);
    if (has_shifts) covariances += outer_square_times(shifts, request.sums);
    result.set("covariance", std::move(covariances));
  } else if (wanted == "draws") {
    Matrix deviations = predictor->deviations(request.draws, normals);
    if (has_shifts) {
      const Matrix scores = normals(shifts.cols(), request.draws);
      add_product(deviations, plain(shifts), plain(scores));
      result.set("scores", scores);
    }
    result.set("deviations", std::move(deviations));
  }
  return result;
}

}  // namespace woodbury
