#' Bayesian linear regression
#'
#' Fits \eqn{y = Xw + e}, with noise \eqn{e \sim N(0, s^2 I)}{e ~ N(0, s^2 I)}, a prior
#' \eqn{w \sim N(w_0, P)}{w ~ N(w0, P)} and a flat prior on the intercept.
#'
#' The primal form factorises \eqn{A = X^\top X / s^2 + P^{-1}}{A = X'X / s^2 + P^-1}, in
#' \eqn{O(np^2)}{O(n p^2)}, and the epistemic variance at \eqn{x} is \eqn{x^\top A^{-1} x}{x' A^-1
#' x}. By the Woodbury identity the dual form gets the same from \eqn{C = XPX^\top + s^2 I}{C = X P
#' X' + s^2 I}, in \eqn{O(n^2 p)}, and never makes a p by p matrix. The primal form is as accurate as
#' QR: it uses \eqn{X^\top X}{X'X} only where that proves to be well conditioned.
#'
#' The noise and the prior's scale maximise the evidence. When the evidence cannot rule out "no
#' noise" or "no signal" (by 2 log units), as is common with more columns than rows, its maximum
#' would give intervals of no width. The signal's share of the variance then moves towards its
#' posterior mean under a uniform prior.
#'
#' @param formula A formula, as for [lm()].
#' @param data A data frame, a list or [data_chunks()].
#' @param prior A prior: [prior_normal()], [prior_flat()] or [prior_ard()].
#' @param noise_sd The noise's standard deviation: a number to hold it, `NULL` or [estimated()] to
#'   learn it, or a one-sided formula such as `~ x` to learn its logarithm as a smooth, additive
#'   function of inputs.
#' @param solver A string. `"auto"` takes the dual form when there are more columns than rows.
#' @param weights A numeric vector of precisions: a row's noise variance is `noise_sd^2 / weight`.
#'   Rows of weight 0 are not fitted.
#' @param subset A logical, numeric or character vector: the rows to use.
#' @param na.action A function such as [na.omit()] or [na.exclude()]. If it is not given, rows with
#'   missing values are left out with a warning.
#' @param x,y A numeric matrix (or a data frame) of inputs, and a numeric response.
#' @param intercept Logical: fit an intercept?
#' @param ... For the matrix form, the other arguments of the formula form.
#' @return A fit of class `woodbury_blr`, for [predict()][predict.woodbury_gpr], the
#'   [extractors][woodbury-extractors], [plot()][plot.woodbury_gpr] and [cross_validate()].
#' @references Bishop, C. M. (2006). *Pattern Recognition and Machine Learning*, chapters 2 and 3.
#'   Springer.
#' @examples
#' fit <- blr(mpg ~ wt + hp + factor(cyl), mtcars)
#' fit
#' predict(fit, data.frame(wt = 3, hp = 150, cyl = 6), type = "moments")
#' @export
blr <- function(x, ...) UseMethod("blr", dispatch_object(x, ...))

#' @rdname blr
#' @export
blr.formula <- function(formula, data = NULL, prior = prior_normal(), noise_sd = NULL,
                        solver = c("auto", "primal", "dual"), weights = NULL, subset = NULL,
                        na.action = NULL, ...) {
  check_dots_empty("blr", ...)
  form <- list(formula = formula, data = data)
  fit_blr(form, environment(), parent.frame(), match.call())
}

#' @rdname blr
#' @export
blr.default <- function(x, y, intercept = TRUE, ...) {
  if (missing(y)) abort("`y` must be given, unless the first argument is a formula.")
  frame <- formula_arguments(blr.formula, "blr")(...)
  fit_blr(matrix_form(x, y, intercept, gather = TRUE), frame, parent.frame(), match.call())
}

# A function from the other arguments of a matrix form to the frame that the formula method has.
formula_arguments <- function(method, name) {
  formals(method)[c("formula", "data")] <- NULL
  body(method) <- bquote({
    check_dots_empty(.(name), ...)
    environment()
  })
  method
}

