# What blr() and gpr() share. `fit` has a `design`, a `model` and a `noise`, and may have `rows`.

# What the generics below dispatch on: a linear model with group terms is solved as a process.
solved_as <- function(fit) {
  if (!is.null(.subset2(fit, "model")$term_variables)) {
    return(a_process)
  }
  # predict() takes a regression's class off.
  if (is.object(fit)) fit else a_linear_model
}

a_linear_model <- structure(list(), class = "woodbury_blr")
a_process <- structure(list(), class = "woodbury_gpr")

# The core's request for a target (see predict-target.R) at some complete rows.
target_request <- function(fit, rows, target) UseMethod("target_request", solved_as(fit))

# The "variance" or "covariance" of the linear coefficients.
coefficient_uncertainty <- function(fit, wanted) {
  UseMethod("coefficient_uncertainty", solved_as(fit))
}

# Columns term, parameter, input, estimate, error (of the logarithm) and fixed, without the noise.
hyperparameter_table <- function(fit) UseMethod("hyperparameter_table", solved_as(fit))

# Puts an integrated fit's lower limits, medians and upper limits into those rows' `limits`.
integrated_limits <- function(fit, limits, level) UseMethod("integrated_limits", solved_as(fit))

# The settings that both fitters take, checked.
regression_settings <- function(form, family, noise_sd, integrate, zero_noise) {
  family <- read_family(family)
  check_noise_sd(noise_sd, zero_noise)
  check_integrate(integrate)
  own <- families[[family$name]]
  if (!own$has_noise) {
    check_rule(is.null(noise_sd), noise_sd, "noise_sd", paste0("NULL under `", own$typed, "`"))
    noise_sd <- 1
  }
  name <- own$solved_as %||% family$name
  shared <- list(family = name, constants = family$constants, noise_sd = noise_sd)
  if (is_formula(noise_sd)) with_noise_function(shared, form) else shared
}

# Rows as the core reads them.
core_rows <- function(design, rows, covariance, weights = rows$weights) {
  own <- list(
    columns = linear_columns(design, rows),
    inputs = if (!is.null(covariance)) kernel_inputs(covariance, rows),
    offset = if (length(design$offsets) > 0) offset_of(design, rows),
    weights = weights
  )
  c(own, outcomes_of(design, rows))
}

# Runs the core's whole search. `rows` may be only a sample of those in the `summary`, or NULL.
# With `only_plan` the result is the method alone.
search_in_core <- function(
  design,
  rows,
  model,
  noise,
  summary = NULL,
  pools = NULL,
  only_plan = FALSE
) {
  if (is.null(rows)) {
    data <- list(
      columns = as_columns(matrix(0, 0, length(design$linear$names)))
    )
  } else {
    check_plain_noise(design, noise)
    data <- core_rows(design, rows, model$covariance)
    data$basis <- noise_basis(noise, rows)
    data$pools <- pools
  }
  data$summary <- summary
  model$intercept <- design$linear$intercept
  model$likelihood$owner <- noise$owner
  model$method$most_cells <- most_cells()
  search <- function(aliases) {
    model$aliased <- aliases$columns
    c(core(core_fit, model, data, only_plan, names = design$linear$names), list(aliases = aliases))
  }
  if (!any(may_be_aliased(design))) {
    return(search(NULL))
  }
  tryCatch(search(NULL), woodbury_collinear = function(refusal) {
    search(
      find_aliases(design, summary %||% summarise_columns(data$columns, NULL, data$weights)) %||%
        stop(refusal)
    )
  })
}

learnt_noise <- function(noise, found, design) {
  report <- found$likelihood
  if (!is.null(report$coefficients)) {
    noise$coefficients <- report$coefficients
  }
  noise$sd <- report[["sd"]] %||% 1
  noise$error <- report$errors %||% if (noise_is_estimated(noise)) report[["error"]] else NA_real_
  noise$freedom <- found$freedom
  noise$determined <- found$determined
  if (is.null(report$parameters)) {
    return(noise)
  }
  with_parameters(list(model = list(family = design$family), noise = noise), report$parameters)
}

