# The exact method for several responses at each row, by a Kronecker product.

#' @export
format.woodbury_kronecker <- function(x, ...) "exact, by a Kronecker product"

#' @export
check_size.woodbury_kronecker <- function(method, count, columns) {
  rows <- count / method$responses
  check_memory(
    (method$responses + 3.2) * rows^2,
    paste("An exact fit to", counted(method$responses, "response"), "on", counted(rows, "row")),
    "Use `method = vecchia()` or `inducing()`"
  )
}

# A structure's cost grows only in step with the rows, so it wins once they are many.
#' @export
method_for_rows.woodbury_kronecker <- function(method, count, structured) {
  if (count > least_rows_for_layers * method$responses) structured %||% method else method
}

#' @export
cells_for_paths.woodbury_kronecker <- function(method, fit, target) fit$model$count + 100
