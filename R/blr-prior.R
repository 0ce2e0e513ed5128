#' Priors for linear coefficients
#'
#' The intercept always has a flat prior. For the other coefficients \eqn{w}:
#'
#' * `prior_normal()` is \eqn{w \sim N(\mathrm{mean}, \mathrm{sd}^2 I)}{w ~ N(mean, sd^2 I)}, or
#'   \eqn{N(\mathrm{mean}, \mathrm{cov})}{N(mean, cov)}. The posterior mean is then ridge
#'   regression. With neither `sd` nor `cov`, one `sd` for the standardised columns is learnt from
#'   the evidence.
#' * `prior_flat()` gives the estimates and intervals of [lm()]. Collinear columns are an error, and
#'   a constant one gets an `NA` coefficient and a warning.
#' * `prior_ard()` learns an `sd` for each coefficient from the evidence. Irrelevant columns drop
#'   out, with a coefficient and an interval of exactly 0. When there are more than half as many
#'   columns as rows, the evidence alone would fit the noise, so a column stays only if its squared
#'   z-score exceeds \eqn{2 \log p}{2 log(p)}. Intervals do not allow for the selection.
#'
#' @param sd Numeric, with one value or one for each coefficient; or `NULL` or [estimated()].
#' @param mean Numeric, with one value or one for each coefficient as typed.
#' @param cov A positive semidefinite numeric matrix, with a row for each coefficient but the
#'   intercept.
#' @param standardize Logical: do `sd` and `cov` apply to the columns divided by their standard
#'   deviations (root mean squares without an intercept)? The default is `FALSE` if either is given.
#' @return An object of class `woodbury_prior`, for [blr()].
#' @references Tipping, M. E. and Faul, A. C. (2003). Fast marginal likelihood maximisation for
#'   sparse Bayesian models. *AISTATS 9*.
#' @examples
#' coef(blr(mpg ~ wt + hp, mtcars, prior = prior_normal(sd = 1)))
#' coef(blr(mpg ~ ., mtcars, prior = prior_ard()))
#' @export
prior_normal <- function(sd = NULL, mean = 0, cov = NULL, standardize = NULL) {
  check_hyperparameter(sd, "sd", single = is_estimated(sd))
  check_rule(is_numbers(mean), mean, "mean", "finite numbers")
  if (!is.null(sd) && !is.null(cov)) {
    abort("Only one of `sd` and `cov` may be given, not both.")
  }
  if (!is.null(cov)) {
    cov <- check_covariance(cov, NROW(cov))
  }
  standardize <- check_flag(standardize %||% (!is.numeric(sd) && is.null(cov)), "standardize")
  root <- cov$root
  if (!is.null(root)) {
    rownames(root) <- rownames(cov$matrix) %||% colnames(cov$matrix)
  }
  new_prior("normal", sd = sd, mean = mean, root = root, standardize = standardize)
}

#' @rdname prior_normal
#' @export
prior_flat <- function() new_prior("flat", standardize = FALSE)

#' @rdname prior_normal
#' @export
prior_ard <- function() new_prior("ard", standardize = TRUE)

new_prior <- function(type, ...) structure(list(type = type, ...), class = "woodbury_prior")

#' @export
format.woodbury_prior <- function(x, ...) {
  if (x$type != "normal") {
    return(if (x$type == "flat") "flat" else "normal, with an SD learnt for each coefficient")
  }
  paste0(
    "normal",
    if (any(x$mean != 0)) paste0(", mean ", listing(signif(x$mean, 4), 3)),
    if (is.numeric(x$sd)) {
      paste0(", SD ", listing(signif(x$sd, 4), 3))
    } else if (is.null(x$root)) {
      ", SD learnt"
    } else {
      ", given covariance"
    },
    if (x$standardize) ", on standardised columns"
  )
}

#' @export
print.woodbury_prior <- function(x, ...) {
  cat("Prior: ", format(x), "\n", sep = "")
  invisible(x)
}

# A basis gives the coordinates in which the prior is spherical: the `kept` columns, less their
# `origin`, times their `scale`, and times `root` if there is one. `sd` is the prior's radius.
prior_basis <- function(prior, names, means, spreads, intercept) {
  count <- length(names)
  basis <- list(
    intercept = intercept,
    kept = seq_len(count),
    origin = means[seq_len(count)] * intercept,
    response_origin = means[count + 1] * intercept,
    scale = rep(1, count),
    prior_mean = per_label(prior$mean %||% 0, names, "mean")
  )
  if (prior$standardize) {
    basis$scale <- 1 / replace(spreads, spreads == 0, Inf)[basis$kept]
  }
  sd <- prior$sd
  if (is.numeric(sd) && length(sd) > 1) {
    basis$scale <- basis$scale * per_label(sd, names, "sd")
    sd <- 1
  }
  if (!is.null(prior$root)) {
    if (nrow(prior$root) != count) {
      abort(
        "`cov` must have a row for each of ",
        ticked(names),
        ", not ",
        counted(nrow(prior$root), "row"),
        "."
      )
    }
    order <- per_label(stats::setNames(seq_len(count), rownames(prior$root)), names, "cov")
    basis$root <- unname(prior$root[order, , drop = FALSE])
    sd <- 1
  }
  c(basis, list(sd = expand_hyperparameter(sd, "sd")))
}

basis_size <- function(basis) ncol(basis$root) %||% length(basis$kept)

# The basis's coordinates of some columns, in the form that the core reads.
in_basis <- function(basis, columns, origin = basis$origin) {
  columns <- c(columns, list(kept = basis$kept, origin = origin[basis$kept], scale = basis$scale))
  if (is.null(basis$root)) {
    return(columns)
  }
  list(blocks = list(multiply(core(core_to_matrix, columns), basis$root)), rows = columns$rows)
}

# From coordinates (a column for each set) to coefficients, less the prior mean.
from_basis <- function(basis, coordinates) {
  if (!is.null(basis$root)) {
    coordinates <- multiply(basis$root, coordinates)
  }
  slopes <- matrix(0, length(basis$origin), NCOL(coordinates))
  slopes[basis$kept, ] <- basis$scale * coordinates
  slopes
}
