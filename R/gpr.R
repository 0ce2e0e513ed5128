#' Gaussian process regression
#'
#' Fits \eqn{y = m(x) + f(x) + e}, where \eqn{m} is linear with a flat prior, \eqn{f} is a Gaussian
#' process with a [kernel][kernels] \eqn{k}, and \eqn{e \sim N(0, s^2)}{e ~ N(0, s^2)}. With
#' \eqn{C = K + s^2 I} and \eqn{r = y - m(X)}, the mean at \eqn{x} is
#' \eqn{m(x) + k_x^\top C^{-1} r}{m(x) + k_x' C^-1 r} and the epistemic variance is
#' \eqn{k(x, x) - k_x^\top C^{-1} k_x}{k(x, x) - k_x' C^-1 k_x}, plus the uncertainty in \eqn{m}.
#' Hyperparameters maximise the restricted likelihood, from several starts that come from the data,
#' so nothing needs scaling. If an exact fit finds rival maxima that disagree on which inputs
#' matter, it takes the one with the clearly better leave-one-out score.
#'
#' @section The formula:
#' Without kernel terms, all the inputs go into `kernel` and the mean is constant. With them, `+`
#' adds and `*` multiplies kernels, and any other terms are linear. `y ~ 0 + ...` has a mean of
#' zero, and a known mean is an [offset()].
#'
#' @section The automatic method:
#' Up to 4000 rows the fit is exact. Beyond that, rough hyperparameters are found first. If at most
#' 500 [inducing()] points then leave less than 0.3% of the noise variance unexplained, as for noisy
#' smooth data, they are used; otherwise [vecchia()] is.
#'
#' @section Little or no noise:
#' A learnt noise SD stays above \eqn{10^{-5}}{1e-5} of the kernel's, and a warning says when it ends
#' there. A given `noise_sd`, 0 included, is used as it is; jitter is added, with a warning, only if
#' the exact factorisation fails, or if an approximation's noise is below that floor.
#'
#' @inheritParams blr
#' @param formula A formula, with or without kernel terms.
#' @param data A data frame, a list or, with `method = inducing()`, [data_chunks()].
#' @param kernel A [kernel][kernels], for a formula without kernel terms.
#' @param method `"auto"`, `"exact"`, [vecchia()] or [inducing()].
#' @return A fit of class `woodbury_gpr`, for [predict()][predict.woodbury_gpr],
#'   [hyperparameters()], the [extractors][woodbury-extractors], [plot()][plot.woodbury_gpr] and
#'   [cross_validate()].
#' @references Rasmussen, C. E. and Williams, C. K. I. (2006). *Gaussian Processes for Machine
#'   Learning*. MIT Press.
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
gpr.formula <- function(formula, data = NULL, kernel = k_matern(), noise_sd = NULL, method = "auto",
                        weights = NULL, subset = NULL, na.action = NULL, ...) {
  check_dots_empty("gpr", ...)
  fit_gpr(list(formula = formula, data = data), environment(), parent.frame(), match.call())
}

#' @rdname gpr
#' @export
gpr.default <- function(x, y, intercept = TRUE, ...) {
  if (missing(y)) abort("`y` must be given, unless the first argument is a formula.")
  check_input_count(NCOL(x))
  frame <- formula_arguments(gpr.formula, "gpr")(...)
  fit_gpr(matrix_form(x, y, intercept, gather = FALSE), frame, parent.frame(), match.call())
}

fit_gpr <- function(form, frame, caller, call) {
  check_formula(form$formula, 2)
  check_noise_sd(frame$noise_sd, zero = TRUE)
  method <- as_method(frame$method)
  kernel_given <- !eval(quote(missing(kernel)), frame)
  request_for <- function(data) gpr_request(form$formula, data, frame$kernel, kernel_given, frame$noise_sd)
  envs <- list(environment(form$formula), caller)
  fields <- with_progress(if (is_chunks(form$data)) {
    fit_gpr_to_chunks(form$data, request_for, chunk_selection(frame, envs), method, frame$noise_sd)
  } else {
    data <- check_data(form$data, "data")
    request <- request_for(data)
    made <- make_design(request, data, selection_in(frame, data, envs))
    made$design$matrix_columns <- form$matrix_columns
    rows <- active_rows(made$rows)
    noise <- new_noise(frame$noise_sd, request$noise, rows)
    c(learn_gpr(made$design, rows, list(kernel = request$kernel, method = method), noise), made["rows"])
  })
  fields$typed <- as.call(as.list(form$formula))
  report_trouble(new_fit("gpr", fields, call))
}

mean_summary <- function(design, rows) summarise_columns(linear_columns(design, rows), response_of(design, rows), rows$weights)

