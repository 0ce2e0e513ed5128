# The predictive distribution of some rows, from which every kind of prediction is read.
#
# It is a mixture of components with weights `shares`, which may have a row for each row. In each, a
# row's latent function is normal, with a `mean` and a `variance` (a column for each component), and
# its response follows the `family`, with the variance `noise` if that has any. Limits are Student's
# on `freedom` degrees. It may also have the whole mixture's joint `covariance`, or `draws` from it.

new_predictive <- function(at, family, noise, freedom, shares = 1) {
  c(at, list(family = family, noise = noise, freedom = freedom, shares = shares))
}

# A fit with its hyperparameters plugged in has one component.
predictive_for <- function(fit, at, noise) {
  if (!has_noise(fit)) {
    noise <- 1
  }
  new_predictive(at, fit$model$family, noise, interval_freedom(fit), component_shares(fit))
}

# Components that each have their own noise level need no allowance for it.
interval_freedom <- function(fit) {
  is_student <- !is_integrated(fit) || isTRUE(mixture_of(fit)$is_student)
  if (is_student) summary_freedom(fit) else Inf
}

# For tests and other packages, which take a posterior to be Student's t.
summary_freedom <- function(fit) if (noise_is_estimated(fit$noise)) fit$noise$freedom else Inf

component_count <- function(predictive) ncol(rbind(predictive$shares))

row_maxima <- function(values) values[cbind(seq_len(nrow(values)), max.col(values, "first"))]

# The distribution of the latent function itself.
on_link_scale <- function(predictive) {
  if (predictive$family != "gaussian") {
    predictive[c("family", "noise")] <- list("gaussian", 0)
  }
  predictive
}

over_components <- function(predictive, values) {
  shares <- predictive$shares
  if (is.matrix(shares)) {
    return(rowSums(shares * c(values)))
  }
  if (length(shares) == 1) c(values) else c(matrix(values, ncol = length(shares)) %*% shares)
}

# A row for each row and component.
respond <- function(predictive, wanted, response = numeric()) {
  count <- length(predictive$mean)
  rows <- list(
    mean = predictive$mean,
    variance = predictive$variance %||% numeric(count),
    weights = rep_len(1 / c(predictive$noise %||% 1), count),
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
  each <- matrix(respond(predictive, "log_density", response), ncol = component_count(predictive))
  top <- row_maxima(each)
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

# Of the latent function plus normal noise. In a mixture, Student's t has so many degrees of freedom
# that a normal with the same quantile stands in for it.
latent_quantile <- function(predictive, probability, noise = 0) {
  sds <- sqrt(predictive$variance + noise)
  score <- stats::qt(probability, predictive$freedom)
  if (length(predictive$shares) == 1) {
    return(c(predictive$mean + score * sds))
  }
  as_columns <- function(values) matrix(values, ncol = component_count(predictive))
  widening <- if (probability == 0.5) 1 else score / stats::qnorm(probability)
  mixtures <- list(means = predictive$mean, sds = widening * sds, shares = predictive$shares)
  core(core_mixture_quantiles, lapply(mixtures, as_columns), probability)
}

# The least count whose cumulative probability reaches `probability`.
count_quantile <- function(predictive, probability) {
  reached <- function(count) predictive_cumulative(predictive, count) >= probability
  # By Markov's inequality, a count is at most its mean over the chance of exceeding it.
  upper <- ceiling(predictive_mean(predictive) / (1 - probability))
  bisect(reached, 0 * upper - 1, upper)
}

# For each row, the least whole number above `lower` at which `reached` holds, as it does at `upper`.
bisect <- function(reached, lower, upper) {
  repeat {
    middle <- floor((lower + upper) / 2)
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
  from <- attr(predictive$draws, "from")
  means <- family$inverse_link(predictive$mean + `attr<-`(predictive$draws, "from", NULL))
  noise <- if (is.matrix(predictive$noise)) predictive$noise[, from] else predictive$noise
  if (noisy) family$draw(means, noise) else means
}
