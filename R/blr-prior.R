#' Priors for linear coefficients
#'
#' The intercept always has a flat prior. For the other coefficients \eqn{w}:
#'
#' * `prior_normal()` is \eqn{w \sim N(\mathrm{mean}, \mathrm{sd}^2 I)}{w ~ N(mean, sd^2 I)}, or
#'   \eqn{N(\mathrm{mean}, \mathrm{cov})}{N(mean, cov)}. The posterior mean is then ridge
#'   regression. With neither `sd` nor `cov`, one `sd` for the standardised columns is learnt from
#'   the evidence. A factor is then standardised as a whole, in orthonormal contrasts, so that the
#'   fit does not depend on which level is first; `coef()` keeps the contrasts as typed.
#' * `prior_flat()` gives the estimates and intervals of [lm()]. Collinear columns are an error.
#'   A constant one, or one that an interaction's empty cell leaves over, gets an `NA` coefficient
#'   and a warning.
#' * `prior_ard()` learns an `sd` for each coefficient, which may be 0, and
#'   [averages][woodbury-integration] over which columns matter. A factor's columns share an `sd`,
#'   in those same contrasts, and so stay or go together. With `integrate = FALSE`, irrelevant
#'   columns drop out, with a coefficient and an interval of exactly 0; intervals ignore that.
#'   If there are then over half as many columns as rows, the evidence alone would fit the noise, so
#'   a column stays only if its squared z-score exceeds \eqn{2 \log p}{2 log(p)}.
#'
#' Beside group terms, the prior's SDs are learnt and integrated over with those of the groups.
#' `prior_ard()` then shrinks useless columns towards 0, and drops none.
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
#' @concept ridge regression
#' @concept shrinkage
#' @concept automatic relevance determination
#' @concept variable selection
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

new_prior <- function(type, ...) `class<-`(list(type = type, ...), "woodbury_prior")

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

# The prior as the core reads it: spherical with a radius `sd`, once the columns are multiplied by
# their `scale`, and by `root` if there is one.
core_prior <- function(prior, design) {
  names <- design$linear$names
  prior <- unclass(prior)
  count <- length(names)
  sd <- prior$sd
  is_shared <- is.null(prior$root) && (!is.numeric(sd) || length(sd) == 1)
  scale <- rep(1, count)
  mean <- per_label(prior$mean %||% 0, names, "mean")
  if (is.numeric(sd) && length(sd) > 1) {
    scale <- per_label(sd, names, "sd")
    sd <- 1
  }
  root <- prior$root
  if (!is.null(root)) {
    if (nrow(root) != count) {
      abort(
        "`cov` must have a row for each of ",
        ticked(names),
        ", not ",
        counted(nrow(root), "row"),
        "."
      )
    }
    order <- per_label(stats::setNames(seq_len(count), rownames(root)), names, "cov")
    root <- root[order, , drop = FALSE]
    sd <- 1
  }
  list(
    type = prior$type,
    standardize = prior$standardize,
    mean = mean,
    scale = scale,
    root = root,
    levels = if (is_shared && prior$standardize) level_coding(design),
    sd = expand_hyperparameter(sd, "sd")
  )
}

# Beside group terms, the prior's SDs are among the `covariance`'s parameters, at its `positions`.
with_coefficient_prior <- function(covariance, prior, design) {
  names <- design$linear$names
  if ((prior$type %||% "flat") == "flat" || length(names) == 0) {
    return(list(covariance = covariance))
  }
  own <- core_prior(prior, design)
  is_each <- prior$type == "ard" || is.numeric(prior$sd) && length(prior$sd) > 1
  own$scale[] <- 1
  built <- list2env(covariance["parameters"])
  sd <- if (is.null(prior$root)) prior$sd else 1
  owners <- replace(seq_along(names), own$levels$columns, own$levels$columns[own$levels$blocks])
  is_first <- owners == seq_along(names)
  labels <- ifelse(owners %in% owners[!is_first], design$linear$labels[design$linear$assign], names)
  own$positions <- if (is_each) {
    add_parameters(built, sd, "sd", "prior", labels[is_first])[cumsum(is_first)[owners]]
  } else {
    add_parameters(built, sd, "sd", "prior")
  }
  list(covariance = with_parameter_table(covariance, built$parameters), prior = own)
}
