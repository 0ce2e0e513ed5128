# Fitting data in pieces under a family whose sites are iterated. A fit to a sample gives the start.
# Each pass then turns the rows into sites under the last fit, and fits those as Gaussian rows.

# In log likelihood: a thirtieth of a standard error.
site_pass_tolerance <- 1e-3

# No sites are kept to go a part of the way from, so each `pass` takes a whole step.
settle_passes <- function(state, pass) settle(c(state, change = Inf), pass, site_pass_tolerance, 30)

# The fit with its sites for a response.
as_gaussian <- function(fit) {
  fit$design$family <- NULL
  fit$model$family <- "gaussian"
  fit$model$mixture <- fit$model$anchor <- NULL
  fit$noise <- c(new_noise(1, list(), NULL), sd = 1)
  fit
}

rows_of_sites <- function(design, rows, sites) {
  rows$values[[limits_label]] <- NULL
  rows$values[[design$response]] <- c(sites$response) + offset_of(design, rows)
  rows$weights <- sites$precisions
  rows
}

guessed_response <- function(task, rows) {
  design <- task$design
  if (has_exact_sites(design$family) || takes(design, "levels")) {
    return(response_of(design, rows))
  }
  likelihood <- likelihood_to_learn(design, task$settings, NULL)
  core(core_sites, likelihood, core_rows(design, rows, NULL)[-1])$response
}

sites_of_piece <- function(data, task) {
  fit <- task$fit
  rows <- piece_rows(data, task)
  if (rows$count == 0) {
    return(NULL)
  }
  if (!is.null(fit$model$slot)) {
    rows <- class_rows(task$design, rows, fit$model$slot)
  }
  at <- posterior_of(fit, rows, whole_target(fit), if (task$to_mode) "mean" else "variance")
  at$variance <- at$variance %||% numeric(rows$count)
  likelihood <- held_likelihood(fit)
  likelihood$parameters <- likelihood_parameters(fit)
  own <- c(core_rows(fit$design, rows, NULL)[-1], at, list(anchor = fit$model$anchor))
  sites <- core(core_sites, likelihood, own)
  list(
    sums = task$sum_rows(as_gaussian(fit), rows_of_sites(fit$design, rows, sites)),
    totals = sites[c("correction", "gradient", "information")]
  )
}

sites_of_two_pieces <- function(first, second, task) {
  list(
    sums = task$add_sums(task$fit, first$sums, second$sums),
    totals = Map(`+`, first$totals, second$totals)
  )
}

# `task` has `sum_rows(fit, rows)` and `add_sums(fit, first, second)`, and says whether sites go
# `to_mode`. `finish(fit, sums)` gives the Gaussian fit to those sums.
settle_in_passes <- function(fit, chunks, task, finish) UseMethod("settle_in_passes", held_as(fit))

#' @export
settle_in_passes.default <- function(fit, chunks, task, finish) {
  fit$model$sites <- fit$model$mixture <- NULL
  start <- fit
  fit$model$shifts <- NULL
  pass <- function(state, step) {
    fit <- state$fit
    total <- fold_chunks(
      chunks,
      c(task, list(reduce = sites_of_piece, combine = sites_of_two_pieces, fit = fit))
    )
    check_same_count(total$sums$count, task$count)
    before <- fit$model
    fit$model <- finish(as_gaussian(fit), total$sums)$model
    mixture <- fit$model$mixture
    fit$model$mixture <- NULL
    fit$model[c("family", "slot", "anchor")] <- list(before$family, before$slot, before$anchor)
    fit$model$log_evidence <- fit$model$log_evidence + total$totals$correction
    move <- if (learns_likelihood(fit)) likelihood_step(total$totals) else 0
    fit$noise <- with_parameters(fit, likelihood_parameters(fit) * exp(move))
    list(
      fit = fit,
      mixture = mixture,
      first_variances = state$first_variances %||% coefficient_uncertainty(fit, "variance"),
      change = abs(fit$model$log_evidence - before$log_evidence) + sum(move * total$totals$gradient)
    )
  }
  state <- settle_passes(list(fit = fit), pass)
  fit <- state$fit
  # A coefficient that runs away takes its error along.
  growth <- sqrt(coefficient_uncertainty(fit, "variance") / state$first_variances)
  loose <- which(growth > 30) - fit$design$linear$intercept
  found <- list(unbounded_columns = loose[loose > 0], sites_settled = state$change < 1)
  # Its components are conditioned on the last sums.
  fit$model$mixture <- state$mixture[names(state$mixture) != "noise_sd"]
  fit$model$trouble <- unique(c(fit$model$trouble, sites_note(found, fit$design$linear$names)))
  fit$model$is_unbounded <- if (task$to_mode && any(loose > 0)) TRUE
  with_uncertainty_of_sample(fit, start)
}

likelihood_step <- function(totals) {
  step <- span_coefficients(span_of(totals$information), totals$gradient)
  pmin(pmax(c(step), -0.5), 0.5)
}

# What the sample left open about the likelihood's parameters shrinks with the root of the rows.
with_uncertainty_of_sample <- function(fit, sample) {
  shrink <- sqrt(sample$model$count / fit$model$count)
  fit$noise$error <- fit$noise$error * shrink
  if (!is.null(sample$model$parameter_root)) {
    fit$model$parameter_root <- shrink * sample$model$parameter_root
  }
  if (!is.null(sample$model$shifts)) {
    basis <- fit$model$basis
    to_typed <- from_basis(basis, diag(1, nrow(fit$model$posterior$coefficients)))
    shifts <- from_basis(sample$model$basis, sample$model$shifts)
    fit$model$shifts <- shrink * span_coefficients(span_of(to_typed), shifts)
  }
  fit
}

# From the `fields` of a fit to the `sample`, which may be all the rows.
fit_sites_to_chunks <- function(fields, sample, model, chunks, task, finish) {
  fit <- structure(fields, class = c(paste0("woodbury_", model), "woodbury_fit"))
  fit <- change_functions(fit, function(own, recode) {
    if (task$count <= sample$count) {
      own$model$sites <- NULL
      if (is_integrated(own)) {
        own$model$mixture$rows <- recode(sample)
      }
      own
    } else {
      settle_in_passes(own, chunks, task, finish)
    }
  })
  unclass(fit)
}
