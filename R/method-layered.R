# The layered solvers: a state-space chain or blocks by group, with the other terms on top.

# Up to here a dense pass takes a few milliseconds, and nothing is gained.
least_rows_for_layers <- 500
# What the knots of the terms on top may leave, in twice the log likelihood.
exact_slack <- 1e-6

# The exact method that the kernel's structure allows for the solver's rows, or NULL.
structured_method <- function(covariance, inputs, pools, noise) {
  # A sparse factor weighs rows by their precision, so it needs some noise.
  if (is_sparse_kernel(covariance) && !is_held_at_zero(noise)) {
    return(new_method("sparse"))
  }
  if (!is.null(pools)) {
    inputs <- inputs[!duplicated(pools), , drop = FALSE]
  }
  found <- if (nrow(inputs) > least_rows_for_layers) core(core_structure, covariance, inputs)
  if (!is.null(found)) {
    found$cells <- found$cells / nrow(inputs)
    as_method_value(c(found, slack = exact_slack, knots = .Machine$integer.max))
  }
}

format_layered <- function(x, layer) {
  paste0(
    if (is_exact(x)) "exact, by " else "nearly exact, by ",
    layer,
    if (any(x$local == 0)) " with shared terms on top"
  )
}

#' @export
format.woodbury_series <- function(x, ...) format_layered(x, "a state-space model")

#' @export
format.woodbury_blocks <- function(x, ...) format_layered(x, "a block for each group")

#' @export
check_size.woodbury_layered <- function(method, count, columns) {
  check_memory(
    count * (method$cells + 4 * columns + 12),
    paste("An exact fit on", counted(count, "row")),
    "Use `method = vecchia()` or `inducing()`"
  )
}
