# What an integrated fit says of its hyperparameters.

# Values at some normal `scores`, from those at `quantile_scores`. Few points lie beyond those, so
# each tail goes on in a line, as steeply as it rose towards its end.
at_scores <- function(values, scores) {
  slopes <- diff(values) / diff(quantile_scores)
  beyond <- scores - pmin(pmax(scores, min(quantile_scores)), max(quantile_scores))
  tails <- ifelse(beyond < 0, max(utils::head(slopes, 2)), max(utils::tail(slopes, 2)))
  stats::approx(quantile_scores, values, scores, rule = 2)$y + beyond * tails
}

# The lower limit, median and upper limit, from a row of `quantiles` and the components' `values`,
# within any bounds that were `given`.
posterior_limits <- function(quantiles, values, mixture, level, given = NULL) {
  scores <- stats::qnorm((1 + c(-level, 0, level)) / 2)
  within_given(moved_limits(quantiles, values, mixture, scores), given)
}

within_given <- function(limits, given) {
  pmin(pmax(limits, max(0, given$lower, na.rm = TRUE)), min(Inf, given$upper, na.rm = TRUE))
}

# Once the components have been reweighted, the quantiles move with their mean and spread.
moved_limits <- function(quantiles, values, mixture, scores) {
  if (any(quantiles == 0)) {
    return(at_scores(quantiles, scores))
  }
  logs <- at_scores(log(quantiles), scores)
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
  given <- likelihood_to_learn(fit$design, fit$model$settings, fit$noise)$given
  limits <- function(k) {
    bounds <- lapply(given[c("lower", "upper")], `[`, k)
    posterior_limits(quantiles[k, ], values[k, ], mixture, level, bounds)
  }
  t(vapply(seq_len(nrow(values)), limits, numeric(3)))
}

has_uncertain_noise <- function(fit) {
  mixture <- mixture_of(fit)
  !is.null(mixture$parameters %||% mixture$noise_sd) && learns_likelihood(fit)
}

# What sigma() gives.
noise_level <- function(fit) {
  if (is_integrated(fit) && noise_is_estimated(fit$noise) && has_uncertain_noise(fit)) {
    remembered_for(fit, "noise level", noise_limits(fit, 0)[2])
  } else {
    fit$model$noise_level %||% fit$noise$sd
  }
}

# The noise variances of some rows, with a column for each component.
predictive_noise <- function(fit, rows) UseMethod("predictive_noise", held_as(fit))

#' @export
predictive_noise.default <- function(fit, rows) {
  if (family_of(fit)$repeats_rows) {
    return(1)
  }
  # Under a power, endless noise would leave a row of no weight with no mean.
  if (!is.null(fit$design$power) && !is.null(rows$weights)) {
    rows$weights[rows$weights == 0] <- 1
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
