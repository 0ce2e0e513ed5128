#' Kernels from a matrix, from a function, or with a change
#'
#' These work in sums, products and `by` as the other [kernels] do.
#'
#' * `k_known()` has a covariance that is given, such as a kinship or a phylogeny's. Levels are
#'   matched by its `dimnames`, and those with no rows can be predicted. It is exact by default at
#'   any size, at the cost of a dense fit to the distinct rows. Given as a sparse `precision`
#'   instead, as the inverse of a pedigree's relationships is, it takes a million levels. For a map,
#'   see [k_graph()].
#' * `k_custom()` is `sd`^2 times a function of the scaled distance. That is called while the fit is
#'   set up, and is interpolated from there on, so it costs what a built-in kernel does. It is
#'   tested for being positive definite in as many dimensions as it has columns.
#' * `k_change()` is one kernel before a point and another from there on, with independent
#'   functions. To learn the point, it blends them by a logistic curve, whose `width` is learnt too.
#'
#' @inheritParams kernels
#' @param sd,lengthscale Numeric to hold it, `NULL` to estimate it, or [estimated()].
#' @param id,x A column, as a name or an expression.
#' @param cov A numeric matrix that is symmetric and positive semi-definite, with `dimnames`.
#' @param precision Its inverse instead: a sparse `Matrix` or a numeric matrix that is symmetric and
#'   positive definite, with `dimnames`.
#' @param correlation A function from a vector of distances to their correlations, which is 1 at 0.
#' @param before,after Kernels.
#' @param at A number or a date to hold the point, `NULL` to learn it, or [estimated()] with a start
#'   or bounds.
#' @param width A number in the units of `x`, 0 for a step, `NULL` or [estimated()]. `NULL` is a
#'   step if `at` is held.
#' @return An object of class `woodbury_kernel`.
#' @inherit gpr references
#' @concept animal model
#' @concept pedigree
#' @concept kinship
#' @concept phylogenetic regression
#' @concept change point
#' @examples
#' nile <- data.frame(year = 1871:1970, flow = c(Nile))
#' hyperparameters(gpr(flow ~ k_change(year, k_constant(), k_constant()), nile))
#'
#' gpr(dist ~ k_custom(speed, correlation = function(r) 1 / (1 + r^2)), cars)
#'
#' # Each state shares with those in its region and in its division
#' same <- function(labels) outer(labels, labels, `==`)
#' kin <- (same(state.region) + same(state.division)) / 2
#' dimnames(kin) <- list(state.name, state.name)
#' states <- data.frame(state = state.name, income = state.x77[, "Income"])
#' fit <- gpr(income ~ k_known(state, kin), states[-1, ])
#' predict(fit, states[1, ], interval = "prediction")
#' @name kernels-given
NULL

#' @rdname kernels-given
#' @export
k_known <- function(id, cov = NULL, sd = NULL, by = NULL, name = NULL, precision = NULL) {
  if (missing(id) || is.null(cov) == is.null(precision)) {
    abort("`k_known()` must have a column of levels, and either their `cov` or their `precision`.")
  }
  settings <- if (is.null(precision)) {
    list(cov = check_known(cov), cov_name = typed_name(substitute(cov), cov, "cov"))
  } else {
    typed <- typed_name(substitute(precision), precision, "precision")
    list(precision = precision, sparse = sparse_precision(precision), cov_name = typed)
  }
  settings <- c(settings, list(sd = sd, name = name))
  new_leaf("known", call("list", substitute(id)), NULL, substitute(by), settings)
}

# What formula() calls a matrix, or a list of neighbours.
typed_name <- function(typed, value, usual) {
  if (is.name(typed)) as.character(typed) else attr(value, "typed") %||% usual
}

has_given_levels <- function(leaf) leaf$type %in% c("known", "graph")

# The name of the argument that gave them, if any did.
given_argument <- function(leaf) {
  if (has_given_levels(leaf)) Find(function(name) !is.null(leaf[[name]]), given_arguments)
}
given_arguments <- c("cov", "precision", "neighbours")

with_given_levels <- function(compiled, leaf, built, term) {
  compiled$profile <- "known"
  own <- leaf$sparse
  if (is.null(own)) {
    compiled[c("known", "mean_square")] <- list(unname(leaf$cov), mean(diag(leaf$cov)))
    return(compiled)
  }
  if (leaf$type == "graph" && !identical(spatial_odds(leaf$spatial), Inf)) {
    compiled$shape <- add_parameters(built, spatial_odds(leaf$spatial), "spatial", term)
  }
  compiled$mean_square <- mean(own$variances)
  c(compiled, list(precision = own[names(own) != "levels"]))
}

