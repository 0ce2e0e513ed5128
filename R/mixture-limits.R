# What an integrated fit says of its hyperparameters.

# The lower limit, median and upper limit, from a row of `quantiles` and the components' `values`.
# Once those have been reweighted, the quantiles move with their mean and spread.
posterior_limits <- function(quantiles, values, mixture, level) {
  scores <- stats::qnorm((1 + c(-level, 0, level)) / 2)
  if (any(quantiles == 0)) {
    return(stats::approx(quantile_scores, quantiles, scores, rule = 2)$y)
  }
  logs <- stats::approx(quantile_scores, log(quantiles), scores, rule = 2)$y
  if (identical(mixture$shares, mixture$first_shares) || any(values == 0)) {
    return(exp(logs))
  }
  before <- weighted_moments(log(values), mixture$first_shares)
  after <- weighted_moments(log(values), mixture$shares)
  exp(after$mean + (logs - before$mean) * after$sd / max(before$sd, 1e-12))
}

weighted_moments <- function(values, shares) {
  mean <- sum(shares * values)
  list(mean = mean, sd = sqrt(sum(shares * (values - mean)^2)))
}

# A row for each of the likelihood's parameters, whose quantiles come last.
noise_limits <- function(fit, level) {
  mixture <- mixture_of(fit)
  values <- mixture$parameters %||% rbind(mixture$noise_sd)
  quantiles <- utils::tail(mixture$quantiles, nrow(values))
  limits <- function(k) posterior_limits(quantiles[k, ], values[k, ], mixture, level)
  t(vapply(seq_len(nrow(values)), limits, numeric(3)))
}

has_doubted_noise <- function(fit) {
  mixture <- mixture_of(fit)
  !is.null(mixture$parameters %||% mixture$noise_sd) && learns_likelihood(fit)
}

# What sigma() gives.
noise_level <- function(fit) {
  if (is_integrated(fit) && noise_is_estimated(fit$noise) && has_doubted_noise(fit)) {
    noise_limits(fit, 0)[2]
  } else {
    fit$noise$sd
  }
}

# The noise variances of some rows, with a column for each component.
predictive_noise <- function(fit, rows) {
  view <- view_of(fit)
  if (!is.null(view)) {
    return(response_noise(view$whole$model$form, view, rows))
  }
  if (family_of(fit)$repeats_rows) {
    return(1)
  }
  mixture <- mixture_of(fit)
  if (length(mixture$noise_coefficients) > 0) {
    ratios <- exp(2 * noise_basis(fit$noise, rows) %*% mixture$noise_coefficients)
    return(scale_columns(ratios / row_weights(rows), mixture$noise_sd^2))
  }
  variances <- noise_variances(replace(fit$noise, "sd", 1), rows)
  if (is.null(mixture$noise_sd)) {
    fit$noise$sd^2 * variances
  } else {
    outer(variances, mixture$noise_sd^2)
  }
}
