#' Add observations to a fit
#'
#' Gives the posterior \eqn{p(f \mid y, y_{new})}{p(f | y, y_new)} with the hyperparameters, bases
#' and scaling held. [blr()] updates its triangular factor in \eqn{O(p^2)} a row, an exact [gpr()]
#' extends its Cholesky factor in \eqn{O(n^2)} a row, and [inducing()] adds to its sums. A
#' [vecchia()] fit orders its rows again.
#'
#' @param fit A fit from [blr()] or [gpr()].
#' @param newdata A data frame with the inputs and the response. For a fit to a matrix, the
#'   response is the column `y`.
#' @param weights A numeric vector of precisions, or an expression of the columns.
#' @param na.action A function, as in [blr()].
#' @return A fit of the same class. `update()` on it refits the original data alone.
#' @inherit gpr references
#' @examples
#' fit <- gpr(dist ~ speed, cars[seq(1, 50, 2), ])
#' more <- add_observations(fit, cars[seq(2, 50, 2), ])
#' predict(fit, data.frame(speed = 20), type = "moments")
#' predict(more, data.frame(speed = 20), type = "moments")
#' @export
add_observations <- function(fit, newdata, weights = NULL, na.action = NULL) {
  fit <- open_regression(fit)
  newdata <- check_data(newdata, "newdata")
  check_rule(!is.null(newdata), newdata, "newdata", "a data frame or a list")
  design <- fit$design
  weights <- data_argument(
    deferred(substitute(weights), weights),
    newdata,
    list(parent.frame()),
    "weights"
  )
  if (is.null(weights) && !is.null(fit$rows$weights)) {
    weights <- weights_as_in_fit(fit, newdata)
  }
  added <- replay_design(design, newdata, names(design$variables))
  if (added$count == 0) {
    return(fit)
  }
  if (length(weights) == 1) {
    weights <- rep(weights, added$count)
  }
  added <- select_rows(added, list(weights = weights, na.action = na.action))
  if (!is.null(fit$rows)) {
    fit$rows <- append_rows(fit$rows, added)
  }
  # Groups that were new are known from now on.
  for (label in names(Filter(is.factor, added$values))) {
    fit$design$variables[[label]]$levels <- levels(added$values[[label]])
  }
  added <- active_rows(added)
  seal_fit(if (added$count > 0) extend_fit(fit, added) else fit)
}

# Weights that came from columns come from the same columns again. Others are 1.
weights_as_in_fit <- function(fit, newdata) {
  symbols <- symbols_in(fit$call$weights)
  if (length(symbols) > 0 && all(symbols %in% names(newdata))) {
    evaluate_call(fit$call$weights, newdata, fit$design$env, "weights")
  }
}
