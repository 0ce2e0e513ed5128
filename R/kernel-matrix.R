#' Covariance matrices and Gaussian process priors
#'
#' `kernel_matrix()` gives \eqn{K_{ij} = k(x_i, z_j)}{K[i, j] = k(x[i], x2[j])}, and `gp_prior()`
#' the distribution \eqn{N(m(x), K)} of the function's values. There are no data to learn from, so
#' a hyperparameter left `NULL` is 1, and an [estimated()] one is its start. But `nu` is then 3/2,
#' and a change is at the middle of the range of `x`.
#'
#' @param kernel A [kernel][kernels].
#' @param x,x2 Points: a numeric vector, a matrix with a row each, or a data frame.
#' @param mean A number, a numeric vector with a value for each point, or a function of `x`.
#' @return A numeric matrix, or an [mvnormal()].
#' @inherit gpr references
#' @examples
#' kernel_matrix(k_rbf(lengthscale = 2, sd = 1), 1:3)
#'
#' x <- seq(0, 5, 0.05)
#' draws <- simulate(gp_prior(k_matern(nu = 3 / 2), x), nsim = 3, seed = 1)
#' matplot(x, draws, type = "l", lty = 1)
#' @export
kernel_matrix <- function(kernel, x, x2 = x) {
  check_kernel(kernel)
  check_chosen(kernel)
  named <- setdiff(unlist(lapply(do.call(c, kernel_expressions(kernel)), symbols_in)), ".")
  form <- point_frame(x, named)
  kernel <- fill_inputs(kernel, lapply(names(form$data), as.name))
  kernel <- with_varying_coefficients(kernel, form$data, parent.frame())
  request <- c(list(terms = stats::terms(~1), env = parent.frame()), kernel_expressions(kernel))
  read <- read_design(request, form$data)
  design <- c(read$design, list(matrix_columns = form$matrix_columns))
  others <- read$rows
  if (!missing(x2)) {
    if (is.factor(x2)) {
      x2 <- as.character(x2)
    }
    others <- replay_design(design, x2, name = "x2", strict = FALSE)
  }
  for (rows in list(read$rows, others)) {
    if (!is.null(incomplete_rows(rows$values, rows))) {
      abort("`x` and `x2` must not have missing values.")
    }
  }
  check_memory(
    as.double(read$rows$count) * others$count,
    "This covariance matrix",
    "Use fewer points"
  )
  layout <- input_layout(kernel, design)
  inputs <- kernel_inputs(list(layout = layout), read$rows)
  as_typed <- map_leaves(kernel, function(leaf) {
    leaf$standardize <- leaf$standardize %||% FALSE
    leaf
  })
  covariance <- compile_kernel(as_typed, layout, inputs, intercept = TRUE)
  covariance$values <- values_without_data(covariance$parameters)
  core(core_kernel_matrix, covariance, inputs, kernel_inputs(covariance, others))
}

values_without_data <- function(given) {
  start <- pmin(pmax(1, given$lower, na.rm = TRUE), given$upper, na.rm = TRUE)
  start[given$parameter == "nu"] <- 1.5
  start[given$parameter == "at"] <- exp(5)
  ifelse(is.na(given$held), ifelse(is.na(given$start), start, given$start), given$held)
}

# Points as a data frame. Columns without names take those that the kernel uses.
point_frame <- function(x, named) {
  if (is.list(x)) {
    return(list(data = x))
  }
  check_rule(is.atomic(x) && length(x) > 0, x, "x", "a vector, a matrix or a data frame of points")
  names <- usable_names(colnames(x))
  labels <- names %||% if (length(named) == NCOL(x)) named else paste0("x", seq_len(NCOL(x)))
  list(
    data = as_input_frame(x, labels),
    matrix_columns = list(names = names, width = NCOL(x), labels = labels)
  )
}

#' @rdname kernel_matrix
#' @export
gp_prior <- function(kernel, x, mean = 0) {
  covariance <- kernel_matrix(kernel, x)
  if (is.function(mean)) {
    mean <- explain_errors(mean(x), "`mean` could not be evaluated")
  }
  check_rule(
    is_numbers(mean) && length(mean) %in% c(1, nrow(covariance)),
    mean,
    "mean",
    paste("one number, or one for each of the", counted(nrow(covariance), "point"))
  )
  new_mvnormal(rep_len(as.double(mean), nrow(covariance)), covariance)
}

#' @rdname kernels
#' @param x A kernel. Its plot shows the covariance, and a few draws from the prior, along a line
#'   on which all columns are equal.
#' @param xlim Numeric: the range of that line.
#' @export
plot.woodbury_kernel <- function(x, xlim = NULL, ...) {
  line <- map_leaves(x, function(leaf) {
    leaf[c("by", "name")] <- NULL
    leaf$inputs <- list()
    if (leaf$type == "group" || has_given_levels(leaf)) {
      leaf$type <- "constant"
    }
    for (parameter in names(parameter_slots)[parameter_slots %in% per_column_slots]) {
      value <- leaf[[parameter]]
      leaf[[parameter]] <- if (is_estimated(value)) value$start[1] else value[1]
      if (is.character(value)) leaf[[parameter]] <- calendar_days[[value]]
    }
    leaf
  })
  reach <- vapply(
    kernel_leaves(line),
    function(leaf) leaf[[if (leaf$type == "periodic") "period" else "lengthscale"]] %||% 1,
    0
  )
  xlim <- xlim %||% (c(-3, 3) * max(reach))
  check_rule(is_numbers(xlim) && length(xlim) == 2, xlim, "xlim", "two numbers")
  grid <- seq(xlim[1], xlim[2], length.out = 401)
  covariance <- kernel_matrix(line, grid)
  root <- semidefinite_root(covariance)
  draws <- multiply(root, matrix(stats::qnorm(scrambled(seq_len(3 * ncol(root)))), ncol(root)))
  anchor <- if ("linear" %in% vapply(kernel_leaves(line), `[[`, "", "type")) 301 else 201
  local_panels(2)
  open_panel(
    grid,
    c(0, covariance[, anchor]),
    list(xlab = "x", ylab = paste0("k(x, ", signif(grid[anchor], 3), ")"), main = "Covariance"),
    ...
  )
  graphics::lines(grid, covariance[, anchor], col = ink$line, lwd = 2)
  open_panel(grid, draws, list(xlab = "x", ylab = "f(x)", main = "Draws from the prior"), ...)
  graphics::matlines(grid, draws, col = level_colours(3), lty = 1, lwd = 1.5)
  invisible(data.frame(x = grid, covariance = covariance[, anchor]))
}
