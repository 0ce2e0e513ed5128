# The coefficients of a likelihood's several functions, read from the part.

#' @export
coefficient_estimates.woodbury_joint <- function(fit) joint_coefficients(fit, "mean")$mean

#' @export
coefficient_moments.woodbury_joint <- function(fit) joint_coefficients(fit, "variance")

#' @export
coefficient_covariance.woodbury_joint <- function(fit) {
  joint_coefficients(fit, "covariance", if (has_classes(fit)) form_of(fit)$directions)$covariance
}

# The `mean` of the coefficients and what is `wanted` with it, for each row of `loadings` in turn.
# Each is the prediction of a unit step, and the intercept that of a row of zeros.
joint_coefficients <- function(fit, wanted, loadings = NULL) {
  form <- form_of(fit)
  number <- predictor_number(form)
  own <- form$predictors[[number]]
  loadings <- loadings %||% form$directions[shown_function(form), , drop = FALSE]
  basis <- own$basis
  steps <- rbind(if (own$has_constant) -basis$origin, diag(1, length(basis$origin)))
  is_unknown <- c(
    if (own$has_constant) FALSE,
    is.null(own$positions) & !seq_along(basis$origin) %in% basis$kept
  )
  if (length(is_unknown) == 0) {
    return(list(mean = numeric(), variance = numeric(), covariance = matrix(0, 0, 0)))
  }
  check_joint_size(if (wanted == "covariance") nrow(steps) * nrow(loadings) else 0)
  values <- idle_values(form, nrow(steps))
  constants <- c(if (own$has_constant) 1, numeric(ncol(steps)))
  values[[number]] <- predictor_values(own, steps, constants, values[[number]]$inputs)
  target <- part_target(form)
  target$included[-1] <- is_prior_term(form)
  each <- loadings[rep(seq_len(nrow(loadings)), each = nrow(steps)), , drop = FALSE]
  at <- cells_posterior(form, data_sources(form, list(values = values)), each, target, wanted)
  at$mean <- at$mean + values[[number]]$baseline * is.null(fit$design$classes)
  at$mean[rep(is_unknown, nrow(loadings))] <- NA
  at
}

is_prior_term <- function(form) {
  owners <- form$stack$term_owner
  has_prior <- vapply(form$predictors, function(own) !is.null(own$positions), NA)
  !duplicated(owners, fromLast = TRUE) & has_prior[owners]
}
