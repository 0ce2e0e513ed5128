# The predictive distribution of some rows, from which every kind of prediction is read.
#
# It is a mixture of components with weights `shares`. In each, a row's latent function is normal,
# with a `mean` and a `variance` (a column for each component), and its response follows the
# `family`, with the variance `noise` if that has any. Limits are Student's on `freedom` degrees.
# It may also have the joint `covariance`, or `deviations` about the mean, of its one component.

new_predictive <- function(at, family, noise, freedom, shares = 1) {
  c(at, list(family = family, noise = noise, freedom = freedom, shares = shares))
}

# A fit with its hyperparameters plugged in has one component.
predictive_for <- function(fit, at, noise) {
  if (!has_noise(fit)) {
    noise <- 1
  }
  new_predictive(at, fit$model$family, noise, interval_freedom(fit))
}

interval_freedom <- function(fit) if (noise_is_estimated(fit$noise)) fit$noise$freedom else Inf

# The distribution of the latent function itself.
on_link_scale <- function(predictive) {
  if (predictive$family != "gaussian") {
    predictive[c("family", "noise")] <- list("gaussian", 0)
  }
  predictive
}

over_components <- function(predictive, values) {
  shares <- predictive$shares
  if (length(shares) == 1) c(values) else c(matrix(values, ncol = length(shares)) %*% shares)
}

# A row for each row and component.
respond <- function(predictive, wanted, response = numeric()) {
  count <- length(predictive$mean)
  rows <- list(
    mean = predictive$mean,
    variance = predictive$variance %||% numeric(count),
    weights = rep_len(1 / (predictive$noise %||% 1), count),
    response = if (length(response) > 0) rep_len(as.double(response), count)
  )
  core(core_respond, list(name = predictive$family, given = list(held = 1)), rows, wanted)
}

# The epistemic variance includes the differences between the components' means.
predictive_moments <- function(predictive) {
  each <- respond(predictive, "moments")
  mean <- over_components(predictive, each[, 1])
  between <- if (length(predictive$shares) > 1) (each[, 1] - mean)^2 else 0
  epistemic <- over_components(predictive, each[, 2] + between)
  aleatoric <- over_components(predictive, each[, 3])
  list(mean = mean, variance = epistemic + aleatoric, epistemic = epistemic, aleatoric = aleatoric)
}

predictive_mean <- function(predictive) {
  if (is.null(predictive$variance)) {
    return(over_components(predictive, predictive$mean))
  }
  predictive_moments(predictive)$mean
}

predictive_log_density <- function(predictive, response) {
  each <- matrix(respond(predictive, "log_density", response), ncol = length(predictive$shares))
  top <- do.call(pmax, asplit(each, 2))
  c(ifelse(is.finite(top), top + log(over_components(predictive, exp(each - c(top)))), top))
}

predictive_cumulative <- function(predictive, response) {
  over_components(predictive, respond(predictive, "cumulative", response))
}

# Columns `lwr` and `upr`: of a new response if `noisy`, and otherwise of its mean.
predictive_limits <- function(predictive, level, noisy) {
  family <- families[[predictive$family]]
  limit <- function(probability) {
    if (noisy) {
      family$quantile(predictive, probability)
    } else {
      family$inverse_link(latent_quantile(predictive, probability))
    }
  }
  cbind(lwr = limit((1 - level) / 2), upr = limit((1 + level) / 2))
}

# Of the latent function plus normal noise. A mixture's lies among those of its components.
latent_quantile <- function(predictive, probability, noise = 0) {
  sds <- sqrt(predictive$variance + noise)
  each <- predictive$mean + stats::qt(probability, predictive$freedom) * sds
  if (length(predictive$shares) == 1) {
    return(c(each))
  }
  below <- function(at) {
    over_components(predictive, stats::pt((at - predictive$mean) / sds, predictive$freedom))
  }
  bisect(function(at) below(at) >= probability, apply(each, 1, min), apply(each, 1, max), identity)
}

# The least count whose cumulative probability reaches `probability`.
count_quantile <- function(predictive, probability) {
  reached <- function(count) predictive_cumulative(predictive, count) >= probability
  # By Markov's inequality, a count is at most its mean over the chance of exceeding it.
  upper <- ceiling(predictive_mean(predictive) / (1 - probability))
  bisect(reached, 0 * upper - 1, upper, floor)
}

# For each row, the least value above `lower` at which `reached` holds, as it does at `upper`.
bisect <- function(reached, lower, upper, round) {
  repeat {
    middle <- round((lower + upper) / 2)
    open <- which(middle > lower & middle < upper)
    if (length(open) == 0) {
      return(upper)
    }
    holds <- reached(replace(NA * middle, open, middle[open]))[open]
    upper[open[holds]] <- middle[open[holds]]
    lower[open[!holds]] <- middle[open[!holds]]
  }
}

# Joint draws, a column each: of new responses if `noisy`, and otherwise of their means.
predictive_draws <- function(predictive, noisy) {
  family <- families[[predictive$family]]
  means <- family$inverse_link(predictive$mean + predictive$deviations)
  if (noisy) family$draw(means, predictive$noise) else means
}
