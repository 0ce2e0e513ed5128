# A trust-region maximiser for a few parameters whose objective is costly. The objective returns
# `value`, `gradient` and `information`, a positive semidefinite stand-in for minus the Hessian.

is_usable <- function(score) all(is.finite(c(score$value, score$gradient, score$information)))

# Returns the last score, with `at`, `converged` and `passes`. It stops when the model promises
# less than `tolerance` within a unit step, or when `give_up(at, score)` says so.
maximise_newton <- function(
  objective,
  start,
  lower,
  upper,
  tolerance,
  most_passes = 100,
  give_up = NULL
) {
  at <- pmin.int(pmax.int(start, lower), upper)
  score <- objective(at)
  passes <- 1
  radius <- 2
  secants <- NULL
  promised <- Inf
  while (is_usable(score)) {
    progress_step()
    step_within <- function(radius) {
      core(core_trust_step, score, secants, radius, lower - at, upper - at)
    }
    planned <- step_within(radius)
    step <- planned$step
    gain <- planned$gain
    promised <- if (radius >= 1 || gain > tolerance) gain else step_within(1)$gain
    # A radius this small means that rounding in the objective has taken over.
    if (promised < tolerance || radius < 1e-7 || gain < tolerance / 100 || passes >= most_passes) {
      break
    }
    if (!is.null(give_up) && give_up(at, score)) {
      break
    }
    trial <- objective(at + step)
    passes <- passes + 1
    ratio <- if (is_usable(trial)) (trial$value - score$value) / gain else -Inf
    size <- sqrt(sum(step^2))
    radius <- if (ratio < 0.25) {
      size / 3
    } else if (ratio > 0.7) {
      min(max(radius, 2 * size), 6)
    } else {
      radius
    }
    # Over a long step the curvature changes too much for a secant to help.
    if (size > 0.7) {
      secants <- NULL
    } else if (ratio > -2) {
      secants <- cbind(secants[, ncol(secants)], c(step, score$gradient - trial$gradient))
    }
    if (ratio > 0) {
      at <- at + step
      score <- trial
    }
  }
  if (!is_usable(score)) {
    score$value <- -Inf
  }
  c(score, list(at = at, converged = promised < max(0.1, tolerance), passes = passes))
}

# Approximate standard errors. A direction with no information gets a huge one.
standard_errors <- function(information) {
  if (length(information) == 0) {
    return(numeric())
  }
  scale <- 1 / sqrt(pmax(diag(information), 1e-12))
  # eigen() would wake OpenBLAS's threads, which then spin through the next fit.
  spectrum <- core(core_spectrum, information * tcrossprod(scale))
  scale * sqrt(c(spectrum$vectors^2 %*% (1 / pmax(spectrum$values, 1e-12))))
}
