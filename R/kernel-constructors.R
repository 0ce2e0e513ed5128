#' Kernels
#'
#' A kernel is the prior covariance of a Gaussian process. Use kernels as terms of a [gpr()]
#' formula, or as values: they print, plot, add and multiply.
#'
#' With \eqn{r^2} the sum over columns of (difference / `lengthscale`)^2, each kernel is `sd`^2
#' times:
#'
#' * `k_rbf()`: \eqn{\exp(-r^2 / 2)}{exp(-r^2 / 2)}, for very smooth functions.
#' * `k_matern()`: with \eqn{t = \sqrt{2\nu}\, r}{t = sqrt(2 nu) r}, \eqn{e^{-t}}{exp(-t)},
#'   \eqn{(1 + t) e^{-t}}{(1 + t) exp(-t)} or \eqn{(1 + t + t^2/3) e^{-t}}{(1 + t + t^2/3) exp(-t)}
#'   for `nu` = 1/2, 3/2 or 5/2: functions with no, one or two derivatives. Any other `nu` gives
#'   \eqn{2^{1 - \nu} t^\nu K_\nu(t) / \Gamma(\nu)}{2^(1 - nu) t^nu K_nu(t) / Gamma(nu)}, and is
#'   interpolated to about ten digits. Only those three make a series exact at any size.
#' * `k_rq()`: \eqn{(1 + r^2 / (2\alpha))^{-\alpha}}{(1 + r^2 / (2 alpha))^-alpha}, a mixture of
#'   length scales.
#' * `k_periodic()`: \eqn{\exp(-2 \sum \sin^2(\pi d / p) / \ell^2)}{exp(-2 sum sin^2(pi d / p) /
#'   l^2)} for differences \eqn{d} and period \eqn{p}. Its length scale has no units.
#' * `k_linear()`: \eqn{x^\top z}{x'z}. A factor adds 1 where the levels are equal.
#' * `k_group()`: 1 within a level, or combination of levels, and 0 across: a random intercept.
#' * `k_constant()`: 1.
#'
#' A period that is learnt starts from the peaks of a periodogram, within its bounds and with the
#' weights, after other periods and inputs have been taken out. Times may be uneven.
#'
#' Two different levels of a factor differ by 1, and the factor has one length scale. In a product
#' only one `sd` can be learnt: the first that is not given. Any others left `NULL` are 1.
#'
#' @section Clocks:
#' A period of `"day"` or `"week"` follows the clock of the column's time zone, so eight in the
#' morning stays in its place when the clocks change. The other kernels on that column read the same
#' clock, which runs fast for the hour before it goes forward and slow for the two hours about its
#' going back. Other periods keep to the time that has passed: give `period = 86400` for a cycle
#' that follows the sun.
#'
#' @param ... Columns, as names or expressions such as `log(x)` or [lonlat()]. None means all
#'   inputs.
#' @param sd,lengthscale,alpha,period Numeric to hold it, `NULL` to estimate it, or [estimated()].
#'   `lengthscale` and `period` may have a value for each column. For dates and times, `period` may
#'   be `"hour"`, `"day"`, `"week"`, `"month"`, `"quarter"` or `"year"`. See "Clocks".
#' @param nu A positive number, `NULL` to estimate it between 0.1 and 25, or [estimated()].
#' @param rotate Logical: learn the direction of the length scales' axes too? Then \eqn{r^2} gains
#'   twice the product of each two scaled differences times their `tilt`, between -1 and 1. With
#'   more than two columns, the tilts are partial correlations.
#' @param ard Logical: a length scale (and period) for each column, or one for all?
#' @param by A column name or expression. For a factor, text, a logical or a date, each level gets
#'   an independent curve, with shared hyperparameters, and a level never seen gets the prior. A
#'   number multiplies the term, which is then its varying coefficient: `predict(deriv = )` gives
#'   that. Write `factor(id)` for numbered groups, unless another term has them as its groups.
#' @param name A string that names the term, for `terms` and `exclude` in
#'   [predict()][predict.woodbury_gpr].
#' @param inputs A character vector of column names, for programming.
#' @param standardize Logical: apply `sd` to standardised columns rather than to the columns as
#'   typed? The default is `TRUE` unless `sd` is a number.
#' @return An object of class `woodbury_kernel`.
#' @inherit gpr references
#' @concept covariance function
#' @concept variogram model
#' @concept sill and range
#' @concept anisotropy
#' @concept autoregressive (AR1) errors
#' @concept varying coefficient
#' @concept random effect
#' @concept seasonality
#' @seealso [k_auto()], [k_known()], [k_custom()], [k_change()], [kernel_matrix()], [gp_prior()]
#' @examples
#' seasonal <- k_rbf(lengthscale = 3, sd = 1) * k_periodic(period = 1, lengthscale = 1)
#' seasonal
#' plot(seasonal)
#'
#' # A shared growth curve, and a curve for each tree about it
#' fit <- gpr(circumference ~ k_rbf(age) + k_rbf(age, by = Tree, name = "tree"), Orange)
#' predict(fit, data.frame(age = 1000), exclude = "tree", interval = "credible")
#' @name kernels
NULL

