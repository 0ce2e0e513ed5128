# What a linear model answers to the shared layers: the posterior of a target, of its coefficients,
# and after a change of rows.

linear_posterior <- function(fit, rows, target, wanted) {
  fit <- without_dispatch(fit)
  model <- fit$model
  basis <- model$basis
  columns <- target_columns(fit, rows, target)
  origin <- target_origin(fit, target, basis$origin)
  constant <- target$constant * basis$intercept
  mean <- core(core_combine, c(columns, list(origin = origin)), model$slopes) +
    constant * (basis$response_origin + model$posterior$level)
  if (wanted == "mean") {
    return(list(mean = mean))
  }
  if (wanted == "deviations") {
    draws <- coordinate_draws(fit, target$draws)
    coordinates <- core(core_to_matrix, in_basis(basis, columns, origin))
    return(list(
      mean = mean,
      deviations = multiply(coordinates, draws$coordinates) +
        rep(constant * draws$level, each = rows$count)
    ))
  }
  spread <- coordinate_spread(fit, in_basis(basis, columns, origin), constant, wanted)
  stats::setNames(list(mean, fit$noise$sd^2 * spread), c("mean", wanted))
}

# The "variance" or "covariance", over the noise variance, of constant * level + coordinates *
# weights.
coordinate_spread <- function(fit, coordinates, constant, wanted) {
  posterior <- fit$model$posterior
  intercept <- fit$model$basis$intercept
  if (posterior$form == "primal" && wanted == "variance") {
    return(core(core_solved_row_squares, coordinates, constant[1], posterior$lower))
  }
  constants <- matrix(constant, coordinates$rows, 1)[, intercept, drop = FALSE]
  if (posterior$form == "primal") {
    return(outer_square(core(
      core_solve_rows,
      cbind(constants, core(core_to_matrix, coordinates)),
      posterior$lower
    )))
  }
  ratio <- fit$model$ratio
  cross <- ratio * core(core_row_products, coordinates, known_coordinates(fit))
  if (wanted == "variance") {
    return(dual_variances(
      posterior,
      ratio * core(core_solved_row_squares, coordinates, 0, NULL),
      cross,
      constants
    ))
  }
  parts <- core(core_whiten_cross, posterior, cross, constants)
  ratio *
    core(core_row_products, coordinates, NULL) -
    outer_square(parts$whitened) +
    outer_square(parts$restored)
}

dual_variances <- function(posterior, prior, cross, constants) {
  parts <- core(core_whiten_cross, posterior, cross, constants)
  pmax(prior - rowSums(parts$whitened^2) + rowSums(parts$restored^2), 0)
}

# Draws of the level and the coordinates about their means. The dual form draws from the prior and
# takes away what the data would have made of that draw (Matheron's rule).
coordinate_draws <- function(fit, count) {
  model <- fit$model
  posterior <- model$posterior
  size <- basis_size(model$basis)
  flat <- as.integer(model$basis$intercept)
  if (posterior$form == "primal") {
    draws <- fit$noise$sd * back_substitute(posterior$lower, normal_matrix(flat + size, count))
    return(list(
      level = if (flat) draws[1, ] else numeric(count),
      coordinates = draws[flat + seq_len(size), , drop = FALSE]
    ))
  }
  known <- core(core_to_matrix, known_coordinates(fit))
  prior <- fit$noise$sd * sqrt(model$ratio) * normal_matrix(size, count)
  seen <- multiply(known, prior) +
    sqrt(noise_variances(fit$noise, active_rows(fit$rows))) * normal_matrix(nrow(known), count)
  solved <- lapply(seq_len(count), function(k) {
    core(core_solve_gls, posterior$lower, matrix(1, nrow(known), flat), seen[, k])
  })
  weights <- matrix(unlist(lapply(solved, `[[`, "weights")), nrow(known))
  list(
    level = -vapply(solved, function(one) sum(one$coefficients), 0),
    coordinates = prior - model$ratio * multiply(known, weights, transpose_left = TRUE)
  )
}

#' @export
posterior_of.woodbury_blr <- function(fit, rows, target, wanted) {
  linear_posterior(fit, rows, target, wanted)
}

#' @export
coefficient_posterior.woodbury_blr <- function(fit, wanted) {
  model <- fit$model
  basis <- model$basis
  width <- length(model$slopes)
  level <- basis$response_origin + model$posterior$level - sum(basis$origin * model$slopes)
  mean <- c(if (basis$intercept) level, model$slopes)
  if (!is.finite(model$ratio)) {
    mean[basis$intercept + setdiff(seq_len(width), basis$kept)] <- NA
  }
  if (wanted == "mean") {
    return(list(mean = mean))
  }
  # Each coefficient is the prediction of a row: all zeros for the intercept, or a unit step.
  at_zero <- in_basis(basis, list(blocks = list(matrix(0, 1, width)), rows = 1L))
  spread <- if (wanted == "variance" && is.null(basis$root)) {
    c(if (basis$intercept) coordinate_spread(fit, at_zero, 1, "variance"), slope_variances(fit))
  } else {
    check_memory(
      4 * width^2,
      paste("The covariance of", counted(width, "coefficient")),
      "Use `confint()` or `summary()`"
    )
    steps <- in_basis(
      basis,
      list(
        blocks = list(rbind(if (basis$intercept) -basis$origin, diag(1, width))),
        rows = length(mean)
      ),
      numeric(width)
    )
    whole <- coordinate_spread(fit, steps, c(if (basis$intercept) 1, numeric(width)), "covariance")
    if (wanted == "variance") diag(whole) else whole
  }
  stats::setNames(list(mean, fit$noise$sd^2 * spread), c("mean", wanted))
}

