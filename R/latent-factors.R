# Factor analysis: PPCA with a noise for each column. The core works on columns of mean square 1.

# The core's least noise SD, and a few times that, where a noise is as good as zero.
least_column_noise <- 1e-3
vanishing_noise <- 1e-2

# The core's table, for normal columns with so many observed `cells`.
normal_table <- function(cells) {
  list(
    likelihoods = list(list(name = "gaussian")),
    kinds = rep(1L, length(cells)),
    has_size = logical(length(cells)),
    cells = as.double(cells)
  )
}

# The `columns` over their `units`, and which of them `varies`.
unit_columns <- function(data) {
  columns <- data$columns
  squares <- data$squares / data$standard$scale^2
  varies <- squares > 0
  units <- ifelse(varies, sqrt(squares / data$cells), 1)
  columns$scale <- (columns$scale %||% 1) * varies / units
  columns$origin <- columns$origin %||% numeric(length(units))
  list(columns = columns, units = units, varies = varies)
}

maximise_factors <- function(data, unit, ndim, tolerance = NULL) {
  problem <- list(columns = unit$columns, count = data$count, varies = unit$varies + 0, ndim = ndim)
  core(core_fit_latent, "factors", c(problem, list(tolerance = tolerance)))
}

normal_table_problem <- function(data, unit) {
  c(
    normal_table(data$cells),
    list(values = column_matrix(unit$columns), center = data$center, size_sd = 0),
    list(functions = rep(1, length(data$cells)))
  )
}

# The likelihood's maximum, and then the posterior if the loadings are to be integrated over.
factors_by_steps <- function(data, unit, ndim, integrate) {
  problem <- normal_table_problem(data, unit)
  filled <- replace(problem$values, is.na(problem$values), 0)
  # With its gaps at the mean, the table is near enough to pick among the maxima.
  shares <- sqrt(data$cells / data$count)
  start <- maximise_factors(
    data,
    list(columns = as_columns(scale_columns(filled, 1 / shares)), varies = unit$varies),
    ndim
  )
  first <- list(
    coefficients = cbind(start$loadings + least_column_noise * diag(1, ncol(filled), ndim), 0),
    parameters = as.list(pmax(start$noise_sds, 0.1))
  )
  found <- fit_table(c(problem, first), ndim, FALSE)
  log_evidence <- found$log_evidence
  is_integrated <- integration_share(data, ndim, integrate) > 0
  if (is_integrated) {
    found <- fit_table(problem, ndim, TRUE)
  }
  list(
    loadings = found$coefficients[, seq_len(ndim), drop = FALSE],
    mean = found$coefficients[, ndim + 1],
    noise_sds = unlist(found$parameters),
    log_evidence = log_evidence,
    converged = found$converged,
    posterior = if (is_integrated) found[c("doubt", "spreads", "errors")]
  )
}

learn_factors <- function(data, ndim, integrate) {
  unit <- unit_columns(data)
  ndim <- ndim %||% factor_dimensions(data, unit)
  most <- most_dimensions(data)
  if (ndim > most) {
    abort_rank(ndim, 1, paste("at most", most + 1))
  }
  found <- if (needs_steps(data, integrate)) {
    factors_by_steps(data, unit, ndim, integrate)
  } else {
    maximise_factors(data, unit, ndim)
  }
  variances <- rowSums(found$loadings^2) + found$noise_sds^2
  axes <- orient_loadings(found$loadings, found$noise_sds^-2, unit$varies / variances)
  loadings <- multiply(found$loadings, axes$rotation) * unit$units
  noise_sds <- found$noise_sds * unit$units
  standard <- data$standard
  standard$centre <- standard$centre + standard$scale * unit$units * (found$mean %||% 0)
  model <- list(
    loadings = loadings,
    standard = standard,
    log_evidence = found$log_evidence - sum(data$cells * log(unit$units)),
    other_parameters = length(loadings) - ndim * (ndim - 1) / 2,
    shares = axes$totals / sum(unit$varies),
    trouble = factor_trouble(found, data$names, unit$varies)
  )
  errors <- unlist(found$posterior$errors)
  if (!is.null(errors)) {
    model$doubt <- rotated_uncertainty(found$posterior$doubt, axes$rotation) * unit$units^2
    model$spreads <- found$posterior$spreads
    model$sampling <- sampling_errors(data, ndim, noise_sds^2, 0)
  } else if (!isFALSE(integrate)) {
    noise <- plausible_noise(loadings, noise_sds^2, data$cells)
    model$sampling <- sampling_errors(data, ndim, noise)
  }
  table <- parameter_rows("noise", "noise_sd", data$names, noise_sds, errors %||% NA)
  list(model = model, noise_sd = stats::setNames(noise_sds, data$names), parameters = table)
}

# The `rotation` that makes W' diag(precisions) W diagonal, as factanal() has it. Dimensions are in
# the order of their `totals` of squared loadings, with a weight for each column.
orient_loadings <- function(loadings, precisions, weights) {
  rotation <- svd(loadings * sqrt(precisions), nu = 0, nv = ncol(loadings))$v
  weighted <- multiply(loadings, rotation) * sqrt(weights)
  totals <- colSums(weighted^2)
  order <- order(-totals)
  list(
    rotation = scale_columns(rotation, leading_signs(weighted))[, order, drop = FALSE],
    totals = totals[order]
  )
}

factor_trouble <- function(found, names, varies) {
  ndim <- ncol(found$loadings)
  vanished <- varies & found$noise_sds < vanishing_noise
  c(
    if ((sum(varies) - ndim)^2 < sum(varies) + ndim) {
      paste0(
        counted(sum(varies), "column"),
        " cannot identify a noise for each and ",
        counted(ndim, "dimension"),
        ": other loadings fit as well. Predictions are not affected."
      )
    } else if (any(vanished)) {
      paste0(
        "The noise of ",
        ticked(names[vanished]),
        " ended near zero (a Heywood case). Fewer dimensions or `integrate = TRUE` may help."
      )
    },
    convergence_note(found)
  )
}

convergence_note <- function(found) {
  if (!found$converged) "The search stopped before it converged. Fewer dimensions may help."
}

# Rows for hyperparameters(). The `error` is that of the logarithm, and a held parameter has none.
parameter_rows <- function(term, parameter, input, estimate, error, fixed = FALSE) {
  rows <- list(term, parameter, as.character(input), unname(estimate), as.double(error), fixed)
  names(rows) <- c("term", "parameter", "input", "estimate", "error", "fixed")
  lapply(rows, rep_len, length(estimate))
}