#' @rdname kernels
#' @export
k_rbf <- function(
  ...,
  sd = NULL,
  lengthscale = NULL,
  ard = TRUE,
  by = NULL,
  name = NULL,
  inputs = NULL,
  rotate = FALSE
) {
  settings <- list(sd = sd, lengthscale = lengthscale, ard = ard, name = name, rotate = rotate)
  new_leaf("rbf", substitute(list(...)), inputs, substitute(by), settings)
}

#' @rdname kernels
#' @export
k_matern <- function(
  ...,
  nu = 5 / 2,
  sd = NULL,
  lengthscale = NULL,
  ard = TRUE,
  by = NULL,
  name = NULL,
  inputs = NULL,
  rotate = FALSE
) {
  # It must stay among the settings, where NULL would be left out.
  nu <- nu %||% estimated()
  settings <- list(
    nu = nu,
    sd = sd,
    lengthscale = lengthscale,
    ard = ard,
    name = name,
    rotate = rotate
  )
  new_leaf("matern", substitute(list(...)), inputs, substitute(by), settings)
}

#' @rdname kernels
#' @export
k_rq <- function(
  ...,
  alpha = NULL,
  sd = NULL,
  lengthscale = NULL,
  ard = TRUE,
  by = NULL,
  name = NULL,
  inputs = NULL,
  rotate = FALSE
) {
  settings <- list(
    alpha = alpha,
    sd = sd,
    lengthscale = lengthscale,
    ard = ard,
    name = name,
    rotate = rotate
  )
  new_leaf("rq", substitute(list(...)), inputs, substitute(by), settings)
}

#' @rdname kernels
#' @export
k_periodic <- function(
  ...,
  period = NULL,
  sd = NULL,
  lengthscale = NULL,
  ard = TRUE,
  by = NULL,
  name = NULL,
  inputs = NULL
) {
  period <- period_word(period)
  settings <- list(period = period, sd = sd, lengthscale = lengthscale, ard = ard, name = name)
  new_leaf("periodic", substitute(list(...)), inputs, substitute(by), settings)
}

#' @rdname kernels
#' @export
k_linear <- function(..., sd = NULL, standardize = NULL, by = NULL, name = NULL, inputs = NULL) {
  if (!is.null(standardize)) {
    check_flag(standardize, "standardize")
  }
  settings <- list(sd = sd, standardize = standardize, name = name)
  new_leaf("linear", substitute(list(...)), inputs, substitute(by), settings)
}

#' @rdname kernels
#' @export
k_group <- function(..., sd = NULL, by = NULL, name = NULL, inputs = NULL) {
  settings <- list(sd = sd, name = name)
  new_leaf("group", substitute(list(...)), inputs, substitute(by), settings)
}

#' @rdname kernels
#' @export
k_constant <- function(..., sd = NULL, by = NULL, name = NULL) {
  check_dots_empty("k_constant", ...)
  settings <- list(sd = sd, name = name)
  new_leaf("constant", substitute(list(...)), NULL, substitute(by), settings)
}

# A constructor's arguments declare its kernel's parameters. This gives each parameter's slot in the
# core's leaf, from which its starts and bounds follow, and in which order they are listed.
parameter_slots <- c(
  sd = "sd",
  lengthscale = "lengthscale",
  alpha = "shape",
  nu = "shape",
  period = "period"
)
per_column_slots <- c("lengthscale", "period")

parameters_of <- function(type) {
  parameter_slots[names(parameter_slots) %in% kernel_arguments[[paste0("k_", type)]]]
}

# `columns` is the call list(...), and `by` an expression.
new_leaf <- function(type, columns, inputs, by, settings) {
  columns <- as.vector(columns, "list")[-1]
  if (any(nzchar(names(columns)))) {
    abort("`k_", type, "()` has no argument ", ticked(setdiff(names(columns), "")), ".")
  }
  check_rule(
    is.null(inputs) || is.character(inputs) && !anyNA(inputs) && all(nzchar(inputs)),
    inputs,
    "inputs",
    "column names"
  )
  leaf <- list(
    type = type,
    inputs = distinct_expressions(lapply(c(columns, inputs), column_expression, type))
  )
  leaf$by <- if (!is.null(by)) column_expression(by, type)
  if (!is.null(settings$name)) {
    check_string(settings$name, "name")
  }
  if ("ard" %in% names(settings)) {
    check_flag(settings$ard, "ard")
  }
  settings <- settings[!vapply(settings, is.null, NA)]
  if (!is.null(settings$rotate) && !check_flag(settings$rotate, "rotate")) {
    settings$rotate <- NULL
  }
  if (!is.null(settings$rotate) && !settings$ard) {
    abort("`rotate = TRUE` needs a length scale for each column, and so `ard = TRUE`.")
  }
  in_words <- if (is.character(settings$period)) "period"
  for (parameter in setdiff(
    names(settings)[names(settings) %in% names(parameter_slots)],
    in_words
  )) {
    single <- !parameter_slots[[parameter]] %in% per_column_slots || !settings$ard
    check_hyperparameter(settings[[parameter]], parameter, single)
  }
  leaf <- c(leaf, settings)
  class(leaf) <- "woodbury_kernel"
  leaf
}

column_expression <- function(column, type) {
  if (is.character(column) && length(column) == 1 && nzchar(column)) {
    return(as.name(column))
  }
  if (!is.language(column)) {
    abort(
      "The unnamed arguments of `k_",
      type,
      "()`, and `by`, must be columns, not ",
      describe(column),
      ". Name hyperparameters, as in `sd = 1`."
    )
  }
  column
}
