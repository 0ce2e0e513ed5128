// Entry points for regressions. See inference/regression.h for their arguments.
#include "convert.h"
#include "inference/joint_sites.h"
#include "inference/methods.h"
#include "inference/periods.h"
#include "inference/regression.h"
#include "kernel/inducing_basis.h"
#include "likelihood/cox.h"
#include "likelihood/mixture.h"
#include "likelihood/respond.h"
#include "solver/pooled.h"
#include "sparse/sums.h"
#include "support/parallel.h"

using namespace woodbury;

namespace {

std::vector<Model> read_models(const Record& models) {
  std::vector<Model> all;
  for (const Record::Field& model : models.fields()) all.emplace_back(model.second);
  return all;
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP core_fit(SEXP settings, SEXP model, SEXP rows, bool only_plan) {
  return run(settings, [&] {
    const Record given = as_record(model), data = as_record(rows);
    return (only_plan ? plan_regression : fit_regression)(Model(given), Data(data));
  });
}

// [[Rcpp::export(rng = false)]]
SEXP core_condition(SEXP settings, SEXP models, SEXP rows) {
  return run(settings, [&] {
    const Record given = as_record(models), data = as_record(rows);
    return condition_regressions(read_models(given), Data(data));
  });
}

// `wanted` is "left_out", or "score" for the search's objective at the model's `at`.
// [[Rcpp::export(rng = false)]]
SEXP core_assess(SEXP settings, SEXP model, SEXP rows, const std::string& wanted) {
  return run(settings, [&] {
    const Record given = as_record(model), data = as_record(rows);
    return wanted == "score" ? score_regression(Model(given), Data(data), given["at"].vector())
                             : leave_rows_out(Model(given), Data(data));
  });
}

// For each of a list of `models`. Only the calling thread may draw.
// [[Rcpp::export(rng = false)]]
SEXP core_predict(SEXP settings, SEXP models, SEXP target, const std::string& wanted) {
  const auto normals = [](Index rows, Index columns) {
    const Rcpp::RNGScope stream;
    Matrix draws(rows, columns);
    std::generate_n(draws.data(), draws.size(), norm_rand);
    return draws;
  };
  return run(settings, [&] {
    const Record given = as_record(models), asked = as_record(target);
    const std::vector<Model> all = read_models(given);
    require(wanted != "draws" || all.size() == 1, "draws must be from one model");
    std::vector<Record::Field> answers(all.size());
    const auto answer = [&](Index k) {
      answers[k].second = predict_regression(all[k], Request(asked), wanted, normals);
    };
    all.size() == 1 ? answer(0) : parallel_for(length(all), answer);
    return Record::list(std::move(answers));
  });
}

// [[Rcpp::export(rng = false)]]
SEXP core_cycles(SEXP settings, SEXP rows) {
  return run(settings, [&] { return find_cycles(as_record(rows)); });
}

// [[Rcpp::export(rng = false)]]
SEXP core_pools(SEXP settings, SEXP values, double most) {
  return run(settings, [&] {
    Rows pools = find_pools(as_record(values).matrix(), static_cast<Index>(most));
    for (int& pool : pools) ++pool;
    return pools.empty() ? Record() : Record(std::move(pools));
  });
}

// The settings for terms whose `forms` have grown to reach the `inputs`.
// [[Rcpp::export(rng = false)]]
SEXP core_grow_forms(SEXP settings, SEXP covariance, SEXP forms, SEXP inputs) {
  return run(settings, [&] {
    MethodSettings grown("terms");
    grown.forms = covering(read_forms(as_record(forms)), as_record(inputs).matrix());
    return grown.record(read_kernel(as_record(covariance)));
  });
}

// [[Rcpp::export(rng = false)]]
SEXP core_term_sums(SEXP settings, SEXP covariance, SEXP first, SEXP second) {
  return run(settings, [&] {
    return add_term_sums(read_kernel(as_record(covariance)), as_record(first), as_record(second));
  });
}

// Inducing `points` that reach the rows' `inputs` too, with at `most` so many. They may leave
// `enough` variance unexplained at a row or, if that is more, twice what they do at any
// `reference`.
// [[Rcpp::export(rng = false)]]
SEXP core_cover(SEXP settings, SEXP covariance, SEXP rows) {
  return run(settings, [&] {
    const Kernel kernel = read_kernel(as_record(covariance));
    const Record request = as_record(rows);
    const Matrix points = request["points"].matrix();
    double enough = request["enough"].number();
    if (request["reference"].present()) {
      const Vector left = InducingBasis(kernel, points).unexplained(request["reference"].matrix());
      enough = std::max(enough, 2 * left.lpNorm<Eigen::Infinity>());
    }
    Cover cover =
        cover_rows(kernel, points, request["inputs"].matrix(), enough, request["most"].count());
    return Record::list(
        {{"points", std::move(cover.points)}, {"complete", cover.complete}, {"enough", enough}});
  });
}

// See likelihood/respond.h, whose second function answers if "spread" is `wanted`.
// [[Rcpp::export(rng = false)]]
SEXP core_respond(SEXP settings, SEXP likelihood, SEXP rows, const std::string& wanted) {
  return run(settings, [&] {
    const Record given = as_record(likelihood), data = as_record(rows);
    return wanted == "spread" ? spread_of_means(read_likelihood(given), data)
                              : respond(read_likelihood(given), data, wanted);
  });
}

// The `job` is to "score" rows with several functions, to "split" their sites, "load" those cells
// or "leave_out" the sites (see inference/joint_sites.h); or to score rows by "cox".
// [[Rcpp::export(rng = false)]]
SEXP core_joint(SEXP settings, SEXP likelihood, SEXP rows, const std::string& job) {
  return run(settings, [&] {
    const Record given = as_record(likelihood), data = as_record(rows);
    if (job == "score") return score_joint(read_likelihood(given), data);
    if (job == "load") return load_cells(data);
    if (job == "cox") return score_cox(data);
    return job == "split" ? split_sites(data) : leave_sites_out(data);
  });
}

// [[Rcpp::export(rng = false)]]
SEXP core_sites(SEXP settings, SEXP likelihood, SEXP rows) {
  return run(settings, [&] {
    return sites_from_marginals(read_likelihood(as_record(likelihood)), as_record(rows));
  });
}

// [[Rcpp::export(rng = false)]]
SEXP core_mixture_quantiles(SEXP settings, SEXP mixtures, double probability) {
  const double score = R::qnorm(probability, 0, 1, 1, 0);
  return run(settings, [&] {
    const Record own = as_record(mixtures);
    return Record(mixture_quantiles(own["means"].matrix(), own["sds"].matrix(),
                                    own["shares"].matrix(), probability, score,
                                    own["largest"].vector()));
  });
}
