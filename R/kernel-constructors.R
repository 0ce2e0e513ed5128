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
#'   for `nu` = 1/2, 3/2 or 5/2: functions with no, one or two derivatives.
#' * `k_rq()`: \eqn{(1 + r^2 / (2\alpha))^{-\alpha}}{(1 + r^2 / (2 alpha))^-alpha}, a mixture of
#'   length scales.
#' * `k_periodic()`: \eqn{\exp(-2 \sum \sin^2(\pi d / p) / \ell^2)}{exp(-2 sum sin^2(pi d / p) /
#'   l^2)} for differences \eqn{d} and period \eqn{p}. Its length scale has no units.
#' * `k_linear()`: \eqn{x^\top z}{x'z}. A factor adds 1 where the levels are equal.
#' * `k_group()`: 1 within a level, or combination of levels, and 0 across: a random intercept.
#' * `k_constant()`: 1.
#'
#' Two different levels of a factor differ by 1, and the factor has one length scale. In a product
#' only one `sd` can be learnt: the first that is not given. Any others left `NULL` are 1.
#'
#' @param ... Columns, as names or expressions such as `log(x)` or [lonlat()]. None means all
#'   inputs.
#' @param sd,lengthscale,alpha,period Numeric to hold it, `NULL` to estimate it, or [estimated()].
#'   `lengthscale` and `period` may have a value for each column.
#' @param nu Numeric: 1/2, 3/2 or 5/2.
#' @param ard Logical: a length scale (and period) for each column, or one for all?
#' @param by A column name or expression. Each of its levels gets an independent curve, with shared
#'   hyperparameters, and a level never seen gets the prior.
#' @param name A string that names the term, for `terms` and `exclude` in
#'   [predict()][predict.woodbury_gpr].
#' @param inputs A character vector of column names, for programming.
#' @param standardize Logical: apply `sd` to standardised columns rather than to the columns as
#'   typed? The default is `TRUE` unless `sd` is a number.
#' @return An object of class `woodbury_kernel`.
#' @inherit gpr references
#' @seealso [kernel_matrix()], [gp_prior()]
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
  inputs = NULL
) {
  new_leaf("rbf", environment())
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
  inputs = NULL
) {
  check_rule(
    is_numbers(nu) && nu[1] %in% c(0.5, 1.5, 2.5) && length(nu) == 1,
    nu,
    "nu",
    "1/2, 3/2 or 5/2"
  )
  new_leaf("matern", environment())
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
  inputs = NULL
) {
  new_leaf("rq", environment())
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
  new_leaf("periodic", environment())
}

#' @rdname kernels
#' @export
k_linear <- function(..., sd = NULL, standardize = NULL, by = NULL, name = NULL, inputs = NULL) {
  if (!is.null(standardize)) {
    check_flag(standardize, "standardize")
  }
  new_leaf("linear", environment())
}

#' @rdname kernels
#' @export
k_group <- function(..., sd = NULL, by = NULL, name = NULL, inputs = NULL) {
  new_leaf("group", environment())
}

#' @rdname kernels
#' @export
k_constant <- function(..., sd = NULL, by = NULL, name = NULL) {
  check_dots_empty("k_constant", ...)
  new_leaf("constant", environment())
}

kernel_types <- c("rbf", "matern", "rq", "periodic", "linear", "group", "constant")

# Makes a kernel from the arguments in a constructor's `frame`.
new_leaf <- function(type, frame) {
  columns <- as.list(eval(quote(substitute(list(...))), frame))[-1]
  unknown <- setdiff(names(columns), "")
  if (length(unknown) > 0) {
    abort("`k_", type, "()` has no argument ", ticked(unknown), ".")
  }
  settings <- mget(setdiff(ls(frame), "by"), frame)
  inputs <- settings$inputs
  check_rule(
    is.null(inputs) || is.character(inputs) && !anyNA(inputs) && all(nzchar(inputs)),
    inputs,
    "inputs",
    "column names"
  )
  settings$inputs <- unique(lapply(c(columns, as.list(inputs)), column_expression, type))
  by <- eval(quote(substitute(by)), frame)
  if (!is.null(by)) {
    settings$by <- column_expression(by, type)
  }
  if (!is.null(settings$name)) {
    check_string(settings$name, "name")
  }
  if ("ard" %in% names(settings)) {
    check_flag(settings$ard, "ard")
  }
  for (parameter in c("sd", "alpha")) {
    check_hyperparameter(settings[[parameter]], parameter)
  }
  for (parameter in c("lengthscale", "period")) {
    check_hyperparameter(settings[[parameter]], parameter, single = isFALSE(settings$ard))
  }
  structure(c(list(type = type), Filter(Negate(is.null), settings)), class = "woodbury_kernel")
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
