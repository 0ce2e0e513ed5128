#' Steer the search for a hyperparameter
#'
#' Wherever a hyperparameter can be given, a number is held, `NULL` is estimated from starting
#' values and within bounds that come from the data, and `estimated()` is estimated from your start
#' or within your bounds. The search maximises the evidence \eqn{\log p(y \mid \theta)}{log p(y |
#' theta)} over \eqn{\log\theta}{log(theta)}.
#'
#' @param start,lower,upper Numeric, in the data's units, or `NULL` to leave it to the data. For
#'   length scales and periods, one number or one for each column. [blr()] scans the whole range,
#'   so it needs no start.
#' @param prior Two increasing positive numbers, the 95% limits of a log-normal prior; or a function
#'   that gives the log density at one value of the hyperparameter, up to a constant. That is the
#'   density of an SD itself, and not of its logarithm or its square. Its mass must be finite
#'   between `lower` and `upper`. Either serves each column alike. For a group's SD, write
#'   [k_group()] in place of `(1 | g)`. `integrate = "auto"` then
#'   [integrates][woodbury-integration], and `FALSE` does not use it.
#' @return An object of class `woodbury_estimated`.
#' @inherit gpr references
#' @examples
#' fit <- gpr(dist ~ k_rbf(speed, lengthscale = estimated(10, upper = 20)), cars)
#' hyperparameters(fit)
#'
#' half_cauchy <- estimated(prior = function(sd) dcauchy(sd, 0, 5, log = TRUE))
#' hyperparameters(gpr(extra ~ group + k_group(ID, sd = half_cauchy), sleep))
#' @export
estimated <- function(start = NULL, lower = NULL, upper = NULL, prior = NULL) {
  is_bound <- function(value) is.numeric(value) && length(value) > 0 && !anyNA(value)
  check_rule(is.null(start) || is_magnitudes(start), start, "start", "positive and finite")
  check_rule(
    is.null(lower) || is_numbers(lower) && all(lower >= 0),
    lower,
    "lower",
    "zero or positive"
  )
  check_rule(is.null(upper) || is_bound(upper) && all(upper > 0), upper, "upper", "positive")
  given <- Filter(Negate(is.null), list(lower = lower, start = start, upper = upper))
  if (length(setdiff(lengths(given), 1)) > 1) {
    abort("`start`, `lower` and `upper` must have one length, not ", listing(lengths(given)), ".")
  }
  for (k in seq_along(given)[-1]) {
    if (any(given[[k - 1]] > given[[k]])) {
      abort(
        "`",
        names(given)[k - 1],
        "` must not exceed `",
        names(given)[k],
        "`, but ",
        describe(given[[k - 1]]),
        " exceeds ",
        describe(given[[k]]),
        "."
      )
    }
  }
  settings <- list(start = start, lower = lower, upper = upper)
  settings$prior <- prior
  structure(settings, class = "woodbury_estimated")
}

# Its user checks a prior, and so can name the parameter.
check_prior <- function(value, name) {
  prior <- value$prior
  if (is.null(prior) || is.function(prior)) {
    return(invisible())
  }
  rule <- "given a `prior` of two increasing positive numbers, or a function"
  check_rule(is_magnitudes(prior) && length(prior) == 2 && prior[1] < prior[2], prior, name, rule)
  holds <- all(prior[2] > value$lower, prior[1] < value$upper)
  check_rule(holds, prior, name, "given a `prior` that overlaps its `lower` and `upper` bounds")
}

is_estimated <- function(value) inherits(value, "woodbury_estimated")

estimated_call <- function(value) {
  as.call(c(quote(estimated), Filter(Negate(is.null), unclass(value))))
}

#' @export
print.woodbury_estimated <- function(x, ...) {
  print(estimated_call(x))
  invisible(x)
}

# Positive numbers whose squares, and products of those, neither overflow nor vanish.
is_magnitudes <- function(value) is_numbers(value) && all(value > 1e-100 & value < 1e100)

check_hyperparameter <- function(value, name, single = TRUE, zero = FALSE) {
  if (is.null(value)) {
    return(invisible())
  }
  numbers <- list(value)
  if (is_estimated(value)) {
    check_prior(value, name)
    numbers <- unclass(value)[c("start", "lower", "upper")]
  }
  holds <- is_estimated(value) ||
    is_magnitudes(value) ||
    zero && is_numbers(value) && all(value == 0)
  check_rule(
    holds && (!single || all(lengths(numbers) <= 1)),
    value,
    name,
    paste0(
      if (single) "one number" else "numbers",
      if (zero) " from 0" else " above 0",
      " and below 1e100, NULL or estimated()"
    )
  )
}

# A hyperparameter as vectors with an entry for each label. NA is left to the data.
expand_hyperparameter <- function(value, name, labels = NA_character_) {
  open <- rep(NA_real_, length(labels))
  given <- list(
    held = open,
    start = open,
    lower = open,
    upper = open,
    prior_lower = open,
    prior_upper = open
  )
  if (is.numeric(value)) {
    value <- list(held = value)
  } else if (is.function(value$prior)) {
    prior <- tabulate_prior(value, name)
    given$prior_table <- rep(list(prior$table), length(labels))
    value <- c(
      value["start"],
      prior[c("lower", "upper")],
      prior_lower = prior$limits[1],
      prior_upper = prior$limits[2]
    )
  } else if (!is.null(value$prior)) {
    value <- c(value[1:3], prior_lower = value$prior[[1]], prior_upper = value$prior[[2]])
  }
  for (part in names(value)[lengths(value) > 0]) {
    given[[part]] <- per_label(value[[part]], labels, name)
  }
  given
}

# One number for each label: recycled from one, matched by name, or taken in order.
per_label <- function(numbers, labels, name) {
  if (length(numbers) == 1) {
    return(rep(as.double(numbers), length(labels)))
  }
  check_rule(
    length(numbers) == length(labels),
    numbers,
    name,
    if (length(labels) == 1) "one number" else paste("one number, or one each for", ticked(labels))
  )
  if (is.null(names(numbers))) {
    return(as.double(numbers))
  }
  check_rule(setequal(names(numbers), labels), names(numbers), name, paste("named", ticked(labels)))
  as.double(numbers[labels])
}
