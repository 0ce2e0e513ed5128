#' Log densities
#'
#' For a regression, the log predictive density of each row's response: normal with the moments of
#' [predict()][predict.woodbury_gpr] under Gaussian noise, and the log probability of a count,
#' a class or a censored value. For
#' an [mvnormal()] with mean \eqn{m} and covariance \eqn{S}, it is
#' \eqn{-(k \log 2\pi + \log|S| + (x - m)^\top S^{-1} (x - m)) / 2}{-(k log(2 pi) + log|S| + (x -
#' m)' S^-1 (x - m)) / 2}.
#'
#' @param x A fit from [blr()] or [gpr()], or an [mvnormal()].
#' @param newdata A data frame or list with the inputs and the response, which for a fit to a matrix
#'   is the column `y`. `NULL` means the training rows, which the fit has seen; [cross_validate()]
#'   scores those fairly.
#' @param weights A numeric vector, or a one-sided formula: the new rows' precisions.
#' @param at A numeric vector, or a matrix with a point in each row.
#' @param ... Must be empty.
#' @return A numeric vector with a value for each row or point, `NA` for one that is incomplete.
#' @inherit cross_validate references
#' @examples
#' fit <- gpr(dist ~ speed, cars[seq(1, 50, 2), ])
#' mean(log_density(fit, cars[seq(2, 50, 2), ]))
#'
#' log_density(mvnormal(1:2, diag(2)), c(0, 0))
#' @export
log_density <- function(x, ...) UseMethod("log_density")

#' @export
log_density.default <- function(x, ...) {
  check_rule(FALSE, x, "x", "an mvnormal(), or a fit from blr() or gpr()")
}

#' @rdname log_density
#' @export
log_density.woodbury_fit <- function(x, newdata = NULL, weights = NULL, ...) {
  check_dots_empty("log_density", ...)
  x <- open_regression(x, "x")
  response <- x$design$response
  asked <- list(weights = weights, noisy = TRUE, also = response, in_time = TRUE)
  query <- new_query(x, newdata, asked)
  predictive <- if (has_hazard(x)) {
    predictive_at(x, query$rows)
  } else {
    answer_query(x, query, "variance")
  }
  outcomes <- scored_outcomes(x, query$rows)
  for_all_rows(predictive_log_density(predictive, outcomes) + (outcomes$stretch %||% 0), query)
}

#' @rdname log_density
#' @export
log_density.mvnormal <- function(x, at, ...) {
  check_dots_empty("log_density", ...)
  check_mvnormal(x)
  size <- length(x$mean)
  if (is.data.frame(at)) {
    at <- as.matrix(at)
  }
  if (is.numeric(at) && !is.matrix(at)) {
    at <- if (size == 1) cbind(unname(at)) else rbind(unname(at))
  }
  check_rule(
    is.numeric(at) && ncol(at) == size && !any(is.infinite(at)),
    at,
    "at",
    paste("finite points with", counted(size, "coordinate"))
  )
  found <- core(core_factorise, x$cov, at - rep(as.double(x$mean), each = nrow(at)))
  if (is.null(found)) {
    abort("`x` must have a density, but its covariance is singular or missing.")
  }
  -(size * log(2 * pi) + rowSums(found$solved^2) + found$log_determinant) / 2
}
