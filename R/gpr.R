#' Gaussian process regression
#'
#' Fits \eqn{y = m(x) + f(x) + e}, where \eqn{m} is linear with a flat prior, \eqn{f} is a Gaussian
#' process with a [kernel][kernels] \eqn{k}, and \eqn{e \sim N(0, s^2)}{e ~ N(0, s^2)}. With
#' \eqn{C = K + s^2 I} and \eqn{r = y - m(X)}, the mean at \eqn{x} is
#' \eqn{m(x) + k_x^\top C^{-1} r}{m(x) + k_x' C^-1 r} and the epistemic variance is
#' \eqn{k(x, x) - k_x^\top C^{-1} k_x}{k(x, x) - k_x' C^-1 k_x}, plus the uncertainty in \eqn{m}.
#' Hyperparameters are learnt from the restricted likelihood, from several starts that come from the
#' data, so nothing needs scaling. With few rows they are [integrated over][woodbury-integration].
#'
#' @section The formula:
#' Without kernel terms, all the inputs go into `kernel` and the mean is constant. With them, `+`
#' adds and `*` multiplies kernels, and any other terms are linear. `y ~ 0 + ...` has a mean of
#' zero, and a known mean is an [offset()].
#'
#' A curve with `by` has a level of its own, which the data cannot tell from the coefficient of that
#' `by` if it is a linear term too. The coefficients then include the curves' averages over the
#' fitted rows, and so mean what they do in `gam()`. In `predict(type = "terms")` those stay with
#' the curves.
#'
#' @section Smooths as mgcv writes them:
#' `s()`, `te()`, `ti()` and `t2()` are read as kernels, which `formula()` writes out and which name
#' the terms. mgcv need not be attached.
#'
#' | mgcv | Read as |
#' |---|---|
#' | `s(x)`, `s(x, z)`, `te(x, z)`, `ti(x, z)` | `k_matern()` of those inputs, with any `by` |
#' | `bs = "cc"` or `"cp"` | `k_periodic()`, whose period is the input's range in the data |
#' | `s(g, bs = "re")`, `s(x, g, bs = "re")` | `(1 \| g)`, `(0 + x \| g)` |
#' | `s(x, g, bs = "fs")` | `k_matern(x, by = g)` |
#' | `s(lat, lon, bs = "sos")` | `k_matern(lonlat(lon, lat))` |
#'
#' `k` and the other arguments that size a basis have no use, which a message says. Curves under one
#' `by` share their smoothness. `ti()` is not cleared of its main effects, so beside them only the
#' sum is comparable with mgcv's.
#'
#' @section Group terms:
#' `(1 | g)`, `(x | g)`, `(x || g)`, `(1 | a/b)` and `(1 | a:b)` mean what they do in lme4, for `g`
#' of any type, and count as kernel terms. With many groups that differ, or `integrate = FALSE`, the
#' fit is that of restricted maximum likelihood.
#' [hyperparameters()] has the effects' SDs and correlations, and [ranef][woodbury-effects]
#' the effects.
#'
#' @section The automatic method:
#' Rows with the same inputs count as one. Under `"exact"`, these structures take time that grows in
#' step with the rows:
#'
#' * Group terms, [k_group()] and [k_linear()], by a sparse factor.
#' * Matern, periodic and linear kernels on one input, with their sums, products and `by`, as a
#'   state-space model.
#' * Any kernel with `by`, in a block for each group.
#' * [Space by time][woodbury-space-time] at stations, by a Kalman filter over them.
#'
#' The last three take other terms on top, such as a shared curve. `"auto"` is exact where that is
#' predicted to be cheap, as for a few hundred rows, group terms alone, and a Gaussian series with
#' one Matern term. Otherwise each term takes its own form, beside any group terms: splines if it is
#' smooth, a Markov chain if it is a rough series, and its values at some nodes (latent Vecchia) if
#' it is a rough field. Each is refined until the means are within about a tenth of an SD of the
#' exact ones. Terms in more than three inputs, and fields with little noise, are exact up to about
#' 4000 rows, and then get [inducing()] points or [vecchia()] neighbours. Those are tested against a
#' finer approximation, refined, and reported if still coarse. `print()` names what was used.
#'
#' @section Little or no noise:
#' A learnt noise SD stays above \eqn{10^{-5}}{1e-5} of the kernel's, and `print()` says when it
#' ends there for want of noise. A given `noise_sd`, 0 included, is used as it is; jitter is added,
#' with a warning, only if the exact factorisation fails, or if an approximation's noise is below
#' that floor.
#'
#' @inheritParams blr
#' @param formula A formula, with or without kernel terms, and with one response or
#'   [several][woodbury-responses].
#' @param data A data frame, a list or, unless `method` is `"exact"` or [vecchia()],
#'   [data_chunks()].
#' @param kernel A [kernel][kernels], for a formula without kernel terms.
#' @param method `"auto"`, `"exact"`, [vecchia()] or [inducing()].
#' @return A fit of class `woodbury_gpr`, for [predict()][predict.woodbury_gpr],
#'   [hyperparameters()], the [extractors][woodbury-extractors], [plot()][plot.woodbury_gpr] and
#'   [cross_validate()].
#' @references Rasmussen, C. E. and Williams, C. K. I. (2006). *Gaussian Processes for Machine
#'   Learning*. MIT Press.
#' @concept Gaussian process regression
#' @concept kriging
#' @concept generalized additive model (GAM)
#' @concept smoothing spline
#' @concept restricted maximum likelihood (REML)
#' @concept marginal likelihood
#' @concept nugget
#' @concept emulator
#' @concept heteroscedasticity
#' @examples
#' fit <- gpr(dist ~ speed, cars)
#' fit
#' plot(fit)
#'
#' # Noise that changes with the input
#' noisy <- gpr(dist ~ speed, cars, noise_sd = ~speed)
#' predict(noisy, data.frame(speed = c(5, 25)), type = "moments")
#' @export
gpr <- function(x, ...) UseMethod("gpr", dispatch_object(x, ...))

