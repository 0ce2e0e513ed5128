#' Residual diagnostics and analysis of variance
#'
#' Under [prior_flat()] these give what they do for [lm()] or [glm()]. Otherwise a row's hat value
#' is \eqn{h_i = \partial \hat y_i / \partial y_i}{h[i] = d fitted[i] / d y[i]}, the residual
#' degrees of freedom are \eqn{n - \sum h_i}{n - sum(h)}, and a standardised residual is the
#' deviance residual over \eqn{s \sqrt{1 - h_i}}{s sqrt(1 - h[i])}, where \eqn{s} is the noise SD,
#' or the root of a gamma model's dispersion. Under Gaussian noise and an exact method that is the
#' row's leave-one-out z-score.
#'
#' Unless the fits are from [blr()] with a flat prior, `anova()` of several compares their evidence,
#' and of one it tests each linear term, given all the others, by how far its posterior lies from
#' zero.
#'
#' @param object,model A fit from [blr()] or [gpr()].
#' @param type A string: `"sd.1"` or `"deviance"`, `"pearson"`, or `"predictive"` for leave-one-out
#'   residuals.
#' @param ... More fits for `anova()` and, under a flat prior, the arguments of [anova.lm()].
#' @return As for the methods of [lm()].
#' @references Hastie, T. and Tibshirani, R. (1990). *Generalized Additive Models*, chapter 3.
#'   Chapman and Hall.
#' @examples
#' fit <- gpr(dist ~ speed, cars)
#' df.residual(fit)
#' plot(hatvalues(fit), rstandard(fit))
#' anova(blr(breaks ~ wool * tension, warpbreaks, prior_flat()))
#' @name woodbury-diagnostics
NULL

is_classical <- function(fit) {
  identical(fit$model$settings$prior$type, "flat") && is.null(fit$model$covariance)
}

# A row that alone determines a coefficient has no prediction when left out.
leverages <- function(left_out) {
  each <- lapply(functions_of(left_out), function(own) {
    replace(1 - own$noise_share, is.na(own$noise_share), 1)
  })
  Reduce(`+`, each)
}

# Names values for the active rows, and puts back the rows that na.exclude() left out.
for_active_rows <- function(fit, values) {
  is_active <- row_weights(fit$rows) > 0
  places <- stats::setNames(cumsum(is_active) * is_active, row_names(fit$rows))
  places <- stats::naresid(fit$rows$omitted, places)
  places <- places[!places %in% 0]
  stats::setNames(values[places], names(places))
}

#' @rdname woodbury-diagnostics
#' @export
hatvalues.woodbury_fit <- function(model, ...) {
  check_dots_empty("hatvalues", ...)
  model <- open_regression(model, "model")
  rows <- active_rows(training_rows(model, "`hatvalues()`"))
  values <- for_active_rows(model, leverages(leave_one_out(model, rows)))
  replace(values, is.na(values), 0)
}

#' @rdname woodbury-diagnostics
#' @export
rstandard.woodbury_fit <- function(
  model,
  type = c("sd.1", "predictive", "deviance", "pearson"),
  ...
) {
  check_dots_empty("rstandard", ...)
  model <- open_regression(model, "model")
  type <- check_choice(type, c("sd.1", "predictive", "deviance", "pearson"), "type")
  rows <- active_rows(training_rows(model, "`rstandard()`"))
  left <- 1 - leverages(leave_one_out(model, rows))
  values <- (if (type == "pearson") pearson_residuals else deviance_residuals)(model, rows) /
    if (type == "predictive") left else residual_scale(model, rows, sum(left)) * sqrt(left)
  for_active_rows(model, replace(values, !is.finite(values), NaN))
}

# The root of the dispersion that residuals keep. glm() takes a gamma's from Pearson's statistic.
residual_scale <- function(fit, rows, freedom) {
  has_dispersion <- has_classical_twin(fit) && !is.null(family_of(fit)$parameter)
  if (has_dispersion) sqrt(sum(pearson_residuals(fit, rows)^2) / freedom) else noise_level(fit)
}