check_known <- function(cov) {
  if (is.data.frame(cov) || isS4(cov)) {
    cov <- as.matrix(cov)
  }
  check_rule(
    is.matrix(cov) && is_numbers(cov) && nrow(cov) == ncol(cov),
    cov,
    "cov",
    "a square matrix of finite numbers"
  )
  levels <- usable_names(rownames(cov) %||% colnames(cov))
  if (is.null(levels)) {
    abort("`cov` must have distinct `dimnames`, by which its levels are matched.")
  }
  if (setequal(colnames(cov), levels)) {
    cov <- cov[, levels, drop = FALSE]
  }
  size <- max(abs(cov))
  # Numbers that were saved as text keep about this many digits.
  slack <- 1e-6 * size
  apart <- which(abs(cov - t(cov)) > slack, arr.ind = TRUE)
  if (nrow(apart) > 0) {
    abort("`cov` must be symmetric, but is not for ", quoted(levels[sort(apart[1, ])]), ".")
  }
  cov <- matrix((cov + t(cov)) / 2, length(levels), dimnames = list(levels, levels))
  if (
    size == 0 ||
      is.null(core(
        core_factorise,
        cov + diag(slack * sqrt(nrow(cov)), nrow(cov)),
        cov[1, , drop = FALSE]
      ))
  ) {
    abort(
      "`cov` must be positive semi-definite and not zero, ",
      "but gives some sum of levels no variance, or less."
    )
  }
  cov
}

# The place of each of a variable's `values` among a known covariance's `levels`.
known_places <- function(values, levels, label, argument) {
  codes <- recognise_levels(values, levels, label)
  lacking <- unseen_levels(codes, levels)
  if (length(lacking) > 0) {
    abort(
      "`",
      argument,
      "` must have every level of `",
      label,
      "`, but lacks ",
      quoted(lacking),
      "."
    )
  }
  as.double(codes)
}

#' @rdname kernels-given
#' @export
k_custom <- function(
  ...,
  correlation,
  sd = NULL,
  lengthscale = NULL,
  ard = TRUE,
  by = NULL,
  name = NULL,
  inputs = NULL,
  rotate = FALSE
) {
  if (missing(correlation) || !is.function(correlation)) {
    abort("`k_custom()` must have a `correlation`, which is a function of the distance.")
  }
  settings <- list(
    correlation = correlation,
    sd = sd,
    lengthscale = lengthscale,
    ard = ard,
    name = name,
    rotate = rotate
  )
  new_leaf("custom", substitute(list(...)), inputs, substitute(by), settings)
}

correlations_at <- function(correlation, distances) {
  values <- explain_errors(suppressWarnings(correlation(c(distances))), "`correlation` failed")
  if (!is.numeric(values) || length(values) != length(distances)) {
    abort(
      "`correlation` must give a number for each of a vector of distances. ",
      "Use `ifelse()`, not `if`."
    )
  }
  bad <- which(!is.finite(values))[1]
  if (!is.na(bad)) {
    abort(
      "`correlation` must be finite, but is ",
      values[bad],
      " at ",
      signif(distances[bad], 3),
      "."
    )
  }
  replace(distances, TRUE, values)
}

check_correlation <- function(correlation, dimensions) {
  at_zero <- correlations_at(correlation, 0)
  if (abs(at_zero - 1) > 1e-8) {
    abort("`correlation` must be 1 at a distance of 0, not ", signif(at_zero, 4), ".")
  }
  cells <- expand.grid(seq_len(100), seq_len(dimensions))
  distances <- as.matrix(stats::dist(matrix(scrambled(as.matrix(cells)), 100))) / sqrt(dimensions)
  for (side in 3^(-1:4)) {
    values <- eigen(correlations_at(correlation, side * distances), TRUE, only.values = TRUE)$values
    if (min(values) < -1e-7 * max(values)) {
      abort(
        "`correlation` must be positive definite in ",
        counted(dimensions, "dimension"),
        ", but is not."
      )
    }
  }
}

# As src/kernel/table.h reads it, from the values at Chebyshev's nodes in each segment.
correlation_table <- function(correlation) {
  bits <- 5L
  first <- -70L
  places <- c((1 - cospi((1:6 - 0.5) / 6)) / 2, 0.5)
  doublings <- rep(2^(first:40), each = 2^bits)
  squares <- outer(places, seq_len(2^bits) - 1, `+`) / 2^bits + 1
  squares <- scale_columns(matrix(squares, 7, length(doublings)), doublings)
  # So close to 1 the values have few digits, and a power of the distance stands in for them.
  lost <- squares * NA
  start <- min(which(squares[1, ] > 2^-40))
  lost[, -(1:start)] <- 1 - correlations_at(correlation, sqrt(squares[, -(1:start)]))
  edge <- min(which(lost[1, ] > 1e-7), ncol(lost) - 2^bits)
  power <- log2(lost[1, edge + 2^bits] / lost[1, edge])
  if (!is.finite(power)) {
    abort("`correlation` must fall from 1 as the distance grows.")
  }
  power <- if (abs(power - 1) < 1e-3) 1 else power
  lost[, 1:edge] <- lost[1, edge] * (squares[, 1:edge] / squares[1, edge])^power
  powers <- outer(places, 0:5, `^`)
  coefficients <- solve(powers[1:6, ], lost[1:6, ])
  missed <- abs(powers[7, ] %*% coefficients - lost[7, ])
  if (max(missed) > 1e-3) {
    abort(
      "`correlation` must be continuous and die away, but changes too fast near ",
      signif(sqrt(squares[7, which(missed > 1e-3)[1]]), 3),
      ". For a cycle, use `k_periodic()`."
    )
  }
  last <- min(max(which(abs(1 - lost[7, ]) > 1e-16)) + 2, ncol(lost))
  list(coefficients = coefficients[, seq_len(last)], bits = bits, first = first)
}

