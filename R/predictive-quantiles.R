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

# The least count whose cumulative probability reaches `probability`.
count_quantile <- function(predictive, probability) {
  reached <- function(count) {
    predictive_cumulative(predictive, list(response = count)) >= probability
  }
  # By Markov's inequality, a count is at most its mean over the chance of exceeding it.
  upper <- ceiling(pmin(predictive_mean(predictive) / (1 - probability), 1e150))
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
    open <- which(abs(missed) > 1e-5 & trial != at)
    if (length(open) == 0) {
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
# `upper`.
bisect <- function(reached, lower, upper) {
  repeat {
    # A wide prior can put the upper end very far out.
    middle <- floor(ifelse(
      upper > 8 * (lower + 2),
      sqrt(lower + 2) * sqrt(upper),
      lower / 2 + upper / 2
    ))
    open <- which(middle > lower & middle < upper & upper - lower > 1e-7 * lower)
    if (length(open) == 0) {
      return(upper)
    }
    holds <- reached(replace(NA * middle, open, middle[open]))[open]
    upper[open[holds]] <- middle[open[holds]]
    lower[open[!holds]] <- middle[open[!holds]]
  }
}
