# The GP-LVM's search. Its state has the `covariance`, `noise_variance`, `values`, `positions` and
# any inducing `points`.

hyperparameters_of <- function(problem, state) {
  log(c(state$covariance$values, sqrt(state$noise_variance)))[problem$free]
}

# The state at a point that holds the free log hyperparameters, the positions and any learnt points.
gplvm_state <- function(problem, state, at) {
  count <- length(problem$start)
  values <- c(state$covariance$values, sqrt(state$noise_variance))
  values[problem$free] <- exp(at[seq_len(count)])
  state$covariance$values <- values[-length(values)]
  state$noise_variance <- values[length(values)]^2
  places <- matrix(at[seq_along(at) > count], ncol = ncol(state$positions))
  own <- seq_len(nrow(state$positions))
  state$positions <- places[own, , drop = FALSE]
  if (nrow(places) > length(own)) {
    state$points <- places[-own, , drop = FALSE]
  }
  state
}

# Moving one position is stiff, while warping a whole region costs little, as the mapping follows.
# Adding a smoothed gradient to the step lets both go at their own pace, and halves the passes.
smoothing_preconditioner <- function(problem, places) {
  count <- length(problem$start)
  centres <- places[evenly_spaced(nrow(places), 100), , drop = FALSE]
  basis <- core(core_kernel_matrix, problem$smoother, places, centres)
  basis <- basis * sqrt(0.5 * sqrt(1000 / nrow(places)) / (rowSums(basis^2) + 1e-3))
  function(gradient) {
    by_places <- matrix(gradient[seq_along(gradient) > count], nrow(places))
    smoothed <- multiply(basis, multiply(basis, by_places, transpose_left = TRUE))
    # A hyperparameter moves the likelihood of every row, and a position only its own.
    c(gradient[seq_len(count)] * 5 / nrow(places), problem$unit^2 * (by_places + smoothed))
  }
}

climb_gplvm <- function(problem, state, upper, most_steps) {
  learns_points <- isTRUE(problem$method$learn)
  places <- rbind(state$positions, if (learns_points) state$points)
  held_noise <- !problem$free[length(problem$free)]
  objective <- function(at) {
    trial <- gplvm_state(problem, state, at)
    score <- core(core_gplvm_score, trial$covariance, trial, FALSE)
    if (!is.finite(score$value)) {
      return(score)
    }
    pull <- problem$prior_precision * trial$positions
    by_places <- rbind(score$by_positions - pull, if (learns_points) score$by_points)
    list(
      value = score$value - sum(pull * trial$positions) / 2,
      gradient = c(score$gradient[seq_len(length(score$gradient) - held_noise)], by_places)
    )
  }
  wall <- rep(Inf, length(places))
  # Small problems can afford to converge fully.
  tolerance <- problem$cells * if (nrow(state$positions) > 300) 2e-3 else 1e-6
  found <- maximise_lbfgs(
    objective,
    c(pmin(hyperparameters_of(problem, state), upper), places),
    c(pmin(problem$lower, upper), -wall),
    c(upper, wall),
    smoothing_preconditioner(problem, places),
    tolerance,
    most_steps
  )
  if (!is.finite(found$value)) {
    abort_unfactorised()
  }
  c(found[c("value", "converged", "passes")], list(state = gplvm_state(problem, state, found$at)))
}

# Greedy variance at a scale that suits the count, so that the points cover the whole map.
spread_points <- function(problem, positions) {
  count <- problem$method$points
  candidates <- positions[evenly_spaced(nrow(positions), max(5000, count)), , drop = FALSE]
  magnified <- candidates *
    (problem$unit * count^(1 / ncol(positions)) / (8 * stats::sd(candidates[, 1])))
  candidates[core(core_choose_points, problem$smoother, magnified, count, 0)$rows, , drop = FALSE]
}

# The mapping that a state implies, as the core reads it.
map_of <- function(problem, state) {
  score <- core(core_gplvm_score, state$covariance, state, TRUE)
  c(
    state[c("covariance", "positions", "noise_variance")],
    score[c("weights", "reduction")],
    list(
      points = state$points %||% state$positions,
      prior_precision = problem$prior_precision,
      log_evidence = score$value
    )
  )
}

# A row that starts in the wrong cluster cannot slide across the others to its own. So the rows that
# fit worst are taken out and placed afresh, and move if they fit better there.
relocate_misfits <- function(problem, state) {
  moments_at <- function(map, positions) {
    core(core_gplvm_moments, map$covariance, map, positions, NULL)
  }
  at <- moments_at(map_of(problem, state), state$positions)
  # Minus twice the leave-one-out log density.
  left <- pmax(1 - at$variance / state$noise_variance, 1e-3)
  misfit <- rowSums(
    (state$values - at$mean)^2 / (left * state$noise_variance) - log(left),
    na.rm = TRUE
  )
  worst <- order(-misfit)[seq_len(min(ceiling(length(misfit) / 8), 1000))]
  rest <- state
  rest[c("positions", "values")] <- lapply(state[c("positions", "values")], take_rows, -worst)
  map <- map_of(problem, rest)
  if (!is.finite(map$log_evidence)) {
    return(state)
  }
  values <- state$values[worst, , drop = FALSE]
  density_at <- function(positions) {
    at <- moments_at(map, positions)
    rowSums(
      stats::dnorm(values, at$mean, sqrt(at$variance + map$noise_variance), log = TRUE),
      na.rm = TRUE
    ) -
      map$prior_precision * rowSums(positions^2) / 2
  }
  old <- state$positions[worst, , drop = FALSE]
  new <- highest_modes(core(
    core_gplvm_place,
    map$covariance,
    map,
    values,
    at$mean[-worst, , drop = FALSE]
  ))$positions
  better <- which(
    density_at(new) > density_at(old) + 1 & rowSums((new - old)^2) > (0.1 * problem$unit)^2
  )
  state$positions[worst[better], ] <- new[better, ]
  state
}

# The map starts small, where the kernel is nearly linear, and unfolds from there with fewer
# tangles. With `held_noise`, the noise stays below that while the map unfolds.
search_gplvm <- function(problem, spread = 0.3, held_noise = NULL) {
  state <- list(
    covariance = problem$covariance,
    noise_variance = problem$noise$start^2,
    values = problem$values,
    positions = spread * problem$positions
  )
  early <- if (is.null(held_noise)) {
    problem$upper
  } else {
    replace(problem$upper, length(problem$upper), log(held_noise))
  }
  passes <- 0
  for (round in 1:30) {
    unfolding <- round <= 3
    if (problem$method$name == "inducing" && (round == 1 || round <= 4 && !problem$method$learn)) {
      state$points <- spread_points(problem, state$positions)
    }
    found <- climb_gplvm(
      problem,
      state,
      if (unfolding) early else problem$upper,
      if (unfolding) 25 else 100
    )
    passes <- passes + found$passes
    if (!unfolding && found$converged) {
      break
    }
    state <- if (unfolding) relocate_misfits(problem, found$state) else found$state
  }
  found$passes <- passes
  found
}
