# The layered solvers: a state-space chain, blocks by group or neighbours, with other terms on top.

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
format.woodbury_panel <- function(x, ...) format_exact_layer(x, "a Kalman filter over the sites")

#' @export
format.woodbury_nearby <- function(x, ...) format_layered(x, format(vecchia(x$neighbours)))

#' @export
evidence_kind.woodbury_layered <- function(method) {
  if (is.null(method$left) && is.null(method$metric)) "exact" else "approximation"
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