#' @rdname gpr
#' @export
gpr.formula <- function(
  formula,
  data = NULL,
  kernel = k_matern(),
  noise_sd = NULL,
  method = "auto",
  weights = NULL,
  subset = NULL,
  na.action = NULL,
  ...,
  family = "gaussian",
  integrate = "auto",
  offset = NULL
) {
  check_fitter_dots("gpr", ...)
  form <- with_offset(fitter_form(formula, data, parent.frame(), match.call()), substitute(offset))
  is_default <- missing(family)
  family <- form$implied$family %||% family
  noise_sd <- noise_sd %||% form$implied$noise_sd
  shared <- regression_settings(form, family, noise_sd, integrate, zero_noise = TRUE)
  form <- with_family(form, shared, is_default, TRUE)
  settings <- list(method = as_method(method), constants = shared$constants, integrate = integrate)
  selection <- new_selection(
    deferred(substitute(weights), weights),
    deferred(substitute(subset), subset),
    na.action
  )
  kernel_given <- !missing(kernel)
  if (!kernel_given) {
    kernel <- form$kernel %||% kernel
  }
  settings$is_default <- !kernel_given &&
    is.null(form$kernel) &&
    !has_kernel(right_side(form$formula)) &&
    !any(all.names(form$formula) %in% setdiff(smooth_names, all.vars(form$formula)))
  request_for <- function(data) {
    gpr_request(form$formula, data, kernel, kernel_given, shared$noise_sd)
  }
  fit_gpr(form, selection, request_for, settings, shared$noise_sd)
}

#' @rdname gpr
#' @export
gpr.default <- function(x, y, intercept = TRUE, ...) {
  if (missing(y) && !stats::is.ts(x)) {
    abort("`y` must be given, unless the first argument is a formula or a `ts`.")
  }
  form <- if (missing(y)) {
    series_form(x, substitute(x), ...names())
  } else {
    check_input_count(NCOL(x))
    matrix_form(x, y, intercept, gather = FALSE)
  }
  form$computed_response <- computed_response(if (missing(y)) substitute(x) else substitute(y))
  gpr.formula(NULL, as_form_data(form, "gpr", ...names(), parent.frame(), match.call()), ...)
}

fit_gpr <- function(form, selection, request_for, settings, noise_sd, model = "gpr") {
  fields <- learn_from_data(
    form,
    selection,
    request_for,
    from_chunks = function(...) fit_gpr_to_chunks(..., settings, noise_sd),
    from_rows = function(made, request) {
      made$design$matrix_columns <- form$matrix_columns
      rows <- active_rows(made$rows)
      noise <- new_noise(noise_sd, request$noise, rows, made$design$responses)
      c(learn_functions(made$design, rows, c(request["kernel"], settings), noise), made["rows"])
    }
  )
  fields$typed <- `attributes<-`(form$formula, NULL)
  finish_regression(model, fields, form)
}
