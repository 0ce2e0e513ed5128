// Entry points for regressions. See inference/regression.h for their arguments.
#include "convert.h"
#include "inference/regression.h"
#include "support/parallel.h"

using namespace woodbury;

// [[Rcpp::export(rng = false)]]
SEXP core_fit(SEXP settings, SEXP model, SEXP rows) {
  return run(settings, [&] { return fit_regression(as_record(model), as_record(rows)); });
}

// [[Rcpp::export(rng = false)]]
SEXP core_condition(SEXP settings, SEXP model, SEXP rows, const std::string& wanted) {
  return run(settings,
             [&] { return condition_regression(as_record(model), as_record(rows), wanted); });
}

// [[Rcpp::export(rng = false)]]
SEXP core_predict(SEXP settings, SEXP model, SEXP target, const std::string& wanted) {
  const auto normals = [](Index rows, Index columns) {
    const Rcpp::RNGScope stream;
    Matrix draws(rows, columns);
    std::generate_n(draws.data(), draws.size(), norm_rand);
    return draws;
  };
  return run(settings, [&] {
    return predict_regression(as_record(model), as_record(target), wanted, normals);
  });
}

// What follows for a response whose function is normal. `rows` have its `mean` and `variance`, the
// `weights` and, unless "moments" are `wanted`, a `response` for its "log_density" or "cumulative".
// [[Rcpp::export(rng = false)]]
SEXP core_respond(SEXP settings, SEXP likelihood, SEXP rows, const std::string& wanted) {
  return run(settings, [&] {
    return respond(*make_likelihood(as_record(likelihood)), as_record(rows), wanted);
  });
}
