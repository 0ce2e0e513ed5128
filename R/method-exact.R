# The exact methods: dense for a kernel, and the primal and dual forms of a linear model.

#' @export
check_size.woodbury_exact <- function(method, count, columns) {
  check_memory(
    2.2 * count^2,
    paste("An exact fit on", counted(count, "row")),
    "Use `method = vecchia()` or `inducing()`"
  )
}

#' @export
method_for_rows.woodbury_exact <- function(method, count, structured) structured %||% method

#' @export
method_for_latent.woodbury_exact <- function(method, count, ndim) {
  check_latent_size(count, 4 * count)
  method
}

#' @export
format.woodbury_primal <- function(x, ...) "primal form"

#' @export
check_size.woodbury_primal <- function(method, count, columns) {
  check_memory(
    8 * columns^2,
    paste("The primal form on", counted(columns, "column")),
    "Use `solver = \"dual\"`"
  )
}

#' @export
keeps_rows.woodbury_primal <- function(method) FALSE

#' @export
format.woodbury_dual <- function(x, ...) "dual form"

#' @export
check_size.woodbury_dual <- function(method, count, columns) {
  check_memory(
    4 * count^2,
    paste("The dual form on", counted(count, "row")),
    "Use `solver = \"primal\"`"
  )
}

# From twice as many rows as coordinates on, the primal form is the cheaper one to update.
#' @export
method_for_more_rows.woodbury_dual <- function(method, fit, added) {
  basis <- fit$model$basis
  size <- nrow(fit$model$posterior$coefficients) - basis$intercept
  if (active_rows(fit$rows)$count > 2 * size) new_method("primal") else method
}

#' @export
prediction_settings.woodbury_dual <- function(method, fit, target) {
  c(NextMethod(), list(training = linear_columns(fit$design, active_rows(fit$rows))))
}
