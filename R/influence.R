#' Residual diagnostics
#'
#' Under [prior_flat()] these give what they do for [lm()] or [glm()]. Otherwise a row's hat value
#' is \eqn{h_i = \partial \hat y_i / \partial y_i}{h[i] = d fitted[i] / d y[i]}, the residual
#' degrees of freedom are \eqn{n - \sum h_i}{n - sum(h)}, and a standardised residual is the
#' deviance residual over \eqn{s \sqrt{1 - h_i}}{s sqrt(1 - h[i])}, where \eqn{s} is the noise SD,
#' or the root of a gamma model's dispersion. Under Gaussian noise and an exact method that is the
#' row's leave-one-out z-score.
#'
#' Cook's distance is \eqn{r_i^2 h_i / (p (1 - h_i))}{r[i]^2 h[i] / (p (1 - h[i]))}, for the
#' standardised Pearson residual \eqn{r} and the effective degrees of freedom \eqn{p}.
#'
#' @param object,model A fit from [blr()] or [gpr()].
#' @param type A string: `"sd.1"` or `"deviance"`, `"pearson"`, or `"predictive"` for leave-one-out
#'   residuals.
#' @param ... Must be empty.
#' @return As for the methods of [lm()].
#' @references Hastie, T. and Tibshirani, R. (1990). *Generalized Additive Models*, chapter 3.
#'   Chapman and Hall.
#' @concept residuals
#' @concept leverage
#' @concept influence
#' @examples
#' fit <- gpr(dist ~ speed, cars)
#' df.residual(fit)
#' plot(hatvalues(fit), rstandard(fit))
#' which.max(cooks.distance(fit))
#' @name woodbury-diagnostics
NULL

is_classical <- function(fit) {
  identical(fit$model$settings$prior$type, "flat") &&
    is.null(fit$model$covariance %||% form_of(fit)$stack$covariance)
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

#' @rdname woodbury-diagnostics
#' @export
cooks.distance.woodbury_fit <- function(model, ...) {
  check_dots_empty("cooks.distance", ...)
  model <- open_regression(model, "model")
  rows <- active_rows(training_rows(model, "`cooks.distance()`"))
  hat <- leverages(leave_one_out(model, rows))
  residuals <- diagnostic_residuals(model, rows)
  values <- (residuals / residual_scale(model, rows, sum(1 - hat)) / (1 - hat))^2 * hat / sum(hat)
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
  !is.null(stats::family(fit)$variance) && !takes(fit$design, "censored") && !is_joint(fit)
}

# The lm() or glm() that a fit with a flat prior equals, from the rows that it keeps.
as_classical <- function(fit) {
  fit <- seal_fit(on_power_scale(fit))
  frame <- stats::model.frame(fit)
  contrasts <- if (length(fit$design$linear$contrasts) > 0) fit$design$linear$contrasts
  if (!has_classical_twin(fit)) {
    abort(under_family(fit$design), "a fit has no twin from `lm()` or `glm()`. Use `anova()`.")
  }
  if (has_identity_link(fit)) {
    return(stats::lm(frame, contrasts = contrasts))
  }
  stats::glm(frame, stats::family(fit), contrasts = contrasts)
}

# A class has no Pearson residual.
diagnostic_residuals <- function(fit, rows) {
  if (has_hazard(fit)) {
    cox_residuals(fit, rows, "deviance")
  } else if (gives_probabilities(fit$model$family)) {
    deviance_residuals(fit, rows)
  } else {
    pearson_residuals(fit, rows)
  }
}
