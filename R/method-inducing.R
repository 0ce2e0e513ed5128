# What inducing() answers.

# A few hyperparameters are known to about a percent from this many rows, so no more are searched
# on.
most_learning_rows <- 50000

has_given_points <- function(method) is.list(method$points) || !is.null(dim(method$points))

# As rows, with the variables that have those `labels`.
given_points <- function(method, design, labels) {
  given <- replay_design(design, method$points, labels, "points")
  if (given$count == 0 || !is.null(incomplete_rows(given$values[labels], given))) {
    abort("`points` must have at least one row, and no missing values.")
  }
  given
}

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
keeps_rows.woodbury_inducing <- function(method) FALSE

#' @export
method_for_chunks.woodbury_inducing <- function(method, needs_points) method

#' @export
sums_of_rows.woodbury_inducing <- function(method, fit, rows) {
  posterior <- condition_in_core(fit, rows)$posterior
  posterior$sums$penalty <- posterior$sums$penalty - 2 * (posterior$within %||% 0)
  c(posterior$sums, count = as.double(rows$count))
}

#' @export
add_sums.woodbury_inducing <- function(method, fit, first, second) Map(`+`, first, second)

#' @export
finish_from_sums.woodbury_inducing <- function(method, fit, sums, learn) {
  condition_on_sums(fit, sums)
}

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
    given <- given_points(method, design, covariance$layout$labels)
    method$locations <- kernel_inputs(covariance, given)
    method$points <- given$count
  }
  if (rows$count > most_learning_rows) {
    method$learning_rows <- sampled_places(rows, most_learning_rows)
  }
  method
}

# Beyond this many points, each added row costs milliseconds and the fit hundreds of megabytes.
most_added_points <- 2000

# New rows may keep as much unexplained variance as the automatic choice allows beside the noise, or
# twice that of the training rows. That level is found once, so that it does not drift. Points that
# the user gave stay, and a warning waits until they leave more than the noise.
#' @export
method_for_more_rows.woodbury_inducing <- function(method, fit, added) {
  covariance <- fit$model$covariance
  asked <- fit$model$settings$method
  can_grow <- !has_given_points(asked)
  noise <- stats::median(noise_variances(fit$noise, added))
  rows <- list(
    points = method$locations,
    inputs = kernel_inputs(covariance, added),
    enough = method$enough %||% if (can_grow) 3e-3 * noise else noise,
    most = can_grow * most_added_points
  )
  if (is.null(method$enough)) {
    earlier <- active_rows(fit$rows %||% fit$design$sample)
    count <- earlier$count - if (is.null(fit$rows)) 0 else added$count
    rows$reference <- kernel_inputs(covariance, subset_rows(earlier, evenly_spaced(count, 2000)))
  }
  cover <- core(core_cover, covariance, rows)
  if (!cover$complete) {
    if (inherits(asked, "woodbury_auto") && !is.null(fit$rows)) {
      return(vecchia())
    }
    warn(
      "Some new rows lie beyond the inducing points, so the fit learns little from them. Fit ",
      "again with points that reach them, or with `vecchia()`."
    )
  }
  method[c("locations", "points", "enough")] <- list(cover$points, nrow(cover$points), cover$enough)
  method
}
