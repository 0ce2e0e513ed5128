#' Extract parts of a regression fit
#'
#' These do what they do for [lm()]. `coef()`, `vcov()` and `confint()` give the posterior of the
#' linear coefficients, which for [gpr()] are those of the mean. The limits' degrees of freedom
#' [follow the design][woodbury-tests]. `sigma()` is the noise SD at a
#' weight of 1, or its geometric mean over the training rows if it changes; it is 1 for a
#' [family][families] with no noise.
#'
#' `logLik()` is the log evidence, \eqn{\log \int p(y \mid f)\, p(f)\, df}{log of the integral of
#' p(y | f) p(f)}, with the number of learnt hyperparameters as its `df`. Its attribute `kind` is
#' `"exact"`, `"lower bound"` or `"approximation"`. Under a flat prior it is a restricted
#' likelihood, which depends on those columns' units, so `AIC()` and `BIC()` warn when fits differ
#' in their flat-prior terms, their kind or their data. A fit of another family with only flat
#' coefficients has the maximised likelihood instead, and counts them in its `df`, as [glm()] does.
#'
#' @param object,x,formula A fit from [blr()] or [gpr()].
#' @param complete Logical: keep the coefficients that are `NA`?
#' @param data A data frame, or `NULL` for the training rows: whose linear columns to give.
#' @param parm Character or numeric: which coefficients.
#' @param level A number: the interval's probability.
#' @param parameter `NULL` for the main function, or a string: [another][woodbury-parameters], such
#'   as `"zeros"`.
#' @param type A string. For `residuals()`: `"response"`, `"pearson"` or `"deviance"`, as for
#'   [glm()], or `"quantile"` for each row's normal score under its leave-one-out prediction. A
#'   count, a class or a censored value gets a repeatable random place within its own probability.
#'   For `weights()`: `"prior"`, or `"working"` for what each row counts for in the fit.
#' @param k A number: the penalty for each hyperparameter.
#' @param formula. A formula of changes. For [gpr()], `.` is the formula with its kernel written
#'   out, so an added bare term is linear.
#' @param evaluate Logical: fit the new model, or return its call?
#' @param ... More fits for `AIC()` and `BIC()`, and changed arguments for `update()`.
#' @return As for the methods of [lm()].
#' @seealso [Diagnostics][woodbury-diagnostics], and [anova()][woodbury-tests].
#' @inherit gpr references
#' @examples
#' fit <- blr(mpg ~ wt + hp, mtcars)
#' confint(fit)
#' AIC(fit, update(fit, . ~ . - hp))
#' @name woodbury-extractors
NULL

coefficient_names <- function(fit) {
  c(if (fit$design$linear$intercept) "(Intercept)", fit$design$linear$names)
}

#' @rdname woodbury-extractors
#' @export
coef.woodbury_fit <- function(object, ..., complete = TRUE, parameter = NULL) {
  object <- for_parameter(open_fit(object), parameter)
  if (!is_regression(object)) {
    return(latent_loadings(object))
  }
  read <- function(fit) stats::setNames(coefficient_estimates(fit), coefficient_names(fit))
  means <- by_function(object, read, stack_functions)
  means[check_flag(complete, "complete") | !is.na(means)]
}

#' @rdname woodbury-extractors
#' @export
vcov.woodbury_fit <- function(object, ..., complete = TRUE, parameter = NULL) {
  object <- for_parameter(open_regression(object, "object"), parameter)
  named_covariance(coefficient_covariance(object), stats::coef(object), complete)
}

named_covariance <- function(covariance, means, complete) {
  unknown <- is.na(means)
  covariance[unknown, ] <- covariance[, unknown] <- NA
  dimnames(covariance) <- rep(list(names(means)), 2)
  if (check_flag(complete, "complete")) covariance else covariance[!unknown, !unknown, drop = FALSE]
}

coefficient_table <- function(fit, level) {
  by_function(fit, function(own) coefficients_of_function(own, level), stack_functions)
}

# The same for the parameters that have a formula, or NULL.
parameter_coefficients <- function(fit, level) {
  tables <- lapply(names(fit$design$functions), function(name) {
    stack_functions(stats::setNames(list(coefficient_table(for_parameter(fit, name), level)), name))
  })
  do.call(rbind, tables)
}

coefficients_of_function <- function(fit, level) UseMethod("coefficients_of_function", held_as(fit))

#' @export
coefficients_of_function.default <- function(fit, level) {
  at <- coefficient_moments(fit)
  at$variance[is.na(at$mean)] <- NA
  freedom <- coefficient_freedom(fit)
  table <- posterior_table(fit, at, level, freedom$rest)
  # The same as coef()'s, to the last digit.
  table[, "estimate"] <- averaged_coefficients(fit) %||% table[, "estimate"]
  table <- with_t_tests(table, freedom)
  rownames(table) <- coefficient_names(fit)
  table
}

