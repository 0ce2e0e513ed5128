#' Bayesian linear regression
#'
#' Fits \eqn{y = Xw + e}, with noise \eqn{e \sim N(0, s^2 I)}{e ~ N(0, s^2 I)}, a prior
#' \eqn{w \sim N(w_0, P)}{w ~ N(w0, P)} and a flat prior on the intercept.
#'
#' The primal form factorises \eqn{A = X^\top X / s^2 + P^{-1}}{A = X'X / s^2 + P^-1}, in
#' \eqn{O(np^2)}{O(n p^2)}, and the epistemic variance at \eqn{x} is \eqn{x^\top A^{-1} x}{x' A^-1
#' x}. By the Woodbury identity the dual form gets the same from \eqn{C = XPX^\top + s^2 I}{C = X P
#' X' + s^2 I}, in \eqn{O(n^2 p)}, and never makes a p by p matrix. The primal form is as accurate
#' as QR: it uses \eqn{X^\top X}{X'X} only where that proves to be well conditioned.
#'
#' The noise and the prior's scale are learnt from the evidence, and are
#' [integrated over][woodbury-integration] where the data leave them uncertain.
#'
#' @param formula A formula, as for [lm()], perhaps with [several responses][woodbury-responses]. It
#'   may have the group terms of [gpr()], and `prior` is then [prior_flat()] by default.
#' @param data A data frame, a list or [data_chunks()].
#' @param prior A prior: [prior_normal()], [prior_flat()] or [prior_ard()].
#' @param noise_sd The noise's standard deviation: a number to hold it, `NULL` or [estimated()] to
#'   learn it, or a one-sided formula such as `~ x` to learn its logarithm as a smooth, additive
#'   function of inputs. That may have [kernel and group terms][woodbury-parameters] too.
#' @param solver A string. `"auto"` takes the dual form when there are more columns than rows.
#' @param weights A numeric vector of precisions: a row's noise variance is `noise_sd^2 / weight`.
#'   Rows of weight 0 are not fitted. Other [families] say what a weight is to them.
#' @param subset A logical, numeric or character vector: the rows to use.
#' @param na.action A function such as [na.omit()] or [na.exclude()]. If it is not given, rows with
#'   missing values are left out with a warning.
#' @param family One of the [families], its function or its name: for classes, counts, shares,
#'   outliers and censoring.
#' @param integrate `"auto"`, `TRUE` or `FALSE`: [average over the
#'   hyperparameters][woodbury-integration], or plug in the evidence's maximum? `"auto"` averages
#'   where that changes the answers.
#' @param offset An expression of the columns, such as `log(exposure)`: the same as an [offset()] in
#'   the formula.
#' @param x,y A numeric matrix (or a data frame) of inputs, and a response or a matrix of
#'   [several][woodbury-responses]. In [gpr()], `x` may be a
#'   [ts] alone: see [forecasts][woodbury-forecast].
#' @param intercept Logical: fit an intercept?
#' @param ... For the matrix form, the other arguments of the formula form.
#' @return A fit of class `woodbury_blr`, for [predict()][predict.woodbury_gpr], the
#'   [extractors][woodbury-extractors], [plot()][plot.woodbury_gpr] and [cross_validate()].
#' @references Bishop, C. M. (2006). *Pattern Recognition and Machine Learning*, chapters 2 and 3.
#'   Springer.
#' @concept linear regression
#' @concept ridge regression
#' @concept logistic regression
#' @concept generalized linear model (GLM)
#' @concept linear mixed model
#' @concept lm
#' @examples
#' fit <- blr(mpg ~ wt + hp + factor(cyl), mtcars)
#' fit
#' predict(fit, data.frame(wt = 3, hp = 150, cyl = 6), type = "moments")
#'
#' counts <- blr(breaks ~ wool + tension, warpbreaks, family = poisson())
#' predict(counts, warpbreaks[c(1, 54), ], interval = "prediction")
#' @export
blr <- function(x, ...) UseMethod("blr", dispatch_object(x, ...))

#' @rdname blr
#' @export
blr.formula <- function(
  formula,
  data = NULL,
  prior = prior_normal(),
  noise_sd = NULL,
  solver = c("auto", "primal", "dual"),
  weights = NULL,
  subset = NULL,
  na.action = NULL,
  ...,
  family = "gaussian",
  integrate = "auto",
  offset = NULL
) {
  check_fitter_dots("blr", ...)
  form <- with_offset(fitter_form(formula, data, parent.frame(), match.call()), substitute(offset))
  if (missing(prior)) {
    prior <- if (has_kernel(right_side(form$formula))) prior_flat() else prior_normal()
  }
  check_rule(
    inherits(prior, "woodbury_prior"),
    prior,
    "prior",
    "prior_normal(), prior_flat() or prior_ard()"
  )
  shared <- regression_settings(form, family, noise_sd, integrate, zero_noise = FALSE)
  form <- with_family(form, shared, missing(family), FALSE)
  solver <- check_choice(solver, c("auto", "primal", "dual"), "solver")
  if (solver == "dual" && prior$type == "flat") {
    abort("`solver = \"dual\"` needs a normal prior, not a flat one.")
  }
  selection <- new_selection(
    deferred(substitute(weights), weights),
    deferred(substitute(subset), subset),
    na.action
  )
  settings <- list(
    prior = prior,
    solver = solver,
    constants = shared$constants,
    integrate = integrate
  )
  fit_blr(form, selection, settings, shared$noise_sd)
}

#' @rdname blr
#' @export
blr.default <- function(x, y, intercept = TRUE, ...) {
  if (missing(y)) {
    abort("`y` must be given, unless the first argument is a formula.")
  }
  form <- matrix_form(x, y, intercept, gather = TRUE)
  form$computed_response <- computed_response(substitute(y))
  blr.formula(NULL, as_form_data(form, "blr", ...names(), parent.frame(), match.call()), ...)
}

fit_blr <- function(form, selection, settings, noise_sd) {
  if (has_kernel(right_side(form$formula))) {
    return(fit_blr_with_groups(form, selection, settings, noise_sd))
  }
  request_for <- function(data) {
    request <- formula_request(form$formula, data)
    if (!is.null(form$gathered)) {
      request$gathered <- form$gathered
    }
    noise <- noise_expressions(noise_sd, formula_inputs(request$terms))
    c(request, list(inputs = noise, noise = noise))
  }
  fields <- learn_from_data(
    form,
    selection,
    request_for,
    from_chunks = function(...) fit_blr_to_chunks(..., settings, noise_sd),
    from_rows = function(made, request) {
      rows <- active_rows(made$rows)
      noise <- new_noise(noise_sd, request$noise, rows, made$design$responses)
      c(learn_functions(made$design, rows, settings, noise), made["rows"])
    }
  )
  finish_regression("blr", fields, form)
}

check_only_groups <- function(formula) {
  parts <- split_sum(right_side(formula))$parts
  if (any(vapply(parts, function(part) has_kernel(part) && !has_group_term(part), NA))) {
    abort("A `blr()` formula must not have kernel terms. Use `gpr()`.")
  }
}

fit_blr_with_groups <- function(form, selection, settings, noise_sd) {
  check_only_groups(form$formula)
  if (is_chunks(form$data)) {
    abort("With group terms, `blr()` needs the rows in memory.")
  }
  request_for <- function(data) gpr_request(form$formula, data, NULL, FALSE, noise_sd)
  settings <- c(settings[c("prior", "constants", "integrate")], list(method = new_method("exact")))
  fit_gpr(form, selection, request_for, settings, noise_sd, "blr")
}
