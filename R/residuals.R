# Residuals, and what they say about the family.

#' @rdname woodbury-extractors
#' @export
residuals.woodbury_fit <- function(
  object,
  type = c("response", "pearson", "deviance", "quantile"),
  ...
) {
  check_not_asked(
    "residuals",
    list(...),
    list(scaled = FALSE, level = NULL, re.form = NULL, newdata = NULL, scale = "fitted")
  )
  object <- open_fit(object)
  rows <- training_rows(object, "`residuals()`")
  type <- check_choice(type, c("response", "pearson", "deviance", "quantile"), "type")
  if (!is_regression(object)) {
    return(stats::naresid(rows$omitted, latent_matrix(object$design, rows)) - stats::fitted(object))
  }
  is_active <- row_weights(rows) > 0
  values <- switch(
    type,
    quantile = fill_rows(normal_scores(held_out_table(object, NULL, FALSE, TRUE)), is_active),
    deviance = replace(
      numeric(rows$count),
      is_active,
      deviance_residuals(object, active_rows(rows))
    ),
    plain_residuals(object, rows, type == "pearson")
  )
  stats::naresid(rows$omitted, for_all_rows(values, list(known = TRUE, names = row_names(rows))))
}

# For classes, a column each: its indicator less its probability.
plain_residuals <- function(fit, rows, is_pearson) UseMethod("plain_residuals", held_as(fit))

#' @export
plain_residuals.default <- function(fit, rows, is_pearson) {
  precisions <- relative_precisions(fit$noise, rows) %||% 1
  query <- list(rows = rows, link = FALSE, noise = 1)
  if (!is.null(fit$design$power)) {
    if (is_pearson) {
      return(
        (outcomes_of(fit$design, rows)$response - function_means(fit, rows)) * sqrt(precisions)
      )
    }
    query$noise <- predictive_noise(fit, rows)
  }
  observed <- rows$values[[fit$design$response]]
  wanted <- if (has_identity_link(fit)) "mean" else "variance"
  predictive <- answer_query(fit, query, wanted, whole_target(fit))
  if (gives_probabilities(fit$model$family)) {
    probabilities <- named_probabilities(fit, predictive)
    residuals <- (col(probabilities) == observed) - probabilities
    return(
      if (is_pearson) {
        residuals * sqrt(precisions / (probabilities * (1 - probabilities)))
      } else {
        residuals
      }
    )
  }
  fitted <- predictive_mean(predictive)
  if (!is_pearson) {
    return(observed - fitted)
  }
  # As for lm() and glm(), a noise SD or a dispersion stays in.
  if (family_of(fit)$is_real) {
    logs <- predictive$joint$means[, 2]
    ratios <- if (is.null(logs)) 1 else exp(logs) / noise_level(fit)
    return((observed - fitted) * sqrt(precisions) / ratios)
  }
  variance <- family_of(fit)$object()$variance
  variances <- if (is.null(variance)) predictive_moments(predictive)$aleatoric else variance(fitted)
  (observed - fitted) * sqrt(precisions / variances)
}

function_means <- function(fit, rows) {
  check_one_function(fit)
  query <- list(rows = rows, link = TRUE, noise = 0)
  predictive_mean(answer_query(fit, query, "mean", whole_target(fit)))
}

# For the active rows and, where glm() has the family, at the function's mean as it has them.
pearson_residuals <- function(fit, rows) {
  family <- stats::family(fit)
  if (is.null(family$variance) || family_of(fit)$is_real) {
    check_rule(!gives_probabilities(fit$model$family), "pearson", "type", "another for classes")
    return(plain_residuals(fit, rows, TRUE))
  }
  means <- family$linkinv(function_means(fit, rows))
  (rows$values[[fit$design$response]] - means) * sqrt(row_weights(rows) / family$variance(means))
}

# For the active rows, at the function's mean. The families of stats have their own deviance. For
# the others it is minus twice the log likelihood, less its least value in the row.
deviance_residuals <- function(fit, rows) UseMethod("deviance_residuals", held_as(fit))

#' @export
deviance_residuals.default <- function(fit, rows) {
  if (!is.null(fit$design$power)) {
    return(plain_residuals(fit, rows, TRUE))
  }
  latent <- function_means(fit, rows)
  family <- stats::family(fit)
  observed <- rows$values[[fit$design$response]]
  precisions <- relative_precisions(fit$noise, rows) %||% rep(1, rows$count)
  if (!is.null(family$dev.resids) && !takes(fit$design, "censored")) {
    means <- family$linkinv(latent)
    return(sign(observed - means) * sqrt(pmax(family$dev.resids(observed, means, precisions), 0)))
  }
  fit$model$mixture <- NULL
  outcomes <- outcomes_of(fit$design, rows)
  at <- function(latent) predictive_for(fit, list(mean = latent), predictive_noise(fit, rows))
  best <- if (gives_probabilities(fit$model$family)) {
    0
  } else {
    best_log_density(fit, at, observed, outcomes)
  }
  repeats <- if (family_of(fit)$repeats_rows) precisions else 1
  squares <- 2 * repeats * pmax(best - predictive_log_density(at(latent), outcomes), 0)
  sign(observed - predictive_moments(at(latent))$mean) * sqrt(squares) * fit$noise$sd
}

