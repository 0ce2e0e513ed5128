# The predictive distribution of some rows, from which every kind of prediction is read.
#
# It is a mixture of components with weights `shares`, which may have a row for each row. In each, a
# row's latent function is normal, with a `mean` and a `variance` (a column for each component), and
# its response follows the `family`, with the variance `noise` if that has any. Limits are Student's
# on `freedom` degrees. It may also have the whole mixture's joint `covariance`, or `draws` from it,
# and the `likelihood`'s other settings, with a column of `parameters` for each component.
# With a `transform`, results are of the response once that is undone. Sums that are not linear in
# the function have only their `moments`, and a function that gives a `sample`. Where a row has
# several functions there is one component, with their `joint` means and covariances, or draws.

new_predictive <- function(at, family, noise, freedom, shares = 1) {
  c(at, list(family = family, noise = noise, freedom = freedom, shares = shares))
}

# A fit with its hyperparameters plugged in has one component.
predictive_for <- function(fit, at, noise) {
  predictive <- new_predictive(
    at,
    fit$model$family,
    noise,
    interval_freedom(fit),
    component_shares(fit)
  )
  predictive$transform <- power_steps(fit$design)
  if (!has_exact_sites(fit$model$family)) {
    own <- held_likelihood(fit)
    own$parameters <- mixture_of(fit)$parameters %||%
      if (!is.null(own$parameters)) as.matrix(own$parameters)
    predictive$likelihood <- own
    predictive$parameter_root <- parameter_root(fit)
  }
  predictive
}

# Times a standard normal draw, each column moves the logarithms of the likelihood's parameters, and
# the function by a column of its `shifts`. A mixture may have their uncertainty instead.
parameter_root <- function(fit) {
  mixture <- mixture_of(fit)
  is_mixed <- !is.null(fit$model$covariance) && !is.null(mixture$parameters %||% mixture$noise_sd)
  if (!is_mixed) fit$model$parameter_root
}