with_posterior <- function(model, found, count) {
  if (!is.finite(found$log_evidence)) {
    abort_refusal(list(cause = "unfactorised"))
  }
  model$posterior <- found$posterior
  model$sites <- found$sites
  model$log_evidence <- found$log_evidence
  model$jitter <- found$jitter
  model$count <- count
  model
}

conditioning_rows <- function(fit, rows, known, sites) {
  check_own_posterior(fit)
  model <- fit$model
  data <- core_rows(fit$design, rows, model$covariance, relative_precisions(fit$noise, rows))
  data$sites <- if (length(sites$precisions) == rows$count) sites
  data$anchor <- model$anchor
  data$shifts <- if (NROW(model$site_shifts) == rows$count) model$site_shifts
  if (is.null(known) || is_pooled(known) && keeps_rows(model$method)) {
    data$pools <- find_pools(fit$design, model$covariance, fit$noise, rows)
  }
  if (is.null(model$covariance)) {
    check_linear_size(model$method$name, rows$count, length(model$basis$kept))
  }
  data
}

# What the core reads to condition a fit, going on from a `known` posterior if given.
held_model <- function(fit, known, method = held_method(fit)) {
  model <- fit$model
  list(
    covariance = model$covariance,
    prior = list(type = model$settings$prior$type, positions = model$prior_positions),
    prior_sd = model$prior_sd,
    basis = model$basis,
    method = method,
    likelihood = held_likelihood(fit),
    jitter = model$jitter,
    parameter_root = if (is.null(known$sums)) model$parameter_root,
    posterior = known
  )
}

held_method <- function(fit) {
  method <- prediction_settings(fit$model$method, fit, list())
  method$most_cells <- most_cells()
  method
}

# The fit's posterior on `rows`, with its hyperparameters held.
condition_in_core <- function(fit, rows, known = NULL, sites = NULL) {
  data <- conditioning_rows(fit, rows, known, sites)
  core(core_condition, list(held_model(fit, known)), data)[[1]]
}

condition_on_rows <- function(fit, rows, known = NULL, count = rows$count) {
  found <- condition_in_core(fit, rows, known)
  if (is_pooled(known)) {
    found$log_evidence <- found$log_evidence + known$within
    found$posterior$within <- known$within
  }
  fit$model <- with_posterior(fit$model, found, count)
  fit$model$is_unbounded <- if (isTRUE(found$unbounded)) TRUE
  for (note in sites_note(found)) {
    warn(note)
  }
  fit
}

has_flat_slopes <- function(fit) {
  !is.finite(fit$model$prior_sd %||% Inf) && is.null(fit$model$prior_positions)
}

# Which linear columns were constant, and so have a coefficient of NA or one held at its prior mean.
set_aside <- function(fit) {
  basis <- fit$model$basis
  is_kept <- seq_along(basis$origin) %in% basis$kept
  is_kept[basis$kept[basis$scale == 0]] <- FALSE
  # Under ARD the others were dropped by the evidence.
  if (length(fit$model$relevances) > 0) seq_along(is_kept) %in% fit$model$constant else !is_kept
}

condition_again <- function(fit, rows) {
  before <- fit
  fit$rows <- rows
  rows <- active_rows(rows)
  if (has_flat_slopes(fit) && length(fit$model$basis$kept) > 0) {
    request <- c(linear_columns(fit$design, rows), fit$model$basis[c("intercept", "kept")])
    core(core_columns, request, "identified", names = fit$design$linear$names)
  }
  if (is_integrated(fit)) {
    fit$model$mixture$summary <- NULL
  }
  if (rows$count > fit$model$count) {
    added <- subset_rows(rows, seq(fit$model$count + 1, rows$count))
    fit$model$method <- method_for_more_rows(fit$model$method, fit, added)
    fit$model$method$is_new <- NULL
  }
  reweighted(condition_on_rows(fit, rows), before)
}

