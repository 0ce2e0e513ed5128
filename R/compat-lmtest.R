# lmtest. Its defaults would take the residual degrees of freedom for those of the intervals, and
# the evidence for a maximised likelihood.

#' @exportS3Method lmtest::coeftest
coeftest.woodbury_fit <- function(x, vcov. = NULL, df = NULL, ...) {
  x <- open_regression(x, "x")
  tests <- lmtest::coeftest.default(x, vcov., df %||% summary_freedom(x), ...)
  if (is.null(vcov.) && is.null(df)) {
    tests[, 3:4] <- coefficient_table(x, 0.95)[rownames(tests), c("statistic", "p")]
  }
  tests
}

#' @exportS3Method lmtest::coefci
coefci.woodbury_fit <- function(x, parm = NULL, level = 0.95, vcov. = NULL, df = NULL, ...) {
  if (is.null(vcov.) && is.null(df)) {
    return(stats::confint(x, parm %||% TRUE, level))
  }
  freedom <- df %||% summary_freedom(open_regression(x, "x"))
  lmtest::coefci.default(x, parm, level, vcov., freedom, ...)
}

# The fits that lmtest's arguments stand for: each is a fit, or a change to the one before it.
nested_fits <- function(object, changes, caller, test) {
  fits <- list(open_regression(object, "object"))
  null_model <- if (fits[[1]]$design$linear$intercept) . ~ 1 else . ~ 0
  for (change in if (length(changes) > 0) changes else list(null_model)) {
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
  is_plain <- function(fit) is_classical(fit) && is.null(noise_labels(fit$noise))
  if (!all(vapply(fits, is_plain, NA))) {
    abort(
      "`",
      test,
      "()` needs fits from `blr()` with `prior_flat()` and a constant noise. Use `anova()`."
    )
  }
  lapply(fits, function(fit) {
    twin <- as_classical(fit)
    is_held <- has_noise(fit) && !noise_is_estimated(fit$noise)
    if (is_held) {
      structure(twin, noise_sd = fit$noise$sd, class = c("woodbury_held_lm", "lm"))
    } else {
      twin
    }
  })
}

# An lm() whose noise SD is known.

#' @export
vcov.woodbury_held_lm <- function(object, ...) {
  attr(object, "noise_sd")^2 * summary(object)$cov.unscaled
}

#' @export
df.residual.woodbury_held_lm <- function(object, ...) Inf

#' @export
logLik.woodbury_held_lm <- function(object, ...) {
  sds <- attr(object, "noise_sd") / sqrt(object$weights %||% 1)
  each <- stats::dnorm(object$residuals, 0, sds, log = TRUE)[is.finite(sds)]
  structure(sum(each), df = object$rank, nobs = length(each), class = "logLik")
}

#' @exportS3Method lmtest::lrtest
lrtest.woodbury_fit <- function(object, ..., name = NULL) {
  do.call(
    lmtest::lrtest.default,
    c(nested_fits(object, list(...), parent.frame(), "lrtest"), name = name)
  )
}

#' @exportS3Method lmtest::waldtest
waldtest.woodbury_fit <- function(object, ..., vcov = NULL, test = c("F", "Chisq"), name = NULL) {
  fits <- nested_fits(object, list(...), parent.frame(), "waldtest")
  test <- check_choice(test, c("F", "Chisq"), "test")
  do.call(lmtest::waldtest.default, c(fits, list(vcov = vcov, test = test, name = name)))
}
