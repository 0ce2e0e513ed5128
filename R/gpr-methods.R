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

new_method <- function(name, ...) structure(list(name = name, ...), class = "woodbury_method")

check_neighbours <- function(neighbours) {
  neighbours <- check_count(neighbours, "neighbours")
  check_rule(neighbours <= 2000, neighbours, "neighbours", "at most 2000")
}

as_method <- function(method) {
  if (inherits(method, "woodbury_method")) {
    return(method)
  }
  name <- check_choice(method, c("auto", "exact", "vecchia", "inducing"), "method")
  switch(name, vecchia = vecchia(), inducing = inducing(), new_method(name))
}

point_count <- function(points) {
  if (is.null(dim(points)) && !is.list(points)) {
    points
  } else {
    NROW(if (is.list(points)) points[[1]] else points)
  }
}

#' @export
format.woodbury_method <- function(x, ...) {
  switch(
    x$name,
    vecchia = paste0("Vecchia, ", counted(x$neighbours, "neighbour")),
    inducing = paste0(counted(point_count(x$points), "inducing point"), if (x$learn) ", learnt"),
    x$name
  )
}

#' @export
print.woodbury_method <- function(x, ...) {
  cat("Method: ", format(x), "\n", sep = "")
  invisible(x)
}

# An exact fit to this many rows takes a few seconds.
largest_exact <- 4000

check_method_size <- function(method, count, columns) {
  job <- function(fit) paste(fit, "on", counted(count, "row"))
  switch(
    method$name,
    exact = check_memory(
      2.2 * count^2,
      job("An exact fit"),
      "Use `method = vecchia()` or `inducing()`"
    ),
    vecchia = check_memory(
      count * (min(method$neighbours, count) + 8 * columns + 10),
      job("A Vecchia fit"),
      "Use fewer `neighbours`, or `inducing()`"
    ),
    inducing = {
      size <- if (is.integer(method$points)) {
        min(method$points, count)
      } else {
        point_count(method$points)
      }
      check_memory(
        size * (20 * size + 6000),
        paste("A fit with", counted(size, "inducing point")),
        "Use fewer `points`, or `vecchia()`"
      )
    }
  )
}