#' @rdname kernels-given
#' @export
k_change <- function(x, before, after, at = NULL, width = NULL, by = NULL, name = NULL) {
  if (missing(x) || missing(before) || missing(after)) {
    abort("`k_change()` must have a column, and the kernels `before` and `after`.")
  }
  check_rule(is_kernel(before), before, "before", "a kernel")
  check_rule(is_kernel(after), after, "after", "a kernel")
  is_point <- is.atomic(at) &&
    length(at) == 1 &&
    column_type(at) %in% numeric_types &&
    is.finite(at)
  rule <- "one number or date, NULL, or `estimated()` with no prior"
  check_rule(is.null(at) || is_point || is_estimated(at) && is.null(at$prior), at, "at", rule)
  check_hyperparameter(width, "width", zero = is_point)
  gate <- new_leaf(
    "change",
    call("list", substitute(x)),
    NULL,
    substitute(by),
    list(at = at, width = width, name = name)
  )
  structure(list(type = "change", parts = list(gate, before, after)), class = "woodbury_kernel")
}

# The products of both sides. A point that is learnt is the logarithm of its parameter, on a scale
# on which the rows run from 0 to 10.
compile_change <- function(node, built, term, scaled) {
  gate <- unclass(node$parts[[1]])
  rising <- blank_leaf(gate, built$layout)
  if (length(rising$columns) != 1 || rising$is_level) {
    abort("`k_change()` must have one numeric column, not ", ticked(labels_of(gate$inputs)), ".")
  }
  ends <- range(built$inputs[, rising$columns])
  is_held <- !is.null(gate$at) && !is_estimated(gate$at)
  rising$centre <- if (is_held) {
    in_units_of(gate$at, built$layout, rising$columns, "at")
  } else {
    ends[1]
  }
  rising$divisor <- if (ends[2] > ends[1]) diff(ends) / 10 else 1
  at <- if (is_held) 1 else gate$at
  if (is_estimated(at)) {
    at[] <- lapply(at, function(place) {
      if (!is.null(place)) exp(pmin(pmax((place - ends[1]) / rising$divisor, -10), 20))
    })
  }
  rising$shape <- add_parameters(built, at, "at", term, built$layout$name[rising$columns])
  if (!identical(as.double(if (!is_estimated(gate$width)) gate$width %||% if (is_held) 0), 0)) {
    rising$lengthscale <- add_parameters(
      built,
      gate$width,
      "width",
      term,
      built$layout$name[rising$columns]
    )
  }
  rising$mean_square <- 0.5
  groups <- add_by_leaf(gate, built, term)
  side <- function(kernel, direction, scaled) {
    built$leaves[[length(built$leaves) + 1]] <- c(rising, gate = direction)
    own <- length(built$leaves)
    lapply(compile_node(kernel, built, term, scaled), c, own, groups)
  }
  c(side(node$parts[[2]], -1L, scaled), side(node$parts[[3]], 1L, TRUE))
}

# A function for each parameter that is searched for on another scale than it is shown on.
shown_scales <- function(covariance) {
  scales <- vector("list", length(covariance$values))
  scales[covariance$parameters$parameter == "tilt"] <- list(function(values) tanh(log(values)))
  scales[covariance$parameters$parameter == "spatial"] <- list(function(odds) 1 / (1 + 1 / odds))
  for (leaf in Filter(function(leaf) !is.null(leaf$gate), covariance$leaves)) {
    scales[[leaf$shape]] <- local({
      own <- leaf
      function(values) own$centre + own$divisor * log(values)
    })
  }
  scales
}

# formula() names each matrix, and two that were typed as expressions have the same name.
with_distinct_matrix_names <- function(kernel) {
  if (is_leaf(kernel)) {
    return(kernel)
  }
  seen <- list()
  map_leaves(kernel, function(leaf) {
    if (is.null(given_argument(leaf))) {
      return(leaf)
    }
    given <- leaf[[given_argument(leaf)]]
    while (!identical(seen[[leaf$cov_name]] %||% given, given)) {
      leaf$cov_name <- paste0(leaf$cov_name, "_")
    }
    seen[[leaf$cov_name]] <<- given
    leaf
  })
}