# How rows are picked, from the arguments in a fitter's `frame`.
selection_in <- function(frame, data, envs) {
  pick <- function(name) data_argument(do.call(substitute, list(as.name(name), frame)), frame[[name]], data, envs, name)
  action <- frame$na.action
  check_rule(is.null(action) || is.function(action) || is.character(action), action, "na.action", "a function")
  list(weights = if (exists("weights", frame, inherits = FALSE)) pick("weights"), subset = pick("subset"), na.action = action)
}

fit_blr <- function(form, frame, caller, call) {
  check_formula(form$formula, 2)
  prior <- frame$prior
  check_rule(inherits(prior, "woodbury_prior"), prior, "prior", "prior_normal(), prior_flat() or prior_ard()")
  check_noise_sd(frame$noise_sd, zero = FALSE)
  solver <- check_choice(frame$solver, c("auto", "primal", "dual"), "solver")
  if (solver == "dual" && prior$type == "flat") abort("`solver = \"dual\"` needs a normal prior, not a flat one.")
  if (any(vapply(split_sum(right_side(form$formula))$parts, has_kernel, NA))) {
    abort("A `blr()` formula must not have kernel terms. Use `gpr()`.")
  }
  request_for <- function(data) {
    request <- formula_request(form$formula, data)
    if (!is.null(form$gathered)) request$gathered <- form$gathered
    c(request, list(inputs = noise_expressions(frame$noise_sd, formula_inputs(request$terms))))
  }
  settings <- list(prior = prior, solver = solver)
  envs <- list(environment(form$formula), caller)
  fields <- with_progress(if (is_chunks(form$data)) {
    fit_blr_to_chunks(form$data, request_for, chunk_selection(frame, envs), settings, frame$noise_sd)
  } else {
    data <- check_data(form$data, "data")
    request <- request_for(data)
    made <- make_design(request, data, selection_in(frame, data, envs))
    noise <- new_noise(frame$noise_sd, request$inputs, active_rows(made$rows))
    c(made, learn_blr(made$design, made$rows, settings, noise))
  })
  report_trouble(new_fit("blr", fields, call))
}

# The `model` and `noise` for some rows.
learn_blr <- function(design, rows, settings, noise) {
  rows <- active_rows(rows)
  noise$coefficients[] <- 0
  learnt <- learn_linear(design, linear_data(design, rows, noise), settings, noise)
  if (length(noise$bases) == 0) {
    return(learnt)
  }
  # The other hyperparameters are learnt afresh at each step, so they add nothing to the gradient.
  basis <- noise_basis(noise, rows)
  standard <- learnt$model$standard
  refit <- function(coefficients) {
    noise$coefficients <- coefficients
    c(list(design = design, rows = rows), learn_linear(design, linear_data(design, rows, noise), settings, noise, standard))
  }
  objective <- function(coefficients) {
    fit <- refit(coefficients)
    at <- linear_posterior(fit, rows, whole_target(fit), "variance")
    variances <- noise_variances(fit$noise, rows)
    left <- 1 - at$variance / variances
    centred <- left * (basis - rep(colSums(left^2 * basis) / sum(left^2), each = rows$count))
    list(
      value = fit$model$log_evidence, information = 2 * crossprod(centred),
      gradient = c(crossprod(basis, (response_of(design, rows) - at$mean)^2 / variances - left))
    )
  }
  wall <- rep(20, ncol(basis))
  found <- maximise_with_smooth_noise(objective, noise$coefficients, -wall, wall, 1e-3, noise$owner)
  noise$determined <- found$determined
  refit(found$at)[c("model", "noise")]
}

