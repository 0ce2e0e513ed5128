# A trust-region maximiser for a few parameters whose objective is costly. The objective returns
# `value`, `gradient` and `information`, a positive semidefinite stand-in for minus the Hessian.

is_usable <- function(score) is.finite(score$value) && all(is.finite(score$gradient))

# The step of length at most `radius` that maximises the quadratic model.
trust_step <- function(gradient, curvature, radius) {
  spectrum <- eigen(curvature, symmetric = TRUE)
  values <- abs(spectrum$values) + 1e-10
  rotated <- c(crossprod(spectrum$vectors, gradient))
  damping <- 0
  for (iteration in 1:20) {
    step <- rotated / (values + damping)
    size <- sqrt(sum(step^2))
    if (size <= 1.05 * radius) {
      break
    }
    damping <- damping + (size / radius - 1) * size^2 / sum(step^2 / (values + damping))
  }
  c(spectrum$vectors %*% step)
}

# As trust_step(), within a box: a coordinate that would leave it stops at the wall.
bounded_step <- function(gradient, curvature, radius, low, high) {
  step <- numeric(length(gradient))
  free <- !(low >= 0 & gradient <= 0 | high <= 0 & gradient >= 0)
  while (any(free)) {
    pull <- gradient[free] - c(curvature[free, !free, drop = FALSE] %*% step[!free])
    step[free] <- trust_step(pull, curvature[free, free, drop = FALSE], radius)
    # Only the first wall on the way is certain to be met.
    share <- ifelse(step < low, low / step, ifelse(step > high, high / step, 1))
    if (all(share >= 1)) {
      break
    }
    first <- which.min(share)
    step[first] <- if (step[first] < low[first]) low[first] else high[first]
    free[first] <- FALSE
  }
  step
}

model_gain <- function(step, gradient, curvature) {
  sum(step * gradient) - sum(step * (curvature %*% step)) / 2
}

# Corrects the information along recent steps by how the gradient really changed (BFGS updates).
secant_curvature <- function(information, pairs) {
  for (pair in pairs) {
    image <- c(information %*% pair$step)
    modelled <- sum(pair$step * image)
    observed <- sum(pair$step * pair$change)
    change <- pair$change
    if (observed < 0.2 * modelled) {
      # Powell's damping keeps the matrix positive definite.
      share <- 0.8 * modelled / (modelled - observed)
      change <- share * change + (1 - share) * image
      observed <- 0.2 * modelled
    }
    if (modelled > 0 && observed > 0) {
      information <- information - tcrossprod(image) / modelled + tcrossprod(change) / observed
    }
  }
  information
}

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
  at <- pmin(pmax(start, lower), upper)
  score <- objective(at)
  passes <- 1
  radius <- 2
  pairs <- list()
  promised <- Inf
  while (is_usable(score)) {
    progress_step()
    # Where a parameter barely matters its information vanishes faster than its gradient, and a bare
    # Newton step would be spent on that parameter alone.
    curvature <- secant_curvature(
      score$information + diag(0.2 * abs(score$gradient), length(at)),
      pairs
    )
    step_within <- function(radius) {
      bounded_step(score$gradient, curvature, radius, lower - at, upper - at)
    }
    step <- step_within(radius)
    gain <- model_gain(step, score$gradient, curvature)
    promised <- if (radius >= 1 || gain > tolerance) {
      gain
    } else {
      model_gain(step_within(1), score$gradient, curvature)
    }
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
      pairs <- list()
    } else if (ratio > -2) {
      pairs <- c(
        pairs[length(pairs)],
        list(list(step = step, change = score$gradient - trial$gradient))
      )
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
  spectrum <- eigen(information * tcrossprod(scale), symmetric = TRUE)
  scale * sqrt(c(spectrum$vectors^2 %*% (1 / pmax(spectrum$values, 1e-12))))
}