# Over the noise variance, and without a p by p matrix in the dual form.
slope_variances <- function(fit) {
  basis <- fit$model$basis
  posterior <- fit$model$posterior
  own <- seq_along(basis$kept)
  if (posterior$form == "primal") {
    variances <- rowSums(inverse_root(posterior$lower)^2)[basis$intercept + own]
  } else {
    known <- known_coordinates(fit)
    variances <- unlist(
      lapply(split(own, (own - 1) %/% 2048), function(block) {
        part <- c(
          known[c("blocks", "rows")],
          lapply(known[c("kept", "origin", "scale")], `[`, block)
        )
        cross <- fit$model$ratio * t(core(core_to_matrix, part))
        dual_variances(posterior, fit$model$ratio, cross, matrix(0, length(block), basis$intercept))
      }),
      use.names = FALSE
    )
  }
  replace(numeric(length(basis$origin)), basis$kept, basis$scale^2 * variances)
}

#' @export
refit_to.woodbury_blr <- function(fit, rows, relearn) {
  fit$rows <- rows
  model <- fit$model
  if (relearn) {
    fit[c("model", "noise")] <- learn_blr(fit$design, rows, model$settings, fit$noise)
    return(fit)
  }
  data <- linear_data(fit$design, rows, fit$noise)
  if (!is.finite(model$ratio)) {
    data$summary <- summarise_columns(data$columns, data$response, data$weights)
    check_still_identified(data$summary, fit$design, model$basis$kept)
  }
  solve <- if (model$posterior$form == "primal") primal_posterior else dual_posterior
  fit$model <- with_posterior(model, solve(model$basis, model$ratio, data), fit$noise)
  fit
}

check_still_identified <- function(summary, design, kept) {
  lost <- setdiff(kept, identified_columns(summary, design$linear$names, design$linear$intercept))
  if (length(lost) > 0) {
    abort(
      "A column with a flat prior must vary in the rows that are fitted, but ",
      ticked(design$linear$names[lost]),
      " does not."
    )
  }
}

#' @export
extend_fit.woodbury_blr <- function(fit, added) {
  model <- fit$model
  data <- linear_data(fit$design, added, fit$noise)
  posterior <- if (model$posterior$form == "primal") {
    extend_primal(model$posterior, model$basis, model$ratio, data)
  } else {
    whole <- linear_data(fit$design, fit$rows, fit$noise)
    if (whole$columns$rows > 2 * basis_size(model$basis)) {
      # From here on the primal form is the cheaper one to update.
      primal_posterior(model$basis, model$ratio, whole)
    } else {
      products <- core(
        core_row_products,
        in_basis(model$basis, data$columns),
        in_basis(model$basis, whole$columns)
      )
      dual_posterior(model$basis, model$ratio, whole, products, model$posterior$lower)
    }
  }
  fit$model <- with_posterior(model, posterior, fit$noise)
  fit
}

#' @export
leave_one_out.woodbury_blr <- function(fit, rows) {
  posterior <- fit$model$posterior
  if (posterior$form == "dual") {
    precisions <- core(core_leave_one_out_precisions, posterior)
    return(list(residual = posterior$weights / precisions, variance = fit$noise$sd^2 / precisions))
  }
  at <- linear_posterior(fit, rows, whole_target(fit), "variance")
  by_leverage(
    response_of(fit$design, rows) - at$mean,
    at$variance,
    noise_variances(fit$noise, rows)
  )
}

#' @export
hyperparameter_table.woodbury_blr <- function(fit) {
  model <- fit$model
  prior <- model$settings$prior
  names <- fit$design$linear$names
  if (prior$type == "ard") {
    return(list(
      term = "prior",
      parameter = "sd",
      input = names,
      estimate = model$sds,
      error = NA,
      fixed = FALSE
    ))
  }
  if (prior$type == "flat" || !is.null(prior$root) || length(names) == 0) {
    return(NULL)
  }
  several <- is.numeric(prior$sd) && length(prior$sd) > 1
  list(
    term = "prior",
    parameter = "sd",
    input = if (several) names else NA_character_,
    estimate = if (several) per_label(prior$sd, names, "sd") else sqrt(model$ratio) * fit$noise$sd,
    error = model$prior_error,
    fixed = is.numeric(prior$sd)
  )
}
