#' Areas and their neighbours
#'
#' `k_graph()` gives each area an effect that is like those of its neighbours, as in a disease map.
#' It is the BYM2 model, whose covariance is
#' \eqn{\mathrm{sd}^2 (\phi R^- + (1 - \phi) I)}{sd^2 (spatial R^- + (1 - spatial) I)}. \eqn{R} is
#' the precision of the intrinsic conditional autoregression (ICAR). In each connected piece of the
#' map its effects sum to zero, and it is scaled so that their typical variance is 1. An island's
#' effect is independent. So `sd` means the same on any map, and `spatial` is the share of the
#' variance that follows the neighbours.
#'
#' It is fitted by a sparse factor at any size, beside any other terms and under every family. Areas
#' with no data can be predicted. Times a Matern kernel in time, it is a [model of space by
#' time][woodbury-space-time].
#'
#' @section Matching areas:
#' If `neighbours` has names (a list's, a matrix's `dimnames`, or an `nb`'s `region.id` other than
#' its default), `id` must be among them. Otherwise whole numbers from 1 are positions, a factor
#' with a level for each area is matched by its levels' order, and any other `id` needs one row for
#' each area, in order.
#'
#' With an sf geometry of polygons as `id`, areas are neighbours if they touch, even at a point.
#' Give an area with no data a row whose response is `NA`. New data then have those same polygons,
#' and `plot()` draws them.
#'
#' @inheritParams kernels
#' @param id A column, as a name or an expression.
#' @param neighbours An spdep `nb`; a list with each area's neighbours, as positions or names; or a
#'   symmetric matrix, perhaps sparse, whose cells that are not zero are the neighbours' weights.
#'   `NULL` for polygons.
#' @param spatial A number from 0 to 1 to hold it, `NULL` to learn it, or [estimated()]. 1 is the
#'   scaled ICAR.
#' @param sd Numeric to hold it, `NULL` to estimate it, or [estimated()].
#' @return An object of class `woodbury_kernel`.
#' @concept BYM model
#' @concept intrinsic conditional autoregressive (ICAR) model
#' @concept Gaussian Markov random field
#' @concept disease mapping
#' @concept small area estimation
#' @seealso [k_known()] for any other sparse precision.
#' @references Riebler, A., Sorbye, S. H., Simpson, D. and Rue, H. (2016). An intuitive Bayesian
#'   spatial model for disease mapping that accounts for scaling. *Statistical Methods in Medical
#'   Research*, 25(4), 1145--1165.
#'
#'   Freni-Sterrantino, A., Ventrucci, M. and Rue, H. (2018). A note on intrinsic conditional
#'   autoregressive models for disconnected graphs. *Spatial and Spatio-temporal Epidemiology*, 26,
#'   25--34.
#' @examplesIf requireNamespace("sf", quietly = TRUE)
#' nc <- sf::st_read(system.file("shape/nc.shp", package = "sf"), quiet = TRUE)
#' nc$expected <- nc$BIR74 * sum(nc$SID74) / sum(nc$BIR74)
#' fit <- gpr(SID74 ~ k_graph(geometry) + offset(log(expected)), nc, family = poisson())
#' hyperparameters(fit)
#' # The probability that each county's risk is above the state's
#' head(predict(fit, type = "exceedance", threshold = nc$expected))
#' @export
k_graph <- function(id, neighbours = NULL, spatial = NULL, sd = NULL, by = NULL, name = NULL) {
  if (missing(id)) {
    abort("`k_graph()` must have a column of areas.")
  }
  spatial_odds(spatial)
  settings <- list(neighbours = neighbours, spatial = spatial, sd = sd, name = name)
  if (!is.null(neighbours)) {
    settings$sparse <- graph_precision(neighbours)
    settings$cov_name <- typed_name(substitute(neighbours), neighbours, "neighbours")
  }
  new_leaf("graph", call("list", substitute(id)), NULL, substitute(by), settings)
}

# The share is searched for as its odds. A share of 1 has none.
spatial_odds <- function(spatial) {
  odds <- function(shares) if (!is.null(shares)) shares / (1 - shares)
  rule <- "one number from 0 to 1, NULL, or `estimated()` within those"
  if (!is_estimated(spatial)) {
    is_share <- is_numbers(spatial) && length(spatial) == 1 && spatial >= 0 && spatial <= 1
    check_rule(is.null(spatial) || is_share, spatial, "spatial", rule)
    return(if (is_share) max(odds(spatial), 1e-100))
  }
  check_hyperparameter(spatial, "spatial")
  density <- spatial$prior
  inside <- c(spatial$start, spatial$lower, if (is.numeric(density)) density)
  check_rule(all(inside < 1, spatial$upper <= 1), spatial, "spatial", rule)
  estimated(
    odds(spatial$start),
    odds(spatial$lower),
    odds(spatial$upper),
    if (is.function(density)) function(x) density(x / (1 + x)) - 2 * log1p(x) else odds(density)
  )
}

