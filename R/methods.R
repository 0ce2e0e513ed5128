#' Approximations for large data
#'
#' Values for the `method` of [gpr()]. Both equal the exact model in the limit.
#'
#' `vecchia()` orders the rows by maximin distance and replaces the likelihood by
#' \eqn{\prod_i p(y_i \mid y_{N(i)})}{prod p(y[i] | y[N(i)])}, with \eqn{N(i)} the nearest earlier
#' rows. Distances are scaled by the learnt length scales. It takes \eqn{O(nm^3)}{O(n m^3)} time and
#' suits rough functions and little noise. A sum of kernels has no one distance, so half of the
#' neighbours come from the terms' distances added in proportion to their variances, and half from
#' each term's own distance in turn; rows of another group count as far away. A prediction uses its
#' 100 nearest training rows (240 with more than three inputs; see `neighbours` in
#' [predict()][predict.woodbury_gpr]) and, for a sum, 30 rows spread over all the data.
#'
#' `inducing()` summarises the function by its values at \eqn{m} points, and maximises the bound
#' \eqn{\log N(y \mid 0, Q + s^2 I) - \mathrm{tr}(K - Q) / (2 s^2)}{log N(y | 0, Q + s^2 I) - tr(K -
#' Q) / (2 s^2)}, where \eqn{Q = K_{fu} K_{uu}^{-1} K_{uf}}{Q = K_fu K_uu^-1 K_uf}. It takes
#' \eqn{O(nm^2)}{O(n m^2)} time and \eqn{O(m^2)} working memory, and suits smooth functions and much
#' noise. With too few points it takes signal for noise. Hyperparameters are learnt on at most
#' 50,000 rows, picked by their values; the posterior and the bound use all rows.
#'
#' @param neighbours An integer up to 2000: the rows that each row is conditioned on in fitting.
#' @param points An integer: at most how many training rows to pick, each where most variance is
#'   left. Or a data frame of the points themselves.
#' @param learn Logical: move the points to raise the bound?
#' @return An object of class `woodbury_method`.
#' @references
#' Katzfuss, M., Guinness, J. and Lawrence, E. (2022). Scaled Vecchia approximation for fast
#' computer-model emulation. *SIAM/ASA Journal on Uncertainty Quantification*, 10(2), 537--554.
#'
#' Titsias, M. (2009). Variational learning of inducing variables in sparse Gaussian processes.
#' *AISTATS 12*.
#' @concept nearest-neighbour Gaussian process (NNGP)
#' @concept sparse Gaussian process
#' @concept inducing points
#' @examples
#' gpr(depth ~ long + lat, quakes, method = vecchia(20))
#' gpr(dist ~ speed, cars, method = inducing(8))
#' @export
vecchia <- function(neighbours = 30) {
  new_method("vecchia", neighbours = check_neighbours(neighbours))
}

#' @rdname vecchia
#' @export
inducing <- function(points = 500, learn = FALSE) {
  if (!is.list(points) && !is.matrix(points)) {
    points <- check_count(points, "points")
  }
  new_method("inducing", points = points, learn = check_flag(learn, "learn"))
}

check_neighbours <- function(neighbours) {
  neighbours <- check_count(neighbours, "neighbours")
  check_rule(neighbours <= 2000, neighbours, "neighbours", "at most 2000")
}

new_method <- function(name, ...) as_method_value(list(name = name, ...))

as_method_value <- function(settings) {
  kinds <- c(settings$name, if (!is.null(settings$local)) "layered")
  class(settings) <- c(sprintf("woodbury_%s", kinds), "woodbury_method")
  settings
}

# What a user gave as `method`.
as_method <- function(method) {
  if (inherits(method, "woodbury_method")) {
    return(as_method_value(method))
  }
  if (any(method %in% c("REML", "fREML", "ML", "GCV.Cp"))) {
    abort("`method` chooses a solver, so leave out \"", method[1], "\". ", habit_advice[["REML"]])
  }
  name <- check_choice(method, c("auto", "exact", "vecchia", "inducing"), "method")
  switch(name, vecchia = vecchia(), inducing = inducing(), new_method(name))
}

#' @export
print.woodbury_method <- function(x, ...) {
  cat("Method: ", format(x), "\n", sep = "")
  invisible(x)
}

# What is asked of a method. The defaults suit an exact solver with no options.

#' @export
format.woodbury_method <- function(x, ...) x$name

# What its log likelihood is: "exact", an "approximation" or a "lower bound".
evidence_kind <- function(method) UseMethod("evidence_kind")

#' @export
evidence_kind.default <- function(method) "exact"

# Likelihoods can be compared if this is the same for all.
compared_as <- function(method) UseMethod("compared_as")

#' @export
compared_as.default <- function(method) evidence_kind(method)

is_exact <- function(method) evidence_kind(method) == "exact"

# The doubles that each row of draws takes, beyond the result.
cells_for_paths <- function(method, fit, target) UseMethod("cells_for_paths")

#' @export
cells_for_paths.woodbury_method <- function(method, fit, target) {
  NROW(fit$model$posterior$lower) + 100
}

# Whether it needs the earlier rows again to take new ones, or has all it needs in sums.
keeps_rows <- function(method) UseMethod("keeps_rows")

#' @export
keeps_rows.woodbury_method <- function(method) TRUE

# Whether those sums stay the same when the kernel's parameters change.
sums_serve_any_kernel <- function(method) UseMethod("sums_serve_any_kernel")

#' @export
sums_serve_any_kernel.woodbury_method <- function(method) FALSE

# The method to use for data in pieces; for a GP-LVM, with the memory that it needs; and for a fit
# whose rows have grown by those `added`.
method_for_chunks <- function(method, needs_points) UseMethod("method_for_chunks")

#' @export
method_for_chunks.woodbury_method <- function(method, needs_points) {
  abort("With `data_chunks()`, `method` must be \"auto\" or `inducing()`, not ", method$name, ".")
}

method_for_latent <- function(method, count, ndim) UseMethod("method_for_latent")

#' @export
method_for_latent.woodbury_method <- function(method, count, ndim) {
  abort(
    "`method` must be \"auto\", \"exact\" or `inducing()` with a number of points, ",
    "since the positions are not known yet."
  )
}

method_for_more_rows <- function(method, fit, added) UseMethod("method_for_more_rows")

#' @export
method_for_more_rows.woodbury_method <- function(method, fit, added) method

# For data in pieces, given the `fit` to a sample: the sums of some rows, those of two pieces
# together, and the fit to all. `learn(method)` fits again with another method, and is NULL if the
# hyperparameters are to be held.
sums_of_rows <- function(method, fit, rows) UseMethod("sums_of_rows")

add_sums <- function(method, fit, first, second) UseMethod("add_sums")

finish_from_sums <- function(method, fit, sums, learn) UseMethod("finish_from_sums")

# What the core reads of it: in a search, and in predicting a target.
search_settings <- function(method, design, covariance, rows) UseMethod("search_settings")

#' @export
search_settings.woodbury_method <- function(method, design, covariance, rows) method

prediction_settings <- function(method, fit, target) UseMethod("prediction_settings")

#' @export
prediction_settings.woodbury_method <- function(method, fit, target) {
  # The automatic method might have chosen vecchia(), so a caller cannot know that it did not.
  is_open <- inherits(fit$model$settings$method, "woodbury_auto")
  if (!is.null(target$neighbours) && !is_open) {
    abort("`neighbours` applies only to a fit by `vecchia()`.")
  }
  method
}
