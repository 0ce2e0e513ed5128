# What inducing() answers.

# A few hyperparameters are known to about a percent from this many rows, so no more are searched on.
most_learning_rows <- 50000

has_given_points <- function(method) is.list(method$points) || !is.null(dim(method$points))

point_count <- function(method) {
  points <- method$points
  if (has_given_points(method)) NROW(if (is.list(points)) points[[1]] else points) else points
}

#' @export
format.woodbury_inducing <- function(x, ...) {
  paste0(counted(point_count(x), "inducing point"), if (x$learn) ", learnt")
}

#' @export
evidence_kind.woodbury_inducing <- function(method) "lower bound"

#' @export
check_size.woodbury_inducing <- function(method, count, columns) {
  size <- min(
    point_count(method),
    if (is.null(method$locations) && !has_given_points(method)) count
  )
  check_memory(
    size * (20 * size + 6000),
    paste("A fit with", counted(size, "inducing point")),
    "Use fewer `points`, or `vecchia()`"
  )
}

#' @export
keeps_rows.woodbury_inducing <- function(method) FALSE

#' @export
method_for_chunks.woodbury_inducing <- function(method) method

#' @export
method_for_latent.woodbury_inducing <- function(method, count, ndim) {
  if (has_given_points(method)) {
    NextMethod()
  }
  check_latent_size(count, 4 * min(method$points, count) + 100 * ndim)
  method
}

#' @export
search_settings.woodbury_inducing <- function(method, design, covariance, rows) {
  if (has_given_points(method)) {
    labels <- covariance$layout$labels
    given <- replay_design(design, method$points, labels, "points")
    if (given$count == 0 || !is.null(incomplete_rows(given$values[labels], given))) {
      abort("`points` must have at least one row, and no missing values.")
    }
    method$locations <- kernel_inputs(covariance, given)
    method$points <- given$count
  }
  if (rows$count > most_learning_rows) {
    method$learning_rows <- sampled_places(rows, most_learning_rows)
  }
  method
}
