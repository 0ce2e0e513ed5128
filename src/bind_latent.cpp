// Entry points for the latent variable models. See latent/models.h for their arguments.
#include "convert.h"
#include "latent/models.h"

using namespace woodbury;

// [[Rcpp::export(rng = false)]]
SEXP core_fit_latent(SEXP settings, const std::string& name, SEXP problem) {
  return run(settings, [&] { return latent_model(name).fit(as_record(problem)); });
}

// [[Rcpp::export(rng = false)]]
SEXP core_predict_latent(SEXP settings, const std::string& name, SEXP model, SEXP request) {
  return run(settings,
             [&] { return latent_model(name).predict(as_record(model), as_record(request)); });
}
