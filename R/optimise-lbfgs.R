# Limited-memory BFGS, for objectives with thousands of parameters. Unlike optim(), it steps back
# from a non-finite value, and judges convergence by gain in log likelihood, which has no units.

# The two-loop recursion (Nocedal 1980), from `precondition`, a first guess at the inverse
# curvature.
lbfgs_direction <- function(gradient, pairs, precondition) {
  if (length(pairs) == 0) {
    direction <- precondition(gradient)
    return(direction / max(sqrt(sum(direction * gradient)), 1e-300) * 0.5)
  }
  shares <- numeric(length(pairs))
  for (k in rev(seq_along(pairs))) {
    shares[k] <- sum(pairs[[k]]$step * gradient) / pairs[[k]]$product
    gradient <- gradient - shares[k] * pairs[[k]]$change
  }
  last <- pairs[[length(pairs)]]
  direction <- precondition(gradient) *
    (last$product / sum(precondition(last$change) * last$change))
  for (k in seq_along(pairs)) {
    back <- sum(pairs[[k]]$change * direction) / pairs[[k]]$product
    direction <- direction + (shares[k] - back) * pairs[[k]]$step
  }
  direction
}

# Backtracks until the gain is a fair share of that promised. NULL if none is.
line_search <- function(objective, at, score, direction, lower, upper) {
  length <- min(1, 3 / max(abs(direction)))
  for (attempt in 1:20) {
    trial_at <- pmin(pmax(at + length * direction, lower), upper)
    trial <- objective(trial_at)
    promised <- sum((trial_at - at) * score$gradient)
    gain <- if (is_usable(trial)) trial$value - score$value else -Inf
    if (gain > 0 && gain >= 1e-4 * promised) {
      return(c(trial, list(at = trial_at)))
    }
    length <- length * min(0.5, max(0.1, promised / (2 * (promised - gain)), na.rm = TRUE))
  }
  NULL
}

# Stops when ten steps together gain less than `tolerance`.
maximise_lbfgs <- function(objective, start, lower, upper, precondition, tolerance, most_steps) {
  score <- c(objective(start), list(at = start))
  pairs <- list()
  values <- score$value
  converged <- FALSE
  while (is_usable(score) && !converged && length(values) <= most_steps) {
    progress_step(0.01)
    at <- score$at
    free <- !(at <= lower & score$gradient < 0 | at >= upper & score$gradient > 0)
    direction <- free * lbfgs_direction(free * score$gradient, pairs, precondition)
    trial <- line_search(objective, at, score, direction, lower, upper)
    if (is.null(trial)) {
      converged <- length(pairs) == 0
      pairs <- list()
      next
    }
    pair <- list(step = trial$at - at, change = free * (score$gradient - trial$gradient))
    pair$product <- sum(pair$step * pair$change)
    if (pair$product > 0) {
      pairs <- c(utils::tail(pairs, 19), list(pair))
    }
    score <- trial
    values <- c(score$value, values)
    converged <- length(values) > 10 && values[1] - values[11] < tolerance
  }
  c(score, list(converged = converged, passes = length(values)))
}
