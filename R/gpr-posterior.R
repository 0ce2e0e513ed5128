# The posterior of a Gaussian process at its hyperparameters, by each method. `fit` has a design,
# a model and a noise; each function returns it with `model$posterior` set.

# The rows with their noise, as the core reads them.
observations <- function(fit, rows) {
  data <- gp_data(fit$design, fit$model, rows)
  data$noise_variances <- noise_variances(fit$noise, rows) + fit$model$jitter
  data$noise_basis <- matrix(0, rows$count, 0)
  data
}

set_posterior <- function(fit, posterior, count) {
  if (!is.finite(posterior$log_evidence)) {
    abort_unfactorised()
  }
  fit$model$posterior <- posterior
  fit$model$count <- count
  # The evidence refers to the mean's columns as typed, not as made orthonormal.
  fit$model$log_evidence <- posterior$log_evidence - sum(log(diag(fit$model$trend$lower)))
  fit
}

condition_gp <- function(fit, rows, sets = NULL) {
  switch(
    fit$model$method$name,
    exact = condition_exact(fit, rows),
    vecchia = condition_vecchia(fit, rows, sets),
    inducing = condition_inducing(fit, inducing_sums(fit, rows))
  )
}

# Jitter is added only after a factorisation fails. `known` is the factor of the first rows.
condition_exact <- function(fit, rows, known = NULL) {
  check_method_size(fit$model$method, rows$count)
  covariance <- fit$model$covariance
  jitters <- sum(product_variances(covariance)) * 10^(-12:-5)
  for (jitter in c(fit$model$jitter, jitters[jitters > fit$model$jitter])) {
    if (jitter > fit$model$jitter) {
      known <- NULL
    }
    fit$model$jitter <- jitter
    data <- observations(fit, rows)
    lower <- core(core_exact_factor, covariance, data, known)
    if (!is.null(lower)) break
  }
  if (is.null(lower)) {
    abort_unfactorised()
  }
  solved <- core(core_solve_gls, lower, data$mean_columns, data$response)
  set_posterior(fit, c(solved, list(inputs = data$inputs, lower = lower)), rows$count)
}

condition_vecchia <- function(fit, rows, sets = NULL) {
  covariance <- fit$model$covariance
  data <- observations(fit, rows)
  sets <- sets %||%
    core(
      core_condition_in_order,
      covariance,
      data$inputs,
      fit$model$method$neighbours,
      rows$count,
      integer()
    )
  score <- core(core_vecchia_score, covariance, data, sets, FALSE)
  anchors <- utils::head(sets$order, if (length(covariance$products) > 1) 30 else 0)
  posterior <- list(
    data = data,
    coefficients = score$coefficients,
    spread = score$spread,
    anchors = anchors,
    log_evidence = score$value
  )
  set_posterior(fit, posterior, rows$count)
}

inducing_sums <- function(fit, rows) {
  c(
    core(core_inducing_sums, fit$model$covariance, observations(fit, rows), fit$model$points),
    count = as.double(rows$count)
  )
}

add_sums <- function(first, second, ...) Map(`+`, first, second)

condition_inducing <- function(fit, sums) {
  posterior <- core(core_inducing_posterior, fit$model$covariance, sums, fit$model$points)
  set_posterior(fit, c(posterior, list(inputs = fit$model$points, sums = sums)), sums$count)
}

jitter_note <- function(jitter) {
  if (jitter > 0) {
    paste0(
      "The covariance was singular to working precision, so jitter with an SD of ",
      signif(sqrt(jitter), 2),
      " was added to it."
    )
  }
}

check_no_conflicts <- function(fit, rows) {
  if (!identical(fit$noise$given$held, 0)) {
    return(invisible())
  }
  data <- gp_data(fit$design, fit$model, rows)
  keys <- scrambled(data$inputs, data$mean_columns)
  first <- match(keys, keys)
  conflict <- which(abs(data$response - data$response[first]) > 1e-9 * fit$model$trend$size)[1]
  if (!is.na(conflict)) {
    abort(
      "`noise_sd = 0` needs repeated inputs to have the same response, but rows ",
      listing(row_names(rows)[c(first[conflict], conflict)]),
      " differ. Let `noise_sd` be learnt."
    )
  }
}

#' @export
refit_to.woodbury_gpr <- function(fit, rows, relearn) {
  fit$rows <- rows
  rows <- active_rows(rows)
  if (relearn) {
    fit[c("model", "noise")] <- learn_gpr(fit$design, rows, fit$model$settings, fit$noise)[c(
      "model",
      "noise"
    )]
    return(fit)
  }
  if (length(fit$model$trend$kept) > 0) {
    check_still_identified(mean_summary(fit$design, rows), fit$design, fit$model$trend$kept)
  }
  condition_gp(fit, rows)
}

#' @export
extend_fit.woodbury_gpr <- function(fit, added) {
  model <- fit$model
  if (model$method$name == "inducing") {
    return(condition_inducing(fit, add_sums(model$posterior$sums, inducing_sums(fit, added))))
  }
  rows <- active_rows(fit$rows)
  check_no_conflicts(fit, rows)
  fit <- if (model$method$name == "exact") {
    condition_exact(fit, rows, model$posterior$lower)
  } else {
    condition_vecchia(fit, rows)
  }
  if (fit$model$jitter > model$jitter) {
    warn(jitter_note(fit$model$jitter))
  }
  fit
}
