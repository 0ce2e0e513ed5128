# The spline basis, which only the automatic method chooses.

# A grid is chosen again once new rows have grown it to this size, or have doubled the rows that it
# was fine enough for.
most_grown_nodes <- 2000

#' @export
format.woodbury_spline <- function(x, ...) paste("splines on a grid of", counted(x$nodes, "node"))

#' @export
evidence_kind.woodbury_spline <- function(method) "approximation"

#' @export
check_size.woodbury_spline <- function(method, count, columns) {
  check_memory(
    16 * method$nodes^2 + count * (columns + 8),
    paste("A spline fit on", counted(count, "row")),
    "Use `data_chunks()`"
  )
}

#' @export
keeps_rows.woodbury_spline <- function(method) FALSE

#' @export
method_for_more_rows.woodbury_spline <- function(method, fit, added) {
  covariance <- fit$model$covariance
  grow <- function() core(core_grid, covariance, method$grid, kernel_inputs(covariance, added))
  method$count <- method$count %||% fit$model$count
  if (is.null(fit$rows)) {
    return(replace(method, c("grid", "nodes"), grow()))
  }
  grown <- tryCatch(grow(), woodbury_error = function(error) list(nodes = Inf))
  if (grown$nodes > most_grown_nodes || fit$model$count + added$count > 2 * method$count) {
    return(planned_again(fit))
  }
  replace(method, c("grid", "nodes"), grown)
}

# Sums that are not pooled serve for any level of noise.
#' @export
sums_of_rows.woodbury_spline <- function(method, fit, rows) {
  condition_in_core(fit, rows, "posterior", known = list())$posterior$sums
}

#' @export
add_sums.woodbury_spline <- function(method, fit, first, second) {
  core(core_spline_sums, fit$model$covariance, first, second)
}

#' @export
finish_from_sums.woodbury_spline <- function(method, fit, sums, learn) {
  learn(new_method(
    "spline",
    nodes = method$nodes,
    sums = sums,
    values = fit$model$covariance$values,
    noise_sd = as.double(fit$noise$sd)
  ))
}
