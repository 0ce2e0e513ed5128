# The GP-LVM's search. A point holds the free log hyperparameters, the positions and then, if they
# are learnt, the inducing points.

gplvm_state <- function(problem, at, points) {
  count <- length(problem$start)
  values <- c(problem$covariance$values, problem$noise$start)
  values[problem$free] <- exp(at[seq_len(count)])
  problem$covariance$values <- values[-length(values)]
  after <- count + length(problem$positions)
  if (length(at) > after) points[] <- at[-seq_len(after)]
  list(
    covariance = problem$covariance, noise_variance = values[length(values)]^2, values = problem$values,
    positions = matrix(at[count + seq_along(problem$positions)], nrow(problem$positions)), points = points
  )
}

# Climbs from `at`, which has no inducing points yet. `upper` bounds the hyperparameters.
climb_gplvm <- function(problem, at, upper, most_steps) {
  state <- gplvm_state(problem, at, NULL)
  points <- if (problem$method$name == "inducing") spread_points(state, problem$method$points)
  learnt <- if (isTRUE(problem$method$learn)) points
  noise_is_free <- problem$free[length(problem$free)]
  objective <- function(at) {
    state <- gplvm_state(problem, at, points)
    score <- core(core_gplvm_score, state$covariance, state, FALSE)
    if (!is.finite(score$value)) {
      return(score)
    }
    pull <- problem$prior_precision * state$positions
    list(value = score$value - sum(pull * state$positions) / 2, gradient = c(
      score$gradient[seq_len(length(score$gradient) - !noise_is_free)], score$by_positions - pull, if (!is.null(learnt)) score$by_points
    ))
  }
  wall <- rep(Inf, length(problem$positions) + length(learnt))
  rows <- nrow(problem$positions)
  # A hyperparameter moves the likelihood of every row, and a position only its own.
  scale <- c(rep(1.5 / sqrt(rows), length(upper)), rep(1, length(wall)))
  # Small problems can afford to converge fully.
  tolerance <- problem$cells * if (rows > 300) 1e-3 else 1e-6
  found <- maximise_lbfgs(objective, c(pmin(at, c(upper, wall)[seq_along(at)]), learnt), c(pmin(problem$lower, upper), -wall), c(upper, wall), scale, tolerance, most_steps)
  if (!is.finite(found$value)) abort_unfactorised()
  found$state <- gplvm_state(problem, found$at, points)
  found$at <- found$at[seq_along(at)]
  found
}

# Greedy variance under a shorter kernel, so that the points cover the map even where the start is
# too smooth to need them.
spread_points <- function(state, count) {
  candidates <- state$positions[evenly_spaced(nrow(state$positions), max(5000, count)), , drop = FALSE]
  magnified <- candidates * max(1, sqrt(count) / 3)
  candidates[core(core_choose_points, state$covariance, magnified, count, 0)$rows, , drop = FALSE]
}

search_gplvm <- function(problem, held_noise = NULL) {
  at <- c(problem$start, problem$positions)
  if (!is.null(held_noise)) {
    at <- climb_gplvm(problem, at, replace(problem$upper, length(problem$upper), log(held_noise)), 100)$at
  }
  # Points that are not learnt are picked again once the map has unfolded.
  if (isFALSE(problem$method$learn)) at <- climb_gplvm(problem, at, problem$upper, 50)$at
  climb_gplvm(problem, at, problem$upper, if (nrow(problem$positions) > 300) 1000 else 3000)
}