# The design, model and noise. `summary` describes all the rows, if `rows` are only a sample.
learn_gpr <- function(design, rows, settings, noise, summary = NULL) {
  method <- settings$method
  if (method$name == "auto" && rows$count <= largest_exact) method <- new_method("exact")
  layout <- input_layout(settings$kernel, design$variables)
  check_input_count(length(layout$owner))
  check_method_size(method, rows$count, length(layout$owner))
  trend <- describe_mean(design, summary %||% mean_summary(design, rows))
  noise$freedom <- (summary$count %||% rows$count) - length(trend$baseline)
  check_noise_can_be_learnt(noise, noise$freedom, rows$count)
  covariance <- compile_kernel(settings$kernel, layout, kernel_inputs(list(layout = layout), rows), rows$weights, trend$intercept)
  fit <- list(design = design, noise = noise, model = list(
    settings = settings, covariance = covariance, trend = trend, term_variables = kernel_term_variables(covariance),
    term_is_grouped = vapply(kernel_terms(settings$kernel), is_grouped, NA)
  ))
  check_no_conflicts(fit, rows)
  data <- gp_data(design, fit$model, rows)
  space <- search_space(covariance, noise, data, trend$size)
  found <- search_by(method, fit, space, rows, data)
  fit <- with_hyperparameters(fit, space, found)
  if (is.null(summary)) fit <- condition_gp(fit, rows, found$sets)
  fit$model$trouble <- c(fit$model$trouble, jitter_note(fit$model$jitter), constant_note(design$linear$names, trend$kept))
  fit
}

# Whether every product of a term is independent between groups.
is_grouped <- function(kernel) {
  if (is_leaf(kernel)) {
    return(kernel$type == "group" || !is.null(kernel$by))
  }
  (if (kernel$type == "+") all else any)(vapply(kernel$parts, is_grouped, NA))
}

# The search's result, with the `method` that was used and its `points` or `sets`.
search_by <- function(method, fit, space, rows, data) {
  # Without variation to explain, the evidence only rises towards the bounds.
  settled <- length(space$lower) == 0 || fit$model$trend$nothing_left
  start <- start_from(space, c(1, 1, 1, 0.3))
  if (!settled && method$name != "exact") start <- local_start(space, data)
  if (method$name == "auto") method <- choose_approximation(space, data, start)
  found <- list(at = c(start, 0 * space$noise$coefficients), converged = TRUE, value = 0, passes = 0)
  if (method$name == "inducing") {
    check_points_cover_groups(method, space$covariance, data)
    given <- given_points(method, fit$design, space$covariance)
    if (rows$count > learning_rows) {
      rows <- sample_rows(rows, learning_rows)
      data <- with_mean_identified(gp_data(fit$design, fit$model, rows))
    }
    if (settled) {
      found$points <- given %||% greedy_points(decode(space, start)$covariance, data, method$points)$points
      if (method$learn) found$points <- learn_points(space, data, start, found$points)$points
    }
  }
  if (!settled) {
    shape <- noise_basis(space$noise, rows)
    found <- switch(method$name,
      exact = search_exact(space, data, shape),
      vecchia = search_vecchia(space, data, shape, start, method$neighbours),
      inducing = search_inducing(space, data, shape, start, method, given)
    )
  }
  if (!is.finite(found$value)) abort_unfactorised()
  if (method$name == "inducing") method$points <- nrow(found$points)
  c(found, list(method = method))
}

with_hyperparameters <- function(fit, space, found) {
  state <- decode(space, found$at)
  covariance <- state$covariance
  errors <- if (is.null(found$information)) NA * found$at else standard_errors(found$information)
  on_floor <- state$own < 4 * state$floor
  fit$noise$sd <- if (space$noise_free) sqrt(state$own + state$floor) else space$noise$given$held
  fit$noise$error <- if (space$noise_free && !on_floor) errors[sum(covariance$free) + 1] else NA
  fit$noise$coefficients <- state$coefficients
  fit$noise$determined <- found$determined
  periods <- which(covariance$free & covariance$parameters$parameter == "period")
  trouble <- c(
    if (space$noise_free && fit$model$trend$nothing_left) {
      "The mean fits the response exactly, so the noise SD is on its lower bound."
    } else if (space$noise_free && on_floor) {
      paste0("The noise SD ended on its lower bound, ", signif(fit$noise$sd, 3), ": the data look free of noise.")
    } else {
      bound_note("The noise SD", sqrt(state$own), space$noise_range)
    },
    unlist(lapply(periods, function(k) {
      bound_note(paste0("The period of \"", covariance$parameters$term[k], "\""), covariance$values[k], lapply(space$range, `[`, k))
    })),
    # On the floor, rounding in the objective ends the search, and the fit no longer changes.
    if (!found$converged && !on_floor) unconverged_note
  )
  needs_jitter <- found$method$name != "exact" && !space$noise_free && state$own < state$floor
  fit$model$covariance <- covariance
  fit$model <- c(fit$model, list(
    method = found$method, points = found$points, passes = found$passes, trouble = trouble,
    errors = replace(NA * covariance$values, covariance$free, errors[seq_len(sum(covariance$free))]),
    jitter = if (needs_jitter) state$floor / space$weight else 0
  ))
  fit
}
