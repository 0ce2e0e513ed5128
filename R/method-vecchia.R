# What vecchia() answers.

# A prediction pays for its neighbours once, where a fit pays at every pass, so it takes more. The
# first number averages the noise down to a tenth of its SD. The distance that neighbours reach
# grows only as the d-th root of their number, so beyond three inputs they are raised as far as
# their covariance, with a sum's anchors, stays in a processor's second cache.
nearest_in_few_inputs <- 100L
nearest_in_many_inputs <- 240L

usual_nearest <- function(covariance) {
  few <- length(unique(covariance$layout$name)) <= 3
  if (few) nearest_in_few_inputs else nearest_in_many_inputs
}

#' @export
format.woodbury_vecchia <- function(x, ...) paste0("Vecchia, ", counted(x$neighbours, "neighbour"))

#' @export
evidence_kind.woodbury_vecchia <- function(method) "approximation"

# Neighbours are `searched` by the terms whose columns the target has.
#' @export
prediction_settings.woodbury_vecchia <- function(method, fit, target) {
  covariance <- fit$model$covariance
  has_columns <- function(labels) all(labels %in% target$available)
  searched <- vapply(fit$model$term_variables, has_columns, NA)[covariance$product_term]
  method$searched <- pmax(searched | !any(searched), target$searched %||% 0) + 0
  method$nearest <- target$neighbours %||%
    max(method$neighbours, method$nearest, usual_nearest(covariance))
  method
}

# Each row has its neighbours' weights, and brings some of those rows into the paths.
#' @export
cells_for_paths.woodbury_vecchia <- function(method, fit, target) {
  nearest <- prediction_settings(method, fit, target)$nearest
  1.5 * nearest + (250 + 2 * target$draws) * min(nearest, 1 + fit$model$count / target$count)
}
