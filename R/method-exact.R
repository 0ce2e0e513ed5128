# The exact methods: dense or Kronecker for a kernel, and a linear model's primal and dual forms.

#' @export
method_for_latent.woodbury_exact <- function(method, count, ndim) {
  check_latent_size(count, 4 * count)
  method
}

#' @export
format.woodbury_kronecker <- function(x, ...) "exact, by a Kronecker product"

#' @export
cells_for_paths.woodbury_kronecker <- function(method, fit, target) fit$model$count + 100

check_linear_size <- function(name, count, columns, advice = "Use `solver = \"dual\"`") {
  if (name == "primal") {
    check_memory(8 * columns^2, paste("The primal form on", counted(columns, "column")), advice)
  } else {
    check_memory(
      4 * count^2,
      paste("The dual form on", counted(count, "row")),
      "Use `solver = \"primal\"`"
    )
  }
}

#' @export
format.woodbury_primal <- function(x, ...) "primal form"

#' @export
keeps_rows.woodbury_primal <- function(method) FALSE

#' @export
format.woodbury_dual <- function(x, ...) "dual form"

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