# Adds `moments` of the columns and the response to `data`, and the `summary` if the form is primal.
reduce_data <- function(data, width, settings, intercept) {
  summary <- data$summary
  if (is.null(summary)) {
    count <- data$columns$rows
    wide <- settings$prior$type != "flat" && (settings$solver == "dual" || settings$solver == "auto" && width > count)
    if (wide) {
      whole <- list(blocks = c(data$columns$blocks, list(data$response)), rows = count)
      moments <- core(core_column_moments, whole, data$weights)
      weight <- if (is.null(data$weights)) count else sum(data$weights)
      spreads <- column_spreads(moments$means, moments$squares, weight, count, intercept)
      data$moments <- list(means = moments$means, spreads = spreads, weight = weight, count = count)
      graded <- !settings$prior$standardize && is_graded(spreads[seq_len(width)])
      if (settings$solver == "dual" || !graded || width > 2000) {
        check_memory(4 * count^2, paste("The dual form on", counted(count, "row")), "Use `solver = \"primal\"`")
        return(data)
      }
    }
    if (settings$prior$type == "flat" && width > 2 * count + 100) check_enough_rows(count, width)
    check_memory(8 * width^2, paste("The primal form on", counted(width, "column")), "Use `solver = \"dual\"`")
    summary <- data$summary <- summarise_columns(data$columns, data$response, data$weights)
  }
  data$moments <- c(summary[c("means", "weight", "count")], list(spreads = summary_spreads(summary, intercept)))
  data
}

# `standard` holds the columns' spreads, where they must not follow the weights.
learn_linear <- function(design, data, settings, noise, standard = NULL) {
  names <- design$linear$names
  intercept <- design$linear$intercept
  data <- reduce_data(data, length(names), settings, intercept)
  moments <- data$moments
  standard <- standard %||% moments$spreads
  basis <- prior_basis(settings$prior, names, moments$means, standard, intercept)
  last <- length(names) + 1
  size <- response_size(moments$spreads[last], moments$means[last]) * sqrt(moments$weight / moments$count)
  flat <- settings$prior$type == "flat"
  if (flat) {
    basis$kept <- identified_columns(data$summary, names, intercept)
    basis$scale <- basis$scale[basis$kept]
  }
  freedom <- moments$count - intercept - flat * length(basis$kept)
  check_noise_can_be_learnt(noise, freedom, moments$count)
  products <- NULL
  learnt <- if (flat) {
    learn_flat_noise(basis, data, noise$given, size, freedom)
  } else if (settings$prior$type == "ard") {
    learn_relevance(basis, data, noise$given, size, freedom)
  } else {
    if (is.null(data$summary)) {
      products <- core(core_row_products, in_basis(basis, data$columns), NULL)
      roots <- sqrt(data$weights %||% rep(1, moments$count))
      curve <- spectral_curve(products * tcrossprod(roots), roots * unexplained_response(basis, data), 0)
    } else {
      curve <- primal_curve(basis, data)
    }
    learn_scales(curve, basis$sd, noise$given, size, freedom, saturated = !is.null(products) || basis_size(basis) >= freedom)
  }
  basis <- learnt$basis %||% basis
  noise[c("sd", "error", "freedom")] <- list(learnt$noise_sd, learnt$noise_error, freedom)
  model <- list(
    settings = settings, basis = basis, ratio = learnt$ratio, standard = standard, sds = learnt$sds, prior_error = learnt$prior_errors,
    trouble = c(learnt$trouble, if (flat) constant_note(names, basis$kept))
  )
  posterior <- if (is.null(products)) primal_posterior(basis, model$ratio, data) else dual_posterior(basis, model$ratio, data, products)
  list(model = with_posterior(model, posterior, noise), noise = noise)
}

check_noise_can_be_learnt <- function(noise, freedom, count) {
  if (noise_is_estimated(noise) && freedom < 1) {
    abort(
      "Learning the noise needs more rows than coefficients with a flat prior, but there are only as ",
      "many: ", counted(count, "row"), ". Give `noise_sd`, or add rows."
    )
  }
}

constant_note <- function(names, kept) {
  constant <- names[setdiff(seq_along(names), kept)]
  if (length(constant) > 0) {
    paste0(ticked(constant), " is constant, and so collinear with the intercept or zero. Its coefficient is NA.")
  }
}
