# lmtest. Its defaults would take the residual degrees of freedom for those of the intervals, and
# the evidence for a maximised likelihood.

#' @exportS3Method lmtest::coeftest
coeftest.woodbury_fit <- function(x, vcov. = NULL, df = NULL, ...) {
  lmtest::coeftest.default(x, vcov., df %||% summary_freedom(open_regression(x, "x")), ...)
}

#' @exportS3Method lmtest::coefci
coefci.woodbury_fit <- function(x, parm = NULL, level = 0.95, vcov. = NULL, df = NULL, ...) {
  freedom <- df %||% summary_freedom(open_regression(x, "x"))
  lmtest::coefci.default(x, parm, level, vcov., freedom, ...)
}

# The fits that lmtest's arguments stand for: each is a fit, or a change to the one before it.
nested_fits <- function(object, changes, caller, test) {
  fits <- list(open_regression(object, "object"))
  for (change in if (length(changes) > 0) changes else list(. ~ 1)) {
    last <- fits[[length(fits)]]
    if (is.numeric(change)) {
      change <- last$design$linear$labels[change]
    }
    if (is.character(change)) {
      change <- stats::as.formula(paste(". ~ . -", paste(change, collapse = " - ")), caller)
    }
    if (is_formula(change)) {
      change <- do.call(stats::update, list(last, change), envir = caller)
    }
    fits <- c(fits, list(open_regression(change, "...")))
  }
  if (!all(vapply(fits, is_classical, NA))) {
    abort("`", test, "()` needs fits from `blr()` with `prior_flat()`. Use `anova()`.")
  }
  lapply(fits, as_classical)
}

#' @exportS3Method lmtest::lrtest
lrtest.woodbury_fit <- function(object, ..., name = NULL) {
  do.call(lmtest::lrtest, c(nested_fits(object, list(...), parent.frame(), "lrtest"), name = name))
}

#' @exportS3Method lmtest::waldtest
waldtest.woodbury_fit <- function(object, ..., vcov = NULL, test = c("F", "Chisq"), name = NULL) {
  fits <- nested_fits(object, list(...), parent.frame(), "waldtest")
  test <- check_choice(test, c("F", "Chisq"), "test")
  do.call(lmtest::waldtest, c(fits, list(vcov = vcov, test = test, name = name)))
}
