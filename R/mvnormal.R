#' Multivariate normal distributions
#'
#' `mvnormal()` makes \eqn{N(m, S)}, `x[i]` is the marginal of some coordinates, and `simulate()`
#' draws. `condition_on()` gives the other coordinates \eqn{a} when \eqn{b} is known,
#' \deqn{N(m_a + S_{ab} S_{bb}^{-1} (b - m_b),\; S_{aa} - S_{ab} S_{bb}^{-1} S_{ba}).}{N(m_a + S_ab
#' S_bb^-1 (b - m_b), S_aa - S_ab S_bb^-1 S_ba).} See also [log_density()].
#'
#' @param mean A numeric vector.
#' @param cov A symmetric, positive semidefinite numeric matrix.
#' @param x,object An `mvnormal`.
#' @param index,i Coordinates, as a numeric, logical or character vector.
#' @param value A numeric vector: the values of the coordinates in `index`.
#' @param nsim An integer: the number of draws.
#' @param seed `NULL`, or an integer seed for these draws alone.
#' @param ... Must be empty.
#' @return An object of class `mvnormal`, a list of `mean` and `cov`. `simulate()` returns a
#'   data frame with a column for each draw.
#' @inherit blr references
#' @examples
#' x <- mvnormal(c(a = 1, b = 2), matrix(c(2, 1, 1, 4), 2))
#' condition_on(x, "b", 6)
#' x["a"]
#' simulate(x, nsim = 3, seed = 1)
#' @export
mvnormal <- function(mean, cov) {
  check_rule(is_numbers(mean) && NCOL(mean) == 1, mean, "mean", "a vector of finite numbers")
  names <- names(drop(mean)) %||% rownames(cov)
  cov <- check_covariance(cov, length(mean))
  new_mvnormal(stats::setNames(as.double(mean), names), (cov$matrix + t(cov$matrix)) / 2)
}

new_mvnormal <- function(mean, cov) {
  dimnames(cov) <- if (!is.null(names(mean))) list(names(mean), names(mean))
  structure(list(mean = mean, cov = cov), class = "mvnormal")
}

# Returns the matrix and a root of it.
check_covariance <- function(cov, size) {
  if (is.numeric(cov) && length(cov) == 1) {
    cov <- matrix(cov)
  }
  holds <- is.matrix(cov) && is_numbers(cov) && all(dim(cov) == size)
  check_rule(holds, cov, "cov", paste("a finite", size, "by", size, "matrix"))
  cov <- as_numbers(cov)
  scale <- sqrt(tcrossprod(abs(diag(cov))))
  if (any(abs(cov - t(cov)) > 1e-8 * scale)) {
    abort("`cov` must be symmetric, but it is not.")
  }
  root <- semidefinite_root(cov)
  if (ncol(root) < size && any(abs(outer_square(root) - cov) > 1e-5 * scale)) {
    abort("`cov` must be positive semidefinite, but it has a negative eigenvalue.")
  }
  list(matrix = cov, root = root)
}

check_mvnormal <- function(x) {
  holds <- inherits(x, "mvnormal") &&
    is.double(x$cov) &&
    identical(dim(x$cov), rep(length(x$mean), 2))
  check_rule(holds, x, "x", "an mvnormal()")
}

coordinates_of <- function(x, index, name) {
  all <- stats::setNames(seq_along(x$mean), names(x$mean))
  picked <- if (is.atomic(index) && (!is.numeric(index) || is_counts(abs(index)))) {
    quietly(all[index])
  }
  check_rule(
    !is.null(picked) && !anyNA(picked),
    index,
    name,
    paste("among the", counted(length(all), "coordinate"))
  )
  unname(picked)
}

#' @rdname mvnormal
#' @export
`[.mvnormal` <- function(x, i) {
  picked <- if (missing(i)) seq_along(x$mean) else coordinates_of(x, i, "i")
  new_mvnormal(x$mean[picked], x$cov[picked, picked, drop = FALSE])
}

#' @rdname mvnormal
#' @export
condition_on <- function(x, index, value) {
  check_mvnormal(x)
  known <- coordinates_of(x, index, "index")
  check_rule(!anyDuplicated(known), index, "index", "free of repeats")
  check_rule(
    is_numbers(value) && length(value) == length(known),
    value,
    "value",
    counted(length(known), "finite number")
  )
  rest <- setdiff(seq_along(x$mean), known)
  rows <- rbind(x$cov[rest, known, drop = FALSE], c(value) - x$mean[known])
  solved <- core(core_factorise, x$cov[known, known, drop = FALSE], rows)$solved
  if (is.null(solved)) {
    abort(
      "The coordinates in `index` must not determine each other, but their covariance is singular."
    )
  }
  cross <- solved[seq_along(rest), , drop = FALSE]
  cov <- x$cov[rest, rest, drop = FALSE] - outer_square(cross)
  diag(cov) <- pmax(diag(cov), 0)
  new_mvnormal(x$mean[rest] + c(multiply(cross, solved[nrow(solved), ])), cov)
}

#' @rdname mvnormal
#' @export
simulate.mvnormal <- function(object, nsim = 1, seed = NULL, ...) {
  check_dots_empty("simulate", ...)
  check_mvnormal(object)
  nsim <- check_count(nsim, "nsim")
  known <- !is.na(object$mean)
  root <- semidefinite_root(object$cov[known, known, drop = FALSE])
  with_seed(seed, {
    draws <- object$mean[known] + multiply(root, normal_matrix(ncol(root), nsim))
    draws_frame(fill_rows(draws, known), names(object$mean))
  })
}

#' @export
print.mvnormal <- function(x, ...) {
  size <- length(x$mean)
  cat("Normal distribution in ", counted(size, "dimension"), "\n", sep = "")
  shown <- seq_len(min(size, 6))
  cov <- x$cov[shown, shown, drop = FALSE]
  colnames(cov) <- sprintf("cov[, %s]", colnames(cov) %||% shown)
  print(cbind(mean = x$mean[shown], cov), digits = 4)
  if (size > 6) {
    cat("... and ", size - 6, " more\n", sep = "")
  }
  invisible(x)
}

check_draws <- function(rows, draws) {
  check_memory(6 * rows * draws, paste("Making", counted(draws, "draw")), "Lower `nsim`")
}

normal_matrix <- function(rows, columns) {
  check_draws(rows, columns)
  matrix(stats::rnorm(as.double(rows) * columns), rows, columns)
}

draws_frame <- function(draws, names) {
  colnames(draws) <- paste0("sim_", seq_len(ncol(draws)))
  rownames(draws) <- if (!is.null(names)) make.unique(names)
  as.data.frame(draws)
}

# Follows stats::simulate(): a seed holds for these draws alone, and is recorded with them.
with_seed <- function(seed, code) {
  check_rule(
    is.null(seed) || length(seed) == 1 && is.numeric(seed) && is_counts(abs(seed), 0),
    seed,
    "seed",
    "NULL or a whole number"
  )
  if (!exists(".Random.seed", globalenv(), inherits = FALSE)) {
    stats::runif(1)
  }
  state <- get(".Random.seed", globalenv())
  if (is.null(seed)) {
    return(structure(code, seed = state))
  }
  on.exit(assign(".Random.seed", state, globalenv()))
  set.seed(seed)
  structure(code, seed = structure(seed, kind = as.list(RNGkind())))
}

# Puts values in their places among all rows, with NA in those that are not `known`.
fill_rows <- function(values, known) {
  if (all(known)) values else take_rows(values, ifelse(known, cumsum(known), NA_integer_))
}
