# The layered solvers: a state-space chain, blocks by group or a field, with the other terms on top.

# Up to here a dense pass takes a few milliseconds, and nothing is gained.
least_rows_for_layers <- 500
# What the knots of the terms on top may leave, in twice the log likelihood.
exact_slack <- 1e-6
# The doubles that each row takes for each knot, with room to spare.
cells_for_knot <- 6

# The exact method that the kernel's structure allows for the solver's rows, or NULL.
structured_method <- function(covariance, inputs, pools, noise) {
  # A sparse factor weighs rows by their precision, so it needs some noise.
  if (is_sum_of_effects(covariance) && !is_held_at_zero(noise)) {
    return(effects_method())
  }
  if (!is.null(pools)) {
    inputs <- inputs[!duplicated(pools), , drop = FALSE]
  }
  found <- if (nrow(inputs) > least_rows_for_layers) core(core_structure, covariance, inputs)
  if (!is.null(found)) {
    found$cells <- found$cells / nrow(inputs)
    room <- memory_limit() *
      1e9 /
      8 /
      (cells_for_knot * nrow(inputs) * max(sum(found$local == 0), 1))
    as_method_value(c(found, slack = exact_slack, knots = floor(min(room, nrow(inputs)))))
  }
}

format_layered <- function(x, layer) {
  paste0(layer, if (any(x$local == 0)) ", with shared terms on top")
}

# Knots that reached their limit have `left` something out.
format_exact_layer <- function(x, layer) {
  format_layered(x, paste0(if (!is_exact(x)) "nearly ", "exact, by ", layer))
}

#' @export
format.woodbury_series <- function(x, ...) format_exact_layer(x, "a state-space model")

#' @export
format.woodbury_blocks <- function(x, ...) format_exact_layer(x, "a block for each group")

#' @export
format.woodbury_nodes <- function(x, ...) {
  format_layered(x, paste("latent Vecchia on", counted(node_count(x), "node")))
}

#' @export
format.woodbury_nearby <- function(x, ...) format_layered(x, format(vecchia(x$neighbours)))

node_count <- function(method) sum(vapply(method$nodes, nrow, 0L))

#' @export
evidence_kind.woodbury_layered <- function(method) {
  if (is.null(method$left) && is.null(method$metric)) "exact" else "approximation"
}

#' @export
check_size.woodbury_layered <- function(method, count, columns) {
  check_memory(
    count * ((method$cells %||% (6 * method$neighbours * sum(method$local))) + 4 * columns + 12),
    paste("This fit to", counted(count, "row")),
    "Use `method = vecchia()` or `inducing()`"
  )
}

#' @export
method_for_more_rows.woodbury_layered <- function(method, fit, added) planned_again(fit)

#' @export
prediction_settings.woodbury_nearby <- function(method, fit, target) {
  method$nearest <- target$neighbours %||% method$nearest
  method
}

#' @export
cells_for_paths.woodbury_nearby <- function(method, fit, target) {
  cells_for_paths.woodbury_vecchia(method, fit, target)
}