# Of each row, at the function that suits it. `at(latent)` gives the predictive distribution.
best_log_density <- function(fit, at, observed, outcomes) {
  family <- family_of(fit)
  latent <- family$object()$linkfun(if (family$is_real) observed else pmax(observed, 1e-300))
  replace(predictive_log_density(at(latent), outcomes), outcomes$uppers > outcomes$response, 0)
}

# With the family's parameters at their means. A class, or a zero where there are extra ones, could
# be certain.
#' @export
deviance_residuals.woodbury_joint <- function(fit, rows) {
  means <- joint_posterior_at(fit, rows, whole_target(fit), "variance")$means
  observed <- rows$values[[fit$design$response]]
  outcomes <- outcomes_of(fit$design, rows)
  at <- function(latent) {
    known <- list(
      means = cbind(latent, means[, -1]),
      covariances = matrix(0, rows$count, choose(ncol(means) + 1, 2))
    )
    joint_predictive(fit, known, predictive_noise(fit, rows))
  }
  fitted <- at(means[, 1])
  repeats <- if (family_of(fit)$repeats_rows) row_weights(rows) else 1
  logs <- predictive_log_density(fitted, outcomes)
  if (has_classes(fit)) {
    return(sqrt(-2 * repeats * logs))
  }
  best <- best_log_density(fit, at, observed, outcomes)
  if (!is.null(fit$design$functions$zeros)) {
    best <- ifelse(observed == 0, 0, best + log1p(exp(means[, 2])))
  }
  sizes <- sqrt(2 * repeats * pmax(best - logs, 0)) * noise_level(fit)
  sign(observed - predictive_moments(fitted)$mean) * sizes
}

#' @rdname woodbury-extractors
#' @export
weights.woodbury_fit <- function(object, type = c("prior", "working"), ...) {
  object <- open_fit(object)
  rows <- training_rows(object, "`weights()`")
  is_prior <- check_choice(type, c("prior", "working"), "type") == "prior"
  weights <- if (is_prior) rows$weights else working_weights(object, rows)
  if (!is.null(weights)) stats::napredict(rows$omitted, weights)
}

# What each row counts for beside a typical one under Student's t, and otherwise its site's
# precision.
working_weights <- function(fit, rows) {
  freedom <- fit$model$settings$constants$freedom
  if (is.null(freedom)) {
    check_own_posterior(fit)
  }
  weights <- if (!is.null(freedom)) {
    (freedom + 1) / (freedom + (plain_residuals(fit, rows, TRUE) / noise_level(fit))^2)
  } else if (is.null(fit$model$sites)) {
    relative_precisions(fit$noise, rows) %||% rep(1, rows$count)
  } else {
    replace(numeric(rows$count), row_weights(rows) > 0, fit$model$sites$precisions)
  }
  stats::setNames(weights, row_names(rows))
}

# The names of the rows that count for less than a quarter, if the family lets any.
outliers_of <- function(fit) {
  if (!is.null(fit$model$settings$constants$freedom)) {
    names(which(working_weights(fit, fit$rows) < 0.25))
  }
}

# Counts vary too much if rows are further from their predictions than chance allows, or if the
# kernel has had to stand in for noise, so that no row tells much of another.
dispersion_note <- function(name, found) {
  own <- found$likelihood
  if (name == "negbin" && isTRUE(own$errors > 0 & own$parameters <= 1.001 * own$limits$lower)) {
    return(paste0(
      "The size ended on its lower bound, ",
      signif(own$limits$lower, 2),
      ". By default that is 2 over the number of rows, which could not otherwise bound the mean."
    ))
  }
  squares <- found$left_out$residuals
  if (name != "poisson" || length(squares) == 0) {
    return(NULL)
  }
  ratio <- mean(squares, na.rm = TRUE)
  is_wide <- isTRUE(ratio > 1.25 + 3 * sqrt(2 / length(squares)))
  variance <- stats::median(found$left_out$variances)
  is_absorbed <- variance > 0.5 * (found$prior_variance %||% Inf) &&
    variance * stats::median(found$sites$precisions) > 0.5
  if (isTRUE(is_wide || is_absorbed)) {
    paste0(
      "The counts look overdispersed: ",
      if (is_wide) {
        paste("they vary", signif(ratio, 2), "times as much as `poisson()` allows")
      } else {
        "the kernel acts as noise"
      },
      ". Try `family = family_negbin()`."
    )
  }
}