# The cells of a list of neighbours, as matrix_cells() gives them.
list_cells <- function(neighbours) {
  count <- length(neighbours)
  levels <- names(neighbours) %||% attr(neighbours, "region.id")
  levels <- if (!is.null(levels)) distinct_levels(as.character(levels), "neighbours")
  owners <- rep(seq_len(count), lengths(neighbours))
  others <- unlist(neighbours, use.names = FALSE) %||% integer()
  check_rule(length(others) == length(owners), neighbours, "neighbours", "a list of vectors")
  # spdep writes 0 for none.
  is_used <- !is.numeric(others) | !others %in% 0
  places <- match(others, if (is.numeric(others)) seq_len(count) else levels)
  lost <- which(is_used & is.na(places))[1]
  if (!is.na(lost)) {
    abort(
      "Each neighbour must be an area of `neighbours`, but ",
      quoted((levels %||% seq_len(count))[owners[lost]]),
      " has ",
      quoted(others[lost]),
      "."
    )
  }
  is_used <- is_used & !duplicated(owners + count * as.double(places))
  cells <- list(rows = owners[is_used], columns = places[is_used], values = rep(1, sum(is_used)))
  c(cells, list(count = count, levels = levels))
}

# Each area's connected piece, as its first area.
connected_pieces <- function(count, ties) {
  labels <- seq_len(count)
  repeat {
    ends <- matrix(labels[ties], 2)
    ends <- ends[, ends[1, ] != ends[2, ], drop = FALSE]
    if (ncol(ends) == 0) {
      return(labels)
    }
    labels[pmax(ends[1, ], ends[2, ])] <- pmin(ends[1, ], ends[2, ])
    while (any(labels != labels[labels])) {
      labels <- labels[labels]
    }
  }
}

# The scaled ICAR's, as sparse_precision() gives one.
graph_precision <- function(neighbours) {
  # A piece's level gets this precision before its sum is held at zero, and the rest next to none.
  faint <- 1e-6
  if (inherits(neighbours, "listw")) {
    # Weights that are equal within each row only normalise it.
    if (any(vapply(neighbours$weights, function(own) length(unique(own)) > 1, NA))) {
      abort("`neighbours` has weights of its own. Give them as `spdep::listw2mat()` does.")
    }
    neighbours <- neighbours$neighbours
  }
  is_list <- is.list(neighbours) && !is.data.frame(neighbours) && length(neighbours) > 0
  cells <- if (is_list) list_cells(neighbours) else matrix_cells(neighbours, "neighbours")
  check_rule(
    all(cells$values > 0),
    min(cells$values),
    "neighbours",
    "weights that are not negative"
  )
  own <- lower_cells(cells, "neighbours")
  own$levels <- if (!identical(cells$levels, as.character(seq_len(cells$count)))) cells$levels
  sum_by <- function(values, places, count) c(rowsum(c(values, numeric(count)), c(places, 1:count)))
  labels <- connected_pieces(cells$count, own$ties)
  sizes <- tabulate(labels, cells$count)[labels]
  own$piece <- match(labels, unique(labels[sizes > 1]), 0L)
  check_memory(
    8 * as.double(cells$count) * max(own$piece),
    paste("A map in", counted(max(own$piece), "piece")),
    "Join each small piece to its nearest area"
  )
  degrees <- sum_by(rep(own$values, each = 2), own$ties, cells$count)
  own$diagonal <- ifelse(sizes > 1, degrees + faint * mean(degrees) / sizes, 1)
  own$values <- -own$values
  found <- core(core_precision, own)
  logs <- sum_by(log(found$variances), labels, cells$count)[labels] / sizes
  own$diagonal <- own$diagonal * exp(logs)
  own$values <- own$values * exp(logs[own$ties[1, ]])
  own$log_determinant <- found$log_determinant + sum(logs * (1 - 1 / sizes))
  c(own, list(variances = found$variances / exp(logs)))
}

# The kernel with each graph's levels, and its neighbours where they come from polygons.
with_graph_levels <- function(kernel, data, env) {
  is_open <- function(leaf) leaf$type == "graph" && is.null(leaf$sparse$levels)
  if (!any(vapply(kernel_leaves(kernel), is_open, NA))) {
    return(kernel)
  }
  map_leaves(kernel, function(leaf) {
    if (is_open(leaf)) {
      label <- labels_of(leaf$inputs)
      ids <- evaluate_call(leaf$inputs[[1]], data, env)
      leaf$sparse <- leaf$sparse %||% graph_precision(touching_areas(ids, label))
      leaf$sparse$levels <- levels_by_position(ids, length(leaf$sparse$diagonal), label)
    }
    leaf
  })
}

levels_by_position <- function(ids, count, label) {
  positions <- as.character(seq_len(count))
  seen <- if (!is_polygons(ids)) as.character(ids[!is.na(ids)])
  if (is.factor(ids) && nlevels(ids) == count && !all(levels(ids) %in% positions)) {
    levels(ids)
  } else if (all(suppressWarnings(as.numeric(seen)) %in% seq_len(count))) {
    positions
  } else if (length(ids) == count && length(unique(seen)) == count) {
    seen
  } else {
    abort(
      "`neighbours` has no names, so `",
      label,
      "` must be its positions, from 1 to ",
      count,
      ", but has ",
      quoted(setdiff(seen, positions)),
      "."
    )
  }
}