# Of quantities whose `mean` and `variance` have a column for each component.
posterior_table <- function(fit, at, level, freedom = interval_freedom(fit)) {
  predictive <- on_link_scale(predictive_for(fit, at, 0))
  predictive$freedom <- freedom
  moments <- predictive_moments(predictive)
  cbind(
    estimate = moments$mean,
    sd = sqrt(moments$epistemic),
    predictive_limits(predictive, level, FALSE)
  )
}

#' @rdname woodbury-extractors
#' @export
confint.woodbury_fit <- function(object, parm, level = 0.95, ..., parameter = NULL) {
  check_dots_empty("confint", ...)
  object <- for_parameter(open_regression(object, "object", takes_several = TRUE), parameter)
  limits <- coefficient_table(object, check_level(level))[, c("lwr", "upr"), drop = FALSE]
  colnames(limits) <- paste(
    format(50 + c(-50, 50) * level, trim = TRUE, digits = 3, scientific = FALSE),
    "%"
  )
  if (missing(parm)) {
    return(limits)
  }
  picked <- quietly(limits[parm, , drop = FALSE])
  check_rule(
    !is.null(picked),
    parm,
    "parm",
    paste("among the coefficients", ticked(rownames(limits)))
  )
  picked
}

#' @rdname woodbury-extractors
#' @export
sigma.woodbury_fit <- function(object, ...) noise_level(open_fit(object))

#' @rdname woodbury-extractors
#' @export
nobs.woodbury_fit <- function(object, ...) open_fit(object)$model$count

#' @rdname woodbury-extractors
#' @export
fitted.woodbury_fit <- function(object, ...) {
  check_not_asked(
    "fitted",
    list(...),
    list(
      newdata = NULL,
      re.form = NULL,
      level = NULL,
      type = "response",
      scale = "fitted",
      exclude = NULL
    ),
    "Use `predict()`."
  )
  object <- open_fit(object)
  training_rows(object, "`fitted()`")
  if (is_regression(object)) {
    stats::predict(object)
  } else {
    stats::predict(object, type = "reconstruction")
  }
}

#' @rdname woodbury-extractors
#' @export
formula.woodbury_fit <- function(x, ...) {
  full_formula(open_fit(x)$design, if (is_regression(x)) x$model$settings$kernel)
}

#' @rdname woodbury-extractors
#' @export
terms.woodbury_fit <- function(x, ...) {
  design <- open_fit(x)$design
  terms <- design$terms
  terms[[length(terms)]] <- right_side(full_formula(design))
  if (!is.null(x$model$settings$kernel)) {
    parts <- c(
      right_side(full_formula(design)),
      unname(do.call(c, kernel_expressions(x$model$settings$kernel)))
    )
    terms <- stats::terms(with_right_side(full_formula(design), join_sum(parts)))
  }
  frozen <- lapply(unname(term_calls(terms)), function(call) {
    design$variables[[label_of(call)]]$call %||% call
  })
  structure(terms, predvars = as.call(c(quote(list), frozen)))
}

#' @rdname woodbury-extractors
#' @export
model.frame.woodbury_fit <- function(formula, ...) {
  check_dots_empty("model.frame", ...)
  rows <- training_rows(open_fit(formula), "`model.frame()`")
  columns <- rows$values
  as_given <- intersect(
    names(columns),
    names(Filter(
      function(source) column_type(source) != "levels" || is.logical(source),
      rows$sources
    ))
  )
  response <- formula$design$response
  if (!is.null(response) && !has_exact_sites(formula$design$family)) {
    as_given <- setdiff(as_given, response)
    columns[c(limits_label, entry_label)] <- NULL
    columns[[response]] <- response_as_given(formula$design, rows)
  }
  columns[as_given] <- rows$sources[as_given]
  columns$`(weights)` <- rows$weights
  names <- if (is.null(rows$names)) row_index(rows) else rows$names
  structure(
    columns,
    class = "data.frame",
    row.names = if (anyDuplicated(names)) make.unique(as.character(names)) else names,
    terms = stats::terms(formula),
    na.action = rows$omitted
  )
}

#' @rdname woodbury-extractors
#' @export
model.matrix.woodbury_fit <- function(object, data = NULL, ...) {
  object <- open_regression(object, "object", takes_several = TRUE)
  rows <- if (is.null(data)) {
    training_rows(object, "`model.matrix()` without `data`")
  } else {
    replay_design(object$design, data, unlist(object$design$linear$variables), "data")
  }
  model_matrix(object$design, rows)
}

#' @rdname woodbury-extractors
#' @export
na.action.woodbury_fit <- function(object, ...) open_fit(object)$rows$omitted
