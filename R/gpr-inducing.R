# Choosing and learning inducing points.

# Rows on which an inducing-point fit learns its hyperparameters.
learning_rows <- 50000

# The `size` rows with the smallest keys. Keys come from the rows' values, so the sample is the
# same however the rows are ordered or cut into pieces.
sample_rows <- function(rows, size) {
  if (rows$count <= size) {
    return(rows)
  }
  numbers <- do.call(cbind, unname(lapply(rows$values, unclass)))
  subset_rows(rows, order(scrambled(numbers))[seq_len(size)])
}

greedy_points <- function(covariance, data, most, enough = 0) {
  inputs <- data$inputs[spread_rows(data, max(5000, 4 * most)), , drop = FALSE]
  choice <- core(core_choose_points, covariance, inputs, most, enough)
  list(points = inputs[choice$rows, , drop = FALSE], left = choice$left[length(choice$left)])
}

# A Vecchia prediction averages about 100 rows, so it cannot know the function better than to a
# hundredth of the noise variance. Inducing points are better if 500 leave well under that.
choose_approximation <- function(space, data, start) {
  state <- decode(space, start)
  noise <- state$own / space$weight
  choice <- greedy_points(state$covariance, data, 500, 1e-4 * noise)
  if (choice$left < 3e-3 * noise && nrow(choice$points) >= group_count(space$covariance, data)) {
    inducing(min(500, 2 * nrow(choice$points)))
  } else {
    vecchia()
  }
}

# The most levels that any term tells apart, each of which needs points of its own.
group_count <- function(covariance, data) {
  groups <- Filter(function(leaf) leaf$type == "group", covariance$leaves)
  max(0, vapply(groups, function(leaf) length(unique(scrambled(data$inputs[, leaf$columns]))), 0))
}

given_points <- function(method, design, covariance) {
  if (is.integer(method$points) && is.null(dim(method$points))) {
    return(NULL)
  }
  labels <- covariance$layout$labels
  rows <- replay_design(design, method$points, labels, "points")
  if (rows$count == 0 || !is.null(incomplete_rows(rows$values[labels], rows))) {
    abort("`points` must have at least one row, and no missing values.")
  }
  kernel_inputs(covariance, rows)
}

check_points_cover_groups <- function(method, covariance, data) {
  groups <- group_count(covariance, data)
  if (groups > point_count(method$points)) {
    abort(
      "Each of the kernel's ",
      groups,
      " groups needs inducing points of its own, but there are only ",
      point_count(method$points),
      ". Use `method = vecchia()`."
    )
  }
}

search_inducing <- function(space, data, shape, start, method, given) {
  points_at <- function(at) {
    given %||% greedy_points(decode(space, at)$covariance, data, method$points)$points
  }
  points <- points_at(start)
  early <- spread_subset(data, max(4000, 4 * nrow(points)))
  settled <- maximise_newton(
    inducing_objective(space, early, points),
    start,
    space$lower,
    space$upper,
    0.5,
    30
  )
  if (is.null(given)) {
    # Points for the settled length scales are usually better, but a greedy choice need not be.
    again <- points_at(settled$at)
    if (isTRUE(inducing_objective(space, early, again)(settled$at)$value > settled$value)) {
      points <- again
    }
  }
  at <- settled$at
  if (method$learn) {
    learnt <- learn_points(space, data, at, points)
    at <- learnt$at
    points <- learnt$points
  }
  found <- final_search(space, data, shape, at, function(data) {
    inducing_objective(space, data, points)
  })
  c(found, list(points = points))
}

# Moves the points, in units of their columns' spreads, together with the hyperparameters.
learn_points <- function(space, data, start, points) {
  own <- seq_along(start)
  rest <- length(start) + seq_along(points)
  spreads <- rep(space$scales$columns$spread, each = nrow(points))
  moved <- function(at) points + at[rest] * spreads
  objective <- function(at) {
    score <- inducing_objective(space, data, moved(at), by_points = TRUE)(at[own])
    list(
      value = score$value,
      gradient = if (is.finite(score$value)) c(score$gradient, score$by_points * spreads)
    )
  }
  wall <- rep(Inf, length(points))
  found <- maximise_lbfgs(
    objective,
    c(start, numeric(length(points))),
    c(space$lower, -wall),
    c(space$upper, wall),
    precondition = function(gradient) replace(gradient, own, gradient[own] / 10),
    tolerance = 1e-6 * length(data$response),
    most_steps = if (length(data$response) * nrow(points)^2 < 1e8) 1000 else 200
  )
  list(at = found$at[own], points = moved(found$at))
}
