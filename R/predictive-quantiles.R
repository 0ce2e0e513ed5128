# Quantiles of a predictive distribution, for each kind of response.

# Of the latent function plus normal noise. In a mixture, Student's t has so many degrees of freedom
# that a normal with the same quantile stands in for it.
latent_quantile <- function(predictive, probability, noise = 0) {
  sds <- sqrt(predictive$variance + noise)
  score <- stats::qt(probability, predictive$freedom)
  if (length(predictive$shares) == 1 && is.null(predictive$largest)) {
    return(c(predictive$mean + score * sds))
  }
  as_columns <- function(values) matrix(values, ncol = component_count(predictive))
  widening <- if (probability == 0.5) 1 else score / stats::qnorm(probability)
  mixtures <- list(means = predictive$mean, sds = widening * sds, shares = predictive$shares)
  core(
    core_mixture_quantiles,
    c(lapply(mixtures, as_columns), list(largest = predictive$largest)),
    probability
  )
}

# Of a new response.
response_quantile <- function(predictive, probability) {
  family <- families[[predictive$family]]
  is_zero <- if (isTRUE(family$has_mass_at_zero)) {
    which(predictive_cumulative(predictive, list(response = 0)) >= probability)
  }
  if (length(is_zero) == 0) {
    return(family$quantile(predictive, probability))
  }
  predictive$mean[row(as.matrix(predictive$mean)) %in% is_zero] <- NA
  replace(family$quantile(predictive, probability), is_zero, 0)
}

# The least count whose cumulative probability reaches `probability`.
count_quantile <- function(predictive, probability) {
  reached <- function(count) {
    predictive_cumulative(predictive, list(response = count)) >= probability
  }
  # By Markov's inequality, a count is at most its mean over the probability of exceeding it.
  upper <- ceiling(pmin(predictive_mean(predictive) / (1 - probability), 1e150))
  start <- if (length(predictive$shares) > 1) count_quantile(collapsed(predictive), probability)
  bisect(reached, 0 * upper - 1, upper, start)
}

# One component with a mixture's moments on the link's scale. Its quantiles are a cheap start.
collapsed <- function(predictive) {
  mean <- over_components(predictive, predictive$mean)
  predictive$variance <- over_components(
    predictive,
    predictive$variance + (predictive$mean - mean)^2
  )
  if (is.matrix(predictive$noise)) {
    predictive$noise <- over_components(predictive, predictive$noise)
  }
  if (NCOL(predictive$likelihood$parameters) > 1) {
    predictive$likelihood$parameters <- collapsed_parameters(predictive)
  }
  replace(predictive, c("mean", "shares"), list(mean, 1))
}

collapsed_parameters <- function(predictive) {
  own <- predictive$likelihood$parameters
  if (NCOL(own) > 1) exp(log(own) %*% colMeans(rbind(predictive$shares))) else own
}

share_quantile <- function(predictive, probability) {
  trials <- rep_len(trials_of(predictive$noise), NROW(predictive$mean))
  predictive$noise <- 1 / trials
  reached <- function(count) {
    predictive_cumulative(predictive, list(response = count / trials)) >= probability
  }
  start <- if (length(predictive$shares) > 1) {
    round(trials * share_quantile(collapsed(predictive), probability))
  }
  bisect(reached, 0 * trials - 1, trials, start) / trials
}

# On the scale of the `link` that spans the response's range, the normal score of the cumulative
# probability is nearly a line, so the secant method takes a few steps. It bisects where it would
# leave its bracket.
smooth_quantile <- function(predictive, probability, link) {
  # Further out, the response would be rounded to an end of its range.
  reach <- list(identity = c(-Inf, Inf), log = c(-700, 700), logit = c(-700, 36))[[link]]
  miss <- function(at) {
    probabilities <- predictive_cumulative(predictive, list(response = inverse_links[[link]](at)))
    pmin(pmax(stats::qnorm(pmin(pmax(probabilities, 0), 1)), -9), 9) - stats::qnorm(probability)
  }
  at <- over_components(predictive, predictive$mean)
  scale <- exp(predictive$joint$means[, 2] %||% 0)
  noise <- if (link == "identity") predictive$noise * scale^2 else 0.1
  spread <- sqrt(over_components(predictive, predictive$variance + noise))
  if (link != families[[predictive$family]]$link) {
    moments <- predictive_moments(predictive)
    at <- stats::make.link(link)$linkfun(moments$mean)
    spread <- sqrt(moments$variance) / stats::make.link(link)$mu.eta(at)
  }
  if (length(predictive$shares) > 1) {
    # Where the response's range ends, the start is the function's mean.
    near <- function(shift) {
      shifted <- stats::pnorm(stats::qnorm(probability) + shift)
      own <- smooth_quantile(collapsed(predictive), shifted, link)
      stats::make.link(link)$linkfun(own)
    }
    first <- near(0)
    slope <- (near(0.1) - first) / 0.1
    is_sound <- is.finite(slope) & slope > 0
    at[is_sound] <- first[is_sound]
    spread[is_sound] <- slope[is_sound]
  }
  at <- last <- pmin(pmax(at, reach[1]), reach[2])
  missed <- miss(at)
  step <- -missed * spread
  lower <- ifelse(missed < 0, at, -Inf)
  upper <- ifelse(missed < 0, Inf, at)
  for (round in 1:100) {
    trial <- pmin(pmax(at + step, reach[1]), reach[2])
    # A secant from this close leaves under 1e-5, and so needs no check.
    open <- which(abs(missed) > (if (round == 1) 1e-5 else 1e-3) & trial != at)
    if (length(open) == 0) {
      at <- ifelse(abs(step) < abs(last) & round > 1, trial, at)
      break
    }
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

# For each row, the least whole number above `lower` at which `reached` holds, as it does at
# `upper`. It goes out from a `start`, if there is one, in steps that grow until they pass it.
bisect <- function(reached, lower, upper, start = NULL) {
  step <- ceiling(0.02 * start + 0.5)
  repeat {
    # A wide prior can put the upper end very far out.
    middle <- floor(ifelse(
      upper > 8 * (lower + 2),
      sqrt(lower + 2) * sqrt(upper),
      lower / 2 + upper / 2
    ))
    is_near <- which(start > lower & start < upper)
    middle[is_near] <- start[is_near]
    open <- which(middle > lower & middle < upper & upper - lower > 1e-7 * lower)
    if (length(open) == 0) {
      return(upper)
    }
    holds <- reached(replace(NA * middle, open, middle[open]))[open]
    upper[open[holds]] <- middle[open[holds]]
    lower[open[!holds]] <- middle[open[!holds]]
    if (!is.null(start)) {
      start <- ifelse(start >= upper, upper - step, lower + step)
      step <- 3 * step
    }
  }
}
