# The predictive distribution of some rows, from which every kind of prediction is read.
#
# It is a mixture of components with weights `shares`, which may have a row for each row. In each, a
# row's latent function is normal, with a `mean` and a `variance` (a column for each component), and
# its response follows the `family`, with the variance `noise` if that has any. Limits are Student's
# on `freedom` degrees. It may also have the whole mixture's joint `covariance`, or `draws` from it, and the
# `likelihood`'s other settings, with a column of `parameters` for each component.

new_predictive <- function(at, family, noise, freedom, shares = 1) {
  c(at, list(family = family, noise = noise, freedom = freedom, shares = shares))
}

# A fit with its hyperparameters plugged in has one component.
predictive_for <- function(fit, at, noise) {
  predictive <- new_predictive(at, fit$model$family, noise, interval_freedom(fit), component_shares(fit))
  if (!has_exact_sites(fit$model$family)) {
    own <- held_likelihood(fit)
    own$parameters <- mixture_of(fit)$parameters %||% if (!is.null(own$parameters)) as.matrix(own$parameters)
    predictive$likelihood <- own
  }
  predictive
}

# The likelihood's parameters in some of the components.
parameters_from <- function(predictive, from) {
  parameters <- predictive$likelihood$parameters
  parameters[, pmin(from, ncol(parameters)), drop = FALSE]
}

# Components that each have their own noise level need no allowance for it.
interval_freedom <- function(fit) {
  is_student <- !is_integrated(fit) || isTRUE(mixture_of(fit)$is_student)
  if (is_student) summary_freedom(fit) else Inf
}

# For tests and other packages, which take a posterior to be Student's t.
summary_freedom <- function(fit) {
  if (noise_is_estimated(fit$noise) && has_exact_sites(fit$model$family)) fit$noise$freedom else Inf
}

component_count <- function(predictive) ncol(rbind(predictive$shares))

row_maxima <- function(values) values[cbind(seq_len(nrow(values)), max.col(values, "first"))]

# The distribution of the latent function itself.
on_link_scale <- function(predictive) {
  if (predictive$family != "gaussian") {
    is_normal <- predictive$family == "censored"
    predictive[c("family", "noise")] <- list("gaussian", if (is_normal) predictive$noise else 0)
    predictive$likelihood <- NULL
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
respond <- function(predictive, wanted, outcomes = list()) {
  count <- length(predictive$mean)
  rows <- list(
    mean = predictive$mean,
    variance = predictive$variance %||% numeric(count),
    weights = rep_len(1 / c(predictive$noise %||% 1), count)
  )
  rows[names(outcomes)] <- lapply(outcomes, function(values) rep_len(as.double(values), count))
  likelihood <- predictive$likelihood
  likelihood[c("name", "given")] <- list(predictive$family, list(held = 1))
  core(core_respond, likelihood, rows, wanted)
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

# `outcomes` are as from outcomes_of().
predictive_log_density <- function(predictive, outcomes) {
  if (!is.null(predictive$classes)) {
    chances <- class_chances(predictive)
    return(log(chances[cbind(seq_len(nrow(chances)), outcomes$response)]))
  }
  each <- matrix(respond(predictive, "log_density", outcomes), ncol = component_count(predictive))
  top <- row_maxima(each)
  c(ifelse(is.finite(top), top + log(over_components(predictive, exp(each - c(top)))), top))
}

predictive_cumulative <- function(predictive, outcomes) {
  over_components(predictive, respond(predictive, "cumulative", outcomes))
}

# Columns `lwr` and `upr`: of a new response if `noisy`, and otherwise of its mean.
predictive_limits <- function(predictive, level, noisy) {
  family <- families[[predictive$family]]
  limit <- function(probability) {
    if (noisy) {
      family$quantile(predictive, probability)
    } else {
      inverse_links[[family$link]](latent_quantile(predictive, probability))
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
  reached <- function(count) predictive_cumulative(predictive, list(response = count)) >= probability
  # By Markov's inequality, a count is at most its mean over the chance of exceeding it.
  upper <- ceiling(pmin(predictive_mean(predictive) / (1 - probability), .Machine$double.xmax))
  bisect(reached, 0 * upper - 1, upper)
}

share_quantile <- function(predictive, probability) {
  trials <- rep_len(trials_of(predictive$noise), NROW(predictive$mean))
  predictive$noise <- 1 / trials
  reached <- function(count) {
    predictive_cumulative(predictive, list(response = count / trials)) >= probability
  }
  bisect(reached, 0 * trials - 1, trials) / trials
}

# On the link's scale the normal score of the cumulative probability is nearly a line, so the secant
# method takes a few steps. It bisects where it would leave its bracket.
smooth_quantile <- function(predictive, probability) {
  link <- families[[predictive$family]]$link
  # Further out, the response would be rounded to an end of its range.
  reach <- list(identity = c(-Inf, Inf), log = c(-700, 700), logit = c(-700, 36))[[link]]
  miss <- function(at) {
    chances <- predictive_cumulative(predictive, list(response = inverse_links[[link]](at)))
    pmin(pmax(stats::qnorm(pmin(pmax(chances, 0), 1)), -9), 9) - stats::qnorm(probability)
  }
  at <- last <- pmin(pmax(over_components(predictive, predictive$mean), reach[1]), reach[2])
  missed <- miss(at)
  noise <- if (link == "identity") predictive$noise else 0.1
  step <- -missed * sqrt(over_components(predictive, predictive$variance + noise))
  lower <- ifelse(missed < 0, at, -Inf)
  upper <- ifelse(missed < 0, Inf, at)
  for (round in 1:100) {
    trial <- pmin(pmax(at + step, reach[1]), reach[2])
    open <- which(abs(missed) > 1e-7 & trial != at)
    if (length(open) == 0) break
    found <- miss(replace(NA * at, open, trial[open]))[open]
    lower[open[found < 0]] <- trial[open[found < 0]]
    upper[open[found >= 0]] <- trial[open[found >= 0]]
    last[open] <- trial[open] - at[open]
    step[open] <- last[open] * found / (missed[open] - found)
    at[open] <- trial[open]
    missed[open] <- found
    is_bracketed <- is.finite(upper - lower)
    is_sound <- at + step > lower & at + step < upper & (is_bracketed | abs(step) < 4 * abs(last))
    is_sound <- is_sound %in% TRUE & !(is_bracketed & round %% 8 == 0)
    step <- ifelse(is_sound, step, ifelse(is_bracketed, (lower + upper) / 2 - at, 4 * last))
  }
  inverse_links[[link]](at)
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
  if (gives_chances(predictive$family)) {
    return(draw_classes(predictive))
  }
  latent <- latent_draws(predictive)
  if (!noisy) {
    return(inverse_links[[family$link]](latent))
  }
  from <- attr(predictive$draws, "from")
  noise <- if (is.matrix(predictive$noise)) predictive$noise[, from] else predictive$noise
  own <- predictive$likelihood
  own$parameters <- parameters_from(predictive, from)
  replace(latent, TRUE, family$draw(latent, noise, own))
}

latent_draws <- function(predictive) predictive$mean + `attr<-`(predictive$draws, "from", NULL)
