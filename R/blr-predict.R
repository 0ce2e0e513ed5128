# What a linear model answers to the shared layers about targets and hyperparameters.

#' @export
target_request.woodbury_blr <- function(fit, rows, target) {
  linear_request(fit, rows, target)
}

#' @export
coefficient_uncertainty.woodbury_blr <- function(fit, wanted) {
  basis <- fit$model$basis
  width <- length(basis$origin)
  if (wanted == "variance" && (is.null(basis$root) || !is.null(basis$mixed))) {
    own <- predict_in_core(fit, list(), "variance")$variance
    slopes <- replace(
      numeric(width),
      basis$kept,
      basis$scale^2 * utils::tail(own, length(basis$kept))
    )
    # The intercept is the prediction at a row of zeros, and a slope that of a unit step.
    variance_at <- function(steps, ...) {
      columns <- as_columns(steps)
      predict_in_core(fit, list(columns = columns, ...), "variance")$variance
    }
    if (!is.null(basis$mixed)) {
      mixed <- basis$kept[basis$mixed]
      slopes[mixed] <- variance_at(outer(mixed, seq_len(width), `==`) + 0, constant = 0)
    }
    return(c(if (basis$intercept) variance_at(matrix(-basis$origin, 1), constant = 1), slopes))
  }
  check_memory(
    4 * width^2,
    paste("The covariance of", counted(width, "coefficient")),
    "Use `confint()` or `summary()`"
  )
  # Each slope is the prediction of a unit step, which has no part in the constant.
  steps <- rbind(if (basis$intercept) -basis$origin, diag(1, width))
  request <- list(
    columns = as_columns(steps),
    constant = 0,
    constants = c(if (basis$intercept) 1, numeric(width))
  )
  covariance <- predict_in_core(fit, request, "covariance")$covariance
  if (wanted == "variance") diag(covariance) else covariance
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
      estimate = model$relevances,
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
    estimate = if (several) per_label(prior$sd, names, "sd") else model$prior_sd,
    error = model$prior_error,
    fixed = is.numeric(prior$sd)
  )
}

#' @export
integrated_limits.woodbury_blr <- function(fit, limits, level) {
  mixture <- mixture_of(fit)
  if (is.null(mixture$relevances)) {
    # The mixture may be over the likelihood's parameter alone.
    is_mixed <- !is.null(mixture$prior_sd) && !is.numeric(fit$model$settings$prior$sd)
    if (nrow(limits) == 1 && is_mixed) {
      limits[1, ] <- posterior_limits(
        mixture$quantiles[1, ],
        mixture$prior_sd,
        mixture,
        level,
        fit$model$settings$prior$sd
      )
    }
    return(limits)
  }
  limits[] <- 0
  for (k in seq_along(mixture$columns)) {
    limits[mixture$columns[k], ] <-
      posterior_limits(mixture$quantiles[k, ], mixture$relevances[k, ], mixture, level)
  }
  limits
}
