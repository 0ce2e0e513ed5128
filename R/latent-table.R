# Learning a table whose columns have families. The model's `table` is what the core reads: each
# column has latent functions, and each function a row of `coefficients`, which are its loadings,
# its loading on the row's size if rows have one, and its mean.

core_table <- function(table, cells) {
  likelihood <- function(own) {
    c(core_family(own$name), list(classes = length(own$classes)), own$constants)
  }
  list(
    likelihoods = lapply(table$families, likelihood),
    kinds = table$kinds,
    has_size = has_row_size(table),
    cells = as.double(cells)
  )
}

has_row_size <- function(table) by_column(table, function(own, entry) "exposure" %in% entry$takes)

# Unordered classes have a function for each contrast.
column_functions <- function(table) {
  by_column(table, function(own, entry) {
    if (own$name == "categorical") length(own$classes) - 1 else 1
  })
}

# Among the pairs of each column's functions, those of a function with itself.
own_pairs <- function(functions) cumsum(sequence(functions))

fit_table <- function(problem, ndim, integrate, is_rough = FALSE) {
  width <- sum(problem$functions)
  pairs <- sum(choose(problem$functions + 1, 2))
  check_memory(
    nrow(problem$values) * (4 * width + pairs + 2 * ndim^2) + 10 * pairs * ndim^2 + ndim^4 / 4,
    paste("A table of", counted(nrow(problem$values), "row"), "in", counted(ndim, "dimension")),
    "Use fewer columns, or lower `ndim`"
  )
  settings <- list(ndim = ndim, integrate = integrate, is_rough = is_rough)
  core(core_fit_latent, "table", c(problem, settings))
}

# With the dimensions that the cells say most about first. The `shares` are those of the variance of
# each function plus its site's noise, which for normal columns is that of factor analysis.
oriented_table <- function(found, ndim, functions, cells = 1) {
  own <- seq_len(ndim)
  loadings <- found$coefficients[, own, drop = FALSE]
  precisions <- rep(pmax(found$precisions, 0) / functions / cells, functions)
  weights <- precisions / (1 + precisions * rowSums(loadings^2))
  axes <- orient_loadings(loadings, precisions, weights)
  found$coefficients[, own] <- multiply(loadings, axes$rotation)
  found$doubt <- rotated_uncertainty(found$doubt, axes$rotation, ncol(found$coefficients) - ndim)
  found$shares <- axes$totals / length(precisions)
  found
}

# `least` is the fewest dimensions that may be chosen.
learn_table <- function(data, ndim, settings, least = 1) {
  if (!data$center) {
    abort("With a `family`, each column has a mean of its own, so `center` must be TRUE.")
  }
  table <- core_table(data$table, data$cells)
  functions <- column_functions(data$table)
  problem <- c(
    table,
    list(values = column_matrix(data$columns), offset = data$offset, functions = functions),
    list(center = TRUE, size_sd = settings$size_sd %||% NaN)
  )
  most <- min(sum(functions), data$count - 1) - 1
  if ((ndim %||% least) > most) {
    abort_rank(ndim %||% least, 1, paste("at most", most + 1))
  }
  ndim <- ndim %||% max(table_dimensions(problem, most), least)
  is_integrated <- !isFALSE(settings$integrate)
  found <- oriented_table(fit_table(problem, ndim, is_integrated), ndim, functions, data$cells)
  table <- c(table, found[c("coefficients", "parameters", "errors", "precisions")])
  if (is_integrated) {
    table[c("doubt", "spreads")] <- found[c("doubt", "spreads")]
  }
  model <- list(
    table = table,
    loadings = shown_loadings(data, found$coefficients[, seq_len(ndim), drop = FALSE]),
    log_evidence = found$log_evidence,
    likelihood_kind = "approximation",
    other_parameters = sum(functions) * (ndim + 1) - length(functions) - ndim * (ndim - 1) / 2,
    shares = found$shares,
    trouble = convergence_note(found)
  )
  rows <- table_parameter_rows(data, table, settings$size_sd, ncol(found$coefficients) > ndim + 1)
  list(model = model, noise_sd = numeric(), parameters = rows)
}

