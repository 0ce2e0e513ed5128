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
#' | `family_box_cox()` | positive numbers that are normal after a power | `noise_sd`, `power` | a precision |
#' | `binomial()` | 0 and 1, a logical, two levels of which the second is a success, `cbind(successes, failures)`, or shares | | the trials |
#' | `family_betabinomial()` | the same, whose probability varies as a share of `family_beta()` does | `precision` | the trials |
#' | `poisson()` | counts; give an exposure as `offset(log(exposure))` | | a repeat |
#' | `family_negbin()` | counts with the variance `mean + mean^2 / size` | `size` | a repeat |
#' | `Gamma("log")` | positive numbers with the variance `mean^2 / shape` | `shape` | a precision |
#' | `family_tweedie()` | amounts with exact zeros, with the variance `dispersion * mean^power` | `dispersion`, `power` | a precision |
#' | `family_beta()` | shares strictly between 0 and 1, with the variance `mean * (1 - mean) / (1 + precision)` | `precision` | a repeat |
#' | `family_ordinal()` | an ordered factor | a `gap` for each middle class | a repeat |
#' | `family_categorical()` | a factor | | a repeat |
#' | [family_zero_inflated()], [family_hurdle()] | another family's, with extra zeros | `zeros` | as there |
#' | [family_cox()], [family_weibull()] | times to an event | Weibull's `shape` | a repeat |
#'
#' What is learnt appears in [hyperparameters()], and may have [a formula][woodbury-parameters] of
#' its own. A learnt `size` is at least 2 over the number of rows, below which they could not bound
#' the mean; `print()` says if it ends there.
#'
#' @section Links:
#' `binomial()`, `poisson()`, `Gamma()` and `gaussian()` take each link that they take in [glm()].
#' Where a link could give a mean outside the response's range, as the identity can for a count, the
#' mean stops just inside it. A log or a logit link needs no such stop, and suits kernel terms best.
#'
#' @section Method:
#' The posterior is found by expectation propagation, so [logLik()] is an approximation. Under
#' [prior_flat()] with no kernel or group term, the estimates and `logLik()` are those of maximum
#' likelihood, as from [glm()], `MASS::glm.nb()`, `MASS::polr()` or `survival::survreg()`. The
#' `shape` of `Gamma()` is too, where `glm()` uses Pearson's statistic.
#'
#' If a column with a flat prior separates the outcomes, or nearly, as a level with only zeros does,
#' a warning names it, and the rows that it sends away are predicted as by [glm()]. Beside kernel or
#' group terms the function gets a weak prior instead, which keeps it finite. So does that of a
#' response that is all zeros.
#'
#' @section Box and Cox's power:
#' Under `family_box_cox()`, \eqn{(y^p - 1) / p} is normal, or \eqn{\log y}{log(y)} at \eqn{p = 0}.
#' That suits a response whose spread grows with its size. Predictions, draws, scores and `logLik()`
#' are on the response's own scale, so a prediction is a mean and not a median. Coefficients, terms,
#' `sigma()` and `type = "link"` are on the power's. The power maximises the evidence, on as many
#' rows as put its standard error below 0.04, and is then plugged in. Beyond ten times the largest
#' response the transformation goes on as a straight line, so that the far tail cannot swamp a mean.
#'
#' @section Censored durations:
#' Under `gaussian()` a model would predict negative durations, so give their logarithm:
#' `Surv(log(time), status)` is the log-normal model. Positive times whose intervals reach below
#' zero are an error, unless you name `family = gaussian()`.
#'
#' @section Classes:
#' `family_ordinal()` is the cumulative link model, by default with proportional odds. Its cut
#' points have a mean of zero, and [summary()] gives them less the intercept, as `polr()` does.
#'
#' `family_categorical()` is the multinomial logit. Each class has a function, and in each row those
#' add up to zero. They share their hyperparameters, so no class is a reference. `coef()` has a
#' set for each class: subtract the first for those of `nnet::multinom()`. `parameter =` a class
#' gives the answers for its function. The cost grows steeply with the classes. So beyond ten, and
#' where it would be large, each is fitted against all the others with its own hyperparameters, and
#' their probabilities are scaled to add up to 1; `print()` then says so. Kernels lose little by
#' that, but [blr()] then draws only a straight boundary around each class. [prior_flat()] always
#' gives the multinomial's maximum.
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
#' @param size,precision,dispersion `NULL` to learn it, a positive number to hold it, [estimated()],
#'   or a one-sided formula for its logarithm.
#' @param power `NULL` to learn it, or a number to hold it: Box and Cox's from -3 to 3, and
#'   Tweedie's between 1 and 2. That may be [estimated()] too.
#' @param link A string: the name of the link.
#' @param df A number of at least 1: the degrees of freedom. Fewer allow wilder outliers.
#' @return A `family` object for [blr()] and [gpr()].
#' @references Minka (2001). Expectation propagation for approximate Bayesian inference.
#'
#'   Dunn and Smyth (1996). Randomized quantile residuals.
#' @concept logistic regression
#' @concept Poisson regression
#' @concept negative binomial
#' @concept generalized linear mixed model (GLMM)
#' @concept ordinal regression
#' @concept multinomial logit
#' @concept beta regression
#' @concept robust regression
#' @concept tobit
#' @concept Tweedie
#' @concept classification
#' @concept expectation propagation
#' @concept Box-Cox transformation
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

