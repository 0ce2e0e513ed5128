# The rows of a table cannot be broken.
# nolint start: line_length_linter.
#' Families: classes, counts, shares, outliers and censoring
#'
#' `family` in [blr()] and [gpr()] says how a response depends on the function. It is one of these,
#' its function or its name, and works with every kernel, method and prior.
#'
#' | `family` | Response | Learnt | A weight is |
#' |---|---|---|---|
#' | `gaussian()` | numbers, or a [survival::Surv()] that is censored on the left, on the right or in an interval | `noise_sd` | a precision |
#' | `family_student()` | numbers with outliers | `noise_sd`, its scale | a precision |
#' | `binomial()`, logit or probit | 0 and 1, a logical, two levels of which the second is a success, `cbind(successes, failures)`, or shares | | the trials |
#' | `poisson()` | counts; give an exposure as `offset(log(exposure))` | | a repeat |
#' | `family_negbin()` | counts with the variance `mean + mean^2 / size` | `size` | a repeat |
#' | `Gamma("log")` | positive numbers with the variance `mean^2 / shape` | `shape` | a precision |
#' | `family_beta()` | shares strictly between 0 and 1, with the variance `mean * (1 - mean) / (1 + precision)` | `precision` | a repeat |
#' | `family_ordinal()` | an ordered factor | a `gap` for each middle class | a repeat |
#' | `family_categorical()` | a factor | | a repeat |
#'
#' What is learnt appears in [hyperparameters()]. A learnt `size` is at least 2 over the number of
#' rows, below which they could not bound the mean; `print()` says if it ends there.
#'
#' @section Method:
#' The posterior is found by expectation propagation, so [logLik()] is an approximation. Under
#' [prior_flat()] the estimates are those of maximum likelihood, as from [glm()], `MASS::glm.nb()`,
#' `MASS::polr()` or `survival::survreg()`. The `shape` of `Gamma()` is too, where `glm()` uses
#' Pearson's statistic.
#'
#' If a column with a flat prior separates the outcomes, or nearly, as a level with only zeros does,
#' a warning names it, and the rows that it sends away are predicted as by [glm()]. Beside kernel or
#' group terms the function gets a weak prior instead, which keeps it finite. So does that of a
#' response that is all zeros.
#'
#' @section Survival times:
#' A normal model would predict negative durations, so give their logarithm: `Surv(log(time),
#' status)` is the log-normal model. Positive times whose intervals reach below zero are an error,
#' unless you name `family = gaussian()`. `strata()`, `cluster()` and `frailty()` are errors.
#'
#' @section Classes:
#' `family_ordinal()` is the proportional-odds model. Its cut points have a mean of zero, and
#' [summary()] gives them less the intercept, as `polr()` does.
#'
#' `family_categorical()` has a function for each class, with its own hyperparameters: the log odds
#' of that class against all the others. Their probabilities are scaled to add up to 1. This is not
#' the multinomial logit model, and [blr()] can draw only a straight boundary around each class.
#'
#' For both, [predict()][predict.woodbury_gpr] gives a matrix of probabilities, and
#' `type = "class"` the most probable class. There may be up to 500 classes.
#'
#' @section Checking a fit:
#' `residuals(fit, "quantile")` are standard normal under any family that is right, and
#' `plot(fit, which = "calibration")` shows whether probabilities can be taken at their word.
#' [summary()] says if Poisson counts are overdispersed, and lists the `outliers` of
#' `family_student()`: rows that count less than a quarter in `weights(fit, "working")`.
#'
#' @param size,precision `NULL` to learn it, a positive number to hold it, or [estimated()].
#' @param df A number of at least 1: the degrees of freedom. Fewer allow wilder outliers.
#' @return A `family` object for [blr()] and [gpr()].
#' @references Minka (2001). Expectation propagation for approximate Bayesian inference.
#'
#'   Dunn and Smyth (1996). Randomized quantile residuals.
#' @examples
#' blr(am ~ wt + hp, mtcars, family = binomial())
#' hyperparameters(blr(breaks ~ wool + tension, warpbreaks, family = family_negbin()))
#' summary(blr(stack.loss ~ ., stackloss, family = family_student()))$outliers
#'
#' fit <- blr(Species ~ Petal.Width + Sepal.Width, iris, family = family_categorical())
#' predict(fit, iris[c(1, 75, 150), ])
#' @name families
NULL
# nolint end

new_family <- function(name, link, ...) {
  links <- unclass(stats::make.link(link))[c("linkfun", "linkinv", "mu.eta")]
  constants <- if (...length() > 0) list(...)
  structure(c(list(family = name, link = link, constants = constants), links), class = "family")
}

given_parameter <- function(value, name) {
  check_hyperparameter(value, name)
  check_rule(!is.numeric(value) || length(value) == 1, value, name, "one number")
  expand_hyperparameter(value, name)
}

#' @rdname families
#' @export
family_negbin <- function(size = NULL) {
  new_family("negative binomial", "log", given = given_parameter(size, "size"))
}

#' @rdname families
#' @export
family_beta <- function(precision = NULL) {
  new_family("beta", "logit", given = given_parameter(precision, "precision"))
}

#' @rdname families
#' @export
family_student <- function(df = 4) {
  check_rule(is_numbers(df) && length(df) == 1 && df >= 1, df, "df", "one number of at least 1")
  new_family("Student's t", "identity", freedom = as.double(df))
}

#' @rdname families
#' @export
family_ordinal <- function() new_family("ordinal", "logit")

#' @rdname families
#' @export
family_categorical <- function() new_family("categorical", "logit")