# The likelihood's parameters in some of the components, and at a column of normal `scores` for
# each.
parameters_from <- function(predictive, from, scores = NULL) {
  parameters <- predictive$likelihood$parameters
  parameters <- parameters[, pmin(from, ncol(parameters)), drop = FALSE]
  if (is.null(scores) || is.null(predictive$parameter_root)) {
    return(parameters)
  }
  root <- predictive$parameter_root
  parameters * exp(root %*% scores - rowSums(root^2) / 2)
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
  predictive$transform <- NULL
  if (predictive$family != "gaussian") {
    is_normal <- predictive$family == "censored"
    predictive[c("family", "noise")] <- list("gaussian", if (is_normal) predictive$noise else 0)
    predictive$likelihood <- predictive$largest <- predictive$joint <- predictive$is_mode <- NULL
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
  rows$largest <- if (!is.null(predictive$largest)) rep_len(predictive$largest, count)
  rows[names(outcomes)] <- lapply(outcomes, function(values) rep_len(as.double(values), count))
  joint <- predictive$joint
  if (!is.null(joint)) {
    rows$others <- list(means = joint$means[, -1, drop = FALSE], covariances = joint$covariances)
  }
  core(core_respond, responding_likelihood(predictive), rows, wanted)
}

responding_likelihood <- function(predictive) {
  own <- c(core_family(predictive$family), list(given = list(held = 1)))
  if (is.null(predictive$likelihood)) own else replace(predictive$likelihood, names(own), own)
}

# For rows with several functions: the `mean` and `variance` of the response's mean or of each
# class's probability, with a `level` their `lwr` and `upr` limits, and with each row's
# `thresholds` the probability of being `above`.
spread_of_means <- function(predictive, level = NULL, thresholds = NULL) {
  weights <- rep_len(1 / c(predictive$noise %||% 1), nrow(predictive$joint$means))
  rows <- c(predictive$joint, list(weights = weights, largest = predictive$largest, level = level))
  rows$thresholds <- thresholds
  core(core_respond, responding_likelihood(predictive), rows, "spread")
}

# Maximum likelihood has no posterior to average over, and its normal is a poor one for a logit that
# is loosely known. So the means of several functions are taken at the estimates.
means_at_mode <- function(predictive) {
  predictive$joint$covariances <- NULL
  spread_of_means(predictive)$mean
}

# The epistemic variance includes the differences between the components' means.
predictive_moments <- function(predictive) {
  if (!is.null(predictive$moments)) {
    return(predictive$moments)
  }
  each <- if (is.null(predictive$transform)) {
    respond(predictive, "moments")
  } else {
    original_moments(predictive)
  }
  mean <- over_components(predictive, each[, 1])
  between <- 0
  if (length(predictive$shares) > 1) {
    between <- (each[, 1] - mean)^2
    between[is.infinite(each[, 1])] <- Inf
  }
  if (isTRUE(predictive$is_mode) && length(mean) > 0) {
    mean <- c(means_at_mode(predictive))
  }
  epistemic <- over_components(predictive, each[, 2] + between)
  aleatoric <- over_components(predictive, each[, 3])
  list(mean = mean, variance = epistemic + aleatoric, epistemic = epistemic, aleatoric = aleatoric)
}

predictive_mean <- function(predictive) {
  if (is.null(predictive$variance) && is.null(predictive$moments)) {
    return(over_components(predictive, predictive$mean))
  }
  predictive_moments(predictive)$mean
}

# `outcomes` are as from outcomes_of().
predictive_log_density <- function(predictive, outcomes) {
  if (has_class_functions(predictive)) {
    probabilities <- class_probabilities(predictive)
    return(log(probabilities[cbind(seq_len(nrow(probabilities)), outcomes$response)]))
  }
  each <- matrix(respond(predictive, "log_density", outcomes), ncol = component_count(predictive))
  top <- row_maxima(each)
  c(ifelse(is.finite(top), top + log(over_components(predictive, exp(each - c(top)))), top))
}

predictive_cumulative <- function(predictive, outcomes) {
  over_components(predictive, respond(predictive, "cumulative", outcomes))
}

# The response's mean where each row's function is `latent`.
mean_given <- function(predictive, latent) {
  if (!is.null(predictive$transform)) {
    noise <- over_components(predictive, predictive$noise + 0 * predictive$variance)
    at <- list(mean = latent, variance = 0 * latent, noise = noise)
    return(original_moments(c(at, predictive["transform"]))[, 1])
  }
  own <- predictive$likelihood
  own$values <- as.list(collapsed_parameters(predictive))
  families[[predictive$family]]$mean(latent, own)
}

# Columns `lwr` and `upr`: of a new response if `noisy`, and otherwise of its mean.
predictive_limits <- function(predictive, level, noisy) {
  family <- families[[predictive$family]]
  if (!noisy && !is.null(predictive$joint)) {
    return(do.call(cbind, lapply(spread_of_means(predictive, level)[c("lwr", "upr")], c)))
  }
  limit <- function(probability) {
    if (!is.null(predictive$sample)) {
      apply(predictive$sample(noisy), 1, stats::quantile, probability, names = FALSE)
    } else if (!is.null(predictive$transform)) {
      original_quantile(predictive, probability, noisy)
    } else if (noisy) {
      response_quantile(predictive, probability)
    } else {
      # An inverse link turns the order round.
      side <- if (family$link == "inverse") 1 - probability else probability
      mean_given(predictive, latent_quantile(predictive, side))
    }
  }
  cbind(lwr = limit((1 - level) / 2), upr = limit((1 + level) / 2))
}

# Joint draws, a column each: of new responses if `noisy`, and otherwise of their means.
predictive_draws <- function(predictive, noisy) {
  family <- families[[predictive$family]]
  if (gives_probabilities(predictive$family) && noisy) {
    return(draw_classes(predictive))
  }
  latent <- latent_draws(predictive)
  if (length(latent) == 0) {
    return(latent)
  }
  from <- attr(predictive$draws, "from")
  noise <- if (is.matrix(predictive$noise)) predictive$noise[, from] else predictive$noise
  transform <- predictive$transform
  if (!noisy && !is.null(transform)) {
    return(original_mean(transform, latent, noise))
  }
  if (gives_probabilities(predictive$family)) {
    return(latent)
  }
  own <- predictive$likelihood
  own$values <- drawn_parameters(predictive, nrow(latent))
  if (!noisy && !is.null(predictive$joint)) {
    predictive$joint <- list(means = vapply(predictive$joint$draws, c, c(latent)))
    dim(predictive$joint$means) <- c(length(latent), length(own$varying) + 1)
    predictive[c("mean", "largest")] <- list(c(latent) + 0, NULL)
    return(replace(latent, TRUE, respond(predictive, "moments")[, 1]))
  }
  mean <- family$mean(latent, own)
  if (noisy) undo(transform, replace(latent, TRUE, family$draw(mean, noise, own))) else mean
}

# For each of the likelihood's parameters, its value in each of `count` rows of each draw.
drawn_parameters <- function(predictive, count) {
  draws <- predictive$draws
  parameters <- parameters_from(predictive, attr(draws, "from"), attr(draws, "scores"))
  values <- lapply(seq_len(NROW(parameters)), function(k) rep(parameters[k, ], each = count))
  if (!is.null(predictive$joint)) {
    values[predictive$likelihood$varying] <- lapply(predictive$joint$draws[-1], function(own) {
      c(exp(own))
    })
  }
  values
}

latent_draws <- function(predictive) {
  predictive$mean + array(predictive$draws, dim(predictive$draws))
}

# Where a flat prior has let the function run away, as from a level with only zeros, the posterior
# lies wholly at the limit. A normal about its last step would spread far to the other side too.
has_run_away <- function(fit, mean, variance) {
  # The search stops with an SD of ten or more, and with outcomes that are as good as certain.
  at_mean <- respond(predictive_for(fit, list(mean = mean), 1), "moments")
  variance > 25 & (family_of(fit)$link == "log" | at_mean[, 3] < 0.01)
}

without_runaways <- function(fit, at) {
  if (isTRUE(fit$model$is_unbounded) && length(at$variance) > 0) {
    at$variance[which(has_run_away(fit, at$mean, at$variance))] <- 0
  }
  at
}