# What a column's noise and loadings are multiplied by for the user.
shown_units <- function(standard) replace(standard$scale, standard$scaled, 1)

# With a row for each of a column's unordered classes, which add up to zero.
shown_loadings <- function(data, loadings) {
  table <- data$table
  functions <- column_functions(table)
  column <- rep(seq_along(functions), functions)
  loadings <- loadings * shown_units(data$standard)[column]
  rownames(loadings) <- table$names[column]
  if (all(functions == 1)) {
    return(loadings)
  }
  each <- lapply(seq_along(functions), function(j) {
    own <- loadings[column == j, , drop = FALSE]
    if (functions[j] == 1) {
      return(own)
    }
    contrasts <- stats::contr.helmert(functions[j] + 1)
    rownames(contrasts) <- paste0(table$names[j], table$families[[table$kinds[j]]]$classes)
    scale_columns(contrasts, colSums(contrasts^2)^-0.5) %*% own
  })
  do.call(rbind, each)
}

table_parameter_rows <- function(data, table, size_sd, has_sizes) {
  units <- shown_units(data$standard)
  of_column <- function(j) {
    own <- data$table$families[[table$kinds[j]]]
    values <- table$parameters[[j]]
    errors <- c(table$errors[[j]], NA)[seq_along(values)]
    if (families[[own$name]]$has_noise) {
      return(parameter_rows("noise", "noise_sd", data$names[j], values * units[j], errors))
    }
    names <- parameter_names(own$name, own$constants)
    parameter_rows("family", names, data$names[j], values, errors, is.na(errors))
  }
  rows <- lapply(which(lengths(table$parameters) > 0), of_column)
  sd <- if (has_sizes) max(abs(table$coefficients[, ncol(table$coefficients) - 1])) else numeric()
  sizes <- parameter_rows("rows", "size_sd", NA, sd, NA, !is.null(size_sd))
  do.call(Map, c(list(c, sizes), rows))
}

#' @export
sigma.woodbury_table <- function(object, ...) {
  object <- open_fit(object)
  rows <- object$noise$table
  is_noise <- rows$term == "noise"
  names <- object$design$table$names
  stats::setNames(rows$estimate[is_noise][match(names, rows$input[is_noise])], names)
}

describe_column_families <- function(table) {
  titles <- by_column(table, function(own, entry) entry$title)
  counts <- table(factor(titles, unique(titles)))
  toString(paste0(names(counts), if (length(counts) > 1) paste0(" (", counts, ")")))
}

# A GP-LVM of a table maps the rows' positions under the linear model, which are its scores. Each is
# in units of its own uncertainty, so that the noise cannot be much below 1.
least_score_noise <- 0.7

learn_gplvm_table <- function(data, ndim, settings, learn_map) {
  linear <- learn_table(data, NULL, settings, ndim %||% 1)
  model <- linear$model
  own <- seq_len(ncol(model$loadings))
  request <- list(values = column_matrix(data$columns), offset = data$offset)
  placed <- core(core_predict_latent, "table", model$table, request)
  variances <- placed$covariances[, diagonal_cells(ncol(placed$positions))[own], drop = FALSE]
  model$score_units <- sqrt(colMeans(variances) * pmax(1 - colMeans(variances), 0.1))
  scores <- scale_columns(placed$positions[, own, drop = FALSE], 1 / model$score_units)
  map <- learn_map(bare_latent_data(scores), ndim)
  model$trouble <- c(
    model$trouble,
    grep("^The noise SD", map$model$trouble, invert = TRUE, value = TRUE)
  )
  model[c("loadings", "shares")] <- NULL
  # The kernel is no part of that likelihood.
  model$other_parameters <- model$other_parameters - sum(map$model$covariance$free)
  model <- c(model, map$model[setdiff(names(map$model), c(names(model), "trouble"))])
  list(model = model, noise_sd = map$noise_sd, given = map$given, parameters = linear$parameters)
}