new_family <- function(name, link, constants = NULL) {
  links <- unclass(stats::make.link(link))[c("linkfun", "linkinv", "mu.eta")]
  structure(c(list(family = name, link = link, constants = constants), links), class = "family")
}

# The constants for a family's one parameter: what is `given` of it, or else its formula.
parameter_constants <- function(value, name) {
  if (is_formula(value)) {
    return(list(formulas = parameter_formula(value, name)))
  }
  check_hyperparameter(value, name)
  check_rule(!is.numeric(value) || length(value) == 1, value, name, "one number")
  list(given = expand_hyperparameter(value, name))
}

# Without its environment, which a saved fit would drag along.
parameter_formula <- function(formula, name) {
  holds <- is_formula(formula) && length(formula) == 2
  check_rule(holds, formula, name, "a one-sided formula, as in `~ x`")
  stats::setNames(list(right_side(formula)), name)
}

#' @rdname families
#' @export
family_negbin <- function(size = NULL) {
  new_family("negative binomial", "log", parameter_constants(size, "size"))
}

#' @rdname families
#' @export
family_beta <- function(precision = NULL) {
  new_family("beta", "logit", parameter_constants(precision, "precision"))
}

#' @rdname families
#' @export
family_betabinomial <- function(precision = NULL) {
  new_family("beta-binomial", "logit", parameter_constants(precision, "precision"))
}

#' @rdname families
#' @export
family_tweedie <- function(power = NULL, dispersion = NULL) {
  check_rule(!is_formula(power), power, "power", "NULL, a number or estimated()")
  check_rule(!is_estimated(power) || is.null(power$prior), power, "power", "given no `prior`")
  power <- parameter_constants(power, "power")$given
  numbers <- stats::na.omit(unlist(power))
  numbers <- numbers[numbers > 0 & is.finite(numbers)]
  check_rule(all(numbers > 1 & numbers < 2), c(numbers), "power", "strictly between 1 and 2")
  power <- lapply(power, function(value) if (value %in% numbers) power_odds(value) else NA_real_)
  own <- parameter_constants(dispersion, "dispersion")
  dispersion <- own$given %||% expand_hyperparameter(NULL, "dispersion")
  own$fixed <- c(dispersion = dispersion$held, power = power$held)
  own$given <- if (!is.na(dispersion$held)) {
    power
  } else if (!is.na(power$held)) {
    dispersion
  } else {
    replace(dispersion, names(power), Map(c, dispersion[names(power)], power))
  }
  new_family("Tweedie", "log", own)
}

#' @rdname families
#' @export
family_student <- function(df = 4) {
  check_rule(is_numbers(df) && length(df) == 1 && df >= 1, df, "df", "one number of at least 1")
  new_family("Student's t", "identity", list(freedom = as.double(df)))
}

#' @rdname families
#' @export
family_ordinal <- function(link = c("logit", "probit", "cloglog")) {
  new_family("ordinal", check_choice(link, c("logit", "probit", "cloglog"), "link"))
}

#' @rdname families
#' @export
family_categorical <- function() new_family("categorical", "logit")

#' @rdname woodbury-parameters
#' @export
family_zero_inflated <- function(family, zeros = ~1) {
  with_extra_zeros(if (!missing(family)) family, zeros, "zero_inflated")
}

#' @rdname woodbury-parameters
#' @export
family_hurdle <- function(family, zeros = ~1) {
  with_extra_zeros(if (!missing(family)) family, zeros, "hurdle")
}

with_extra_zeros <- function(family, zeros, kind) {
  family <- as_family(family)
  entry <- families[[paste(kind, entry_name(family), sep = "_")]]
  if (is.null(entry)) {
    rests <- Filter(function(own) identical(own$core$name, kind), families)
    typed <- vapply(rests, function(own) families[[own$core$inner]]$typed, "")
    abort("`family_", kind, "()` takes a `family` among ", ticked(typed), ", with those links.")
  }
  constants <- family[["constants"]]
  constants$formulas <- c(parameter_formula(zeros, "zeros"), constants$formulas)
  new_family(entry$title, entry$link, constants)
}

#' @rdname woodbury-survival
#' @export
family_cox <- function() new_family("Cox", "log")

#' @rdname woodbury-survival
#' @export
family_weibull <- function(shape = NULL) {
  new_family("Weibull", "log", parameter_constants(shape, "shape"))
}