#' @rdname woodbury-diagnostics
#' @export
deviance.woodbury_fit <- function(object, ...) {
  object <- open_regression(object, "object")
  sum(deviance_residuals(object, active_rows(training_rows(object, "`deviance()`")))^2)
}

#' @rdname woodbury-diagnostics
#' @export
df.residual.woodbury_fit <- function(object, ...) {
  object <- open_regression(object, "object")
  if (is_classical(object)) {
    return(object$model$count - sum(!is.na(stats::coef(object))))
  }
  rows <- active_rows(training_rows(object, "`df.residual()`"))
  rows$count - sum(leverages(leave_one_out(object, rows)))
}

has_classical_twin <- function(fit) {
  !is.null(stats::family(fit)$variance) && !takes(fit$design, "censored")
}

# The lm() or glm() that a fit with a flat prior equals, from the rows that it keeps.
as_classical <- function(fit) {
  frame <- stats::model.frame(fit)
  contrasts <- if (length(fit$design$linear$contrasts) > 0) fit$design$linear$contrasts
  if (!has_classical_twin(fit)) {
    abort(under_family(fit$design), "a fit has no twin from `lm()` or `glm()`. Use `anova()`.")
  }
  if (has_noise(fit)) {
    stats::lm(frame, contrasts = contrasts)
  } else {
    stats::glm(frame, stats::family(fit), contrasts = contrasts)
  }
}

#' @rdname woodbury-diagnostics
#' @export
anova.woodbury_fit <- function(object, ...) {
  given <- list(object, ...)
  is_fit <- !nzchar(names(given) %||% character(length(given))) | vapply(given, is_regression, NA)
  fits <- lapply(unname(given[is_fit]), open_regression, "...")
  is_estimate <- function(fit) {
    is_classical(fit) &&
      has_classical_twin(fit) &&
      (noise_is_estimated(fit$noise) || !has_noise(fit))
  }
  if (all(vapply(fits, function(fit) is_estimate(fit) && is.null(noise_labels(fit$noise)), NA))) {
    return(do.call(stats::anova, c(lapply(fits, as_classical), given[!is_fit])))
  }
  if (!all(is_fit)) {
    abort("`anova()` has no argument ", ticked(names(given)[!is_fit]), " for these fits.")
  }
  if (length(fits) > 1) compare_evidence(fits) else test_terms(fits[[1]])
}

new_anova <- function(table, ...) {
  structure(table, heading = c(...), class = c("anova", "data.frame"))
}

compare_evidence <- function(fits) {
  warn_if_unlike(fits)
  evidence <- lapply(fits, stats::logLik)
  logs <- vapply(evidence, c, 0)
  formulas <- vapply(fits, function(fit) deparse1(stats::formula(fit)), "")
  new_anova(
    data.frame(Df = vapply(evidence, attr, 0, "df"), logLik = logs, Change = c(NA, diff(logs))),
    "Log evidence, and the number of hyperparameters\n",
    paste0("Model ", seq_along(fits), ": ", formulas, collapse = "\n")
  )
}

test_terms <- function(fit) {
  check_one_function(fit)
  linear <- fit$design$linear
  if (length(linear$labels) == 0) {
    abort("`anova()` of one fit tests its linear terms, but this has none. Give it two fits.")
  }
  estimates <- stats::coef(fit)
  covariance <- stats::vcov(fit)
  tests <- vapply(
    seq_along(linear$labels),
    function(term) {
      own <- linear$intercept + which(linear$assign == term)
      own <- own[which(diag(covariance)[own] > 0)]
      root <- qr(semidefinite_root(covariance[own, own, drop = FALSE]))
      c(root$rank, sum(qr.coef(root, estimates[own])^2, na.rm = TRUE) / root$rank)
    },
    numeric(2)
  )
  chances <- stats::pf(tests[2, ], tests[1, ], summary_freedom(fit), lower.tail = FALSE)
  table <- data.frame(tests[1, ], tests[2, ], chances, row.names = linear$labels)
  new_anova(
    stats::setNames(table, c("Df", "F value", "Pr(>F)")),
    "Each linear term given all the others, from its posterior\n",
    paste("Response:", fit$design$response)
  )
}