# The fit given the rows `added` too. `fit$rows` already ends with them.
extend_fit <- function(fit, added) {
  before <- fit$model
  fit$model$method <- method <- method_for_more_rows(before$method, fit, added)
  # Sites that were iterated all change with each new row, if their rows are there to be had. A
  # method that was planned again shares nothing with the old one.
  goes_on <- is.null(before$sites) && method$name == before$method$name && !isTRUE(method$is_new)
  fit$model$method$is_new <- NULL
  known <- if (goes_on) before$posterior
  if (!is.null(known) && !keeps_rows(method)) {
    return(condition_on_rows(fit, added, known, as.double(before$count) + added$count))
  }
  rows <- active_rows(fit$rows)
  check_no_conflicts(fit, rows)
  # New rows change the pools that they join.
  fit <- condition_on_rows(fit, rows, if (!is_pooled(known)) known)
  if (fit$model$jitter > before$jitter) {
    warn(jitter_note(fit$model$jitter))
  }
  fit
}

# Equal for rows that the model cannot tell apart.
row_keys <- function(fit, rows, digits = 22) {
  inputs <- if (!is.null(fit$model$covariance)) kernel_inputs(fit$model$covariance, rows)
  scrambled(signif(cbind(inputs, column_matrix(linear_columns(fit$design, rows))), digits))
}

check_no_conflicts <- function(fit, rows) {
  if (!is_held_at_zero(fit$noise)) {
    return(invisible())
  }
  keys <- row_keys(fit, rows)
  first <- match(keys, keys)
  response <- response_of(fit$design, rows)
  # Responses that were written out to nine digits still agree.
  conflict <- which(abs(response - response[first]) > 1e-9 * diff(range(response)))[1]
  if (!is.na(conflict)) {
    abort(
      "`noise_sd = 0` needs repeated inputs to have the same response, but rows ",
      listing(row_names(rows)[c(first[conflict], conflict)]),
      " differ. Let `noise_sd` be learnt."
    )
  }
}

predict_in_core <- function(fit, request, wanted, target = list()) {
  predict_parts(list(fit), request, wanted, target)[[1]]
}

# For each of some `parts` that differ only in their hyperparameters.
predict_parts <- function(parts, request, wanted, target) {
  first <- parts[[1]]
  check_own_posterior(first)
  request$draws <- target$draws
  method <- prediction_settings(first$model$method, first, target)
  models <- lapply(parts, function(part) {
    model <- .subset2(part, "model")
    list(
      covariance = model$covariance[c("leaves", "products", "free", "values")],
      basis = model$basis,
      posterior = model$posterior,
      shifts = model[["shifts"]],
      method = method
    )
  })
  with_checkpoints(first, models, function(models) core(core_predict, models, request, wanted))
}

linear_request <- function(fit, rows, target) {
  columns <- target_columns(fit, rows, target)
  columns$origin <- target_origin(fit, target, fit$model$basis$origin)
  list(columns = columns, constant = target$constant)
}

# From the coefficients of the basis's constant and coordinates, a column for each set, to those of
# the columns as typed, less the baseline's.
from_basis <- function(basis, coefficients) {
  coordinates <- coefficients[seq_len(nrow(coefficients)) > basis$intercept, , drop = FALSE]
  slopes <- matrix(0, length(basis$origin), ncol(coefficients))
  if (!is.null(basis$mixed)) {
    coordinates[basis$mixed, ] <- multiply(basis$root, coordinates[basis$mixed, , drop = FALSE])
  } else if (!is.null(basis$root)) {
    coordinates <- multiply(basis$root, coordinates)
  }
  slopes[basis$kept, ] <- basis$scale * coordinates
  if (basis$intercept) {
    rbind(coefficients[1, ] - crossprod(basis$origin, slopes), slopes)
  } else {
    slopes
  }
}

coefficient_means <- function(fit, coefficients = fit$model$posterior$coefficients) {
  check_own_posterior(fit)
  basis <- fit$model$basis
  baseline <- c(
    if (basis$intercept) basis$response_origin - sum(basis$origin * basis$prior_mean),
    basis$prior_mean
  )
  means <- baseline + c(from_basis(basis, coefficients[, 1, drop = FALSE]))
  if (!is.null(fit$model$centring)) {
    means <- means + centred_coefficients(fit, "mean")$added
  }
  if (has_flat_slopes(fit)) {
    means[basis$intercept + which(!seq_along(basis$origin) %in% basis$kept)] <- NA
  }
  means
}
