# Learning a linear model's noise and prior scale from the evidence.

# The problem in no more rows than columns: `rows` of [coordinates, response left], and the sum of
# squares that they leave out.
shortened_problem <- function(basis, data) {
  if (is.null(data$summary)) {
    rows <- cbind(
      core(core_to_matrix, in_basis(basis, data$columns)),
      unexplained_response(basis, data)
    )
    return(list(rows = sqrt(data$weights %||% 1) * rows, leftover = 0))
  }
  rows <- reduced_rows(basis, t(model_triangle(data$summary, basis$intercept)))
  list(rows = rows[-nrow(rows), , drop = FALSE], leftover = rows[length(rows)]^2)
}

# An evidence curve has `parts(ratios)`, which gives the log determinant and the quadratic form, and
# the `trace` of the coordinates' cross-products. One reduction makes each ratio cost O(size).
spectral_curve <- function(products, response, leftover) {
  reduced <- core(core_tridiagonalise, products, response)
  parts <- function(ratios) {
    found <- core(core_evidence_parts, reduced, ratios)
    found$quadratic <- found$quadratic + leftover
    found
  }
  list(parts = parts, trace = sum(reduced$diagonal))
}

primal_curve <- function(basis, data) {
  problem <- shortened_problem(basis, data)
  size <- ncol(problem$rows) - 1
  columns <- problem$rows[, seq_len(size), drop = FALSE]
  if (!is_graded(sqrt(colSums(columns^2))) || size > 300) {
    return(spectral_curve(outer_square(columns), problem$rows[, size + 1], problem$leftover))
  }
  parts <- function(ratios) {
    diagonals <- vapply(
      ratios,
      function(ratio) {
        diag(core(core_absorb_rows, diag(c(rep(1 / sqrt(ratio), size), 0)), problem$rows))
      },
      numeric(size + 1)
    )
    list(
      log_determinant = 2 *
        colSums(log(diagonals[-(size + 1), , drop = FALSE])) +
        size * log(ratios),
      quadratic = diagonals[size + 1, ]^2 + problem$leftover
    )
  }
  list(parts = parts, trace = sum(columns^2))
}

# Columns of such different sizes that cross-products of rows would lose the small ones.
is_graded <- function(sizes) any(sizes > 0 & sizes < 1e-4 * max(sizes, 0))

# The noise variance and evidence at each ratio, with the noise at its best within `ranges`.
profile_evidence <- function(curve, ratios, ranges, freedom) {
  parts <- curve$parts(ratios)
  lowest <- pmax.int(ranges$noise$lower^2, ranges$prior$lower^2 / ratios)
  highest <- pmin.int(ranges$noise$upper^2, ranges$prior$upper^2 / ratios)
  variance <- pmin.int(pmax.int(parts$quadratic / max(freedom, 1), lowest), highest)
  list(
    variance = variance,
    value = linear_evidence(parts$log_determinant, parts$quadratic, freedom, variance)
  )
}

# `unit` is the ratio at which signal and noise have the same variance. The evidence's maximum is
# plugged in when it rules out both "no signal" and "no noise" by 2 log units. Otherwise intervals
# could collapse, so the signal's share of the variance moves smoothly to its posterior mean under
# a uniform prior. Only a `saturated` model, which can fit every row, can do without noise.
best_ratio <- function(evidence, lowest, highest, unit, saturated) {
  if (highest <= lowest * (1 + 1e-12)) {
    return(lowest)
  }
  grid <- seq(log(lowest), log(highest), length.out = max(3, ceiling(4 * log(highest / lowest))))
  values <- evidence(exp(grid))
  top <- which.max(values)
  middle <- grid[top]
  around <- grid[pmin.int(pmax.int(top + c(-1, 1), 1), length(grid))] - middle
  peak <- stats::optimize(
    function(step) evidence(exp(middle + step)),
    around,
    maximum = TRUE,
    tol = 1e-8
  )
  mode <- exp(middle + if (peak$objective > values[top]) peak$maximum else 0) / unit
  extremes <- unit * c(1e-10, if (saturated) 1e8)
  ends <- vapply(extremes[extremes > lowest & extremes < highest], evidence, 0)
  trust <- min(1, (max(peak$objective, values[top]) - max(ends, -Inf)) / 2)
  if (trust == 1) {
    return(mode * unit)
  }
  odds <- exp(grid) / unit
  mass <- values + log(odds) - 2 * log1p(odds)
  mass <- exp(mass - max(mass))
  blend <- function(share) trust * share(mode) + (1 - trust) * sum(mass * share(odds)) / sum(mass)
  unit * blend(function(odds) odds / (1 + odds)) / blend(function(odds) 1 / (1 + odds))
}

# `size` is the response's SD, times the root of a typical weight.
learn_scales <- function(curve, prior_sd, noise_sd, size, freedom, saturated) {
  unit <- if (curve$trace > 0) max(freedom, 1) / curve$trace else 1
  ranges <- list(
    noise = search_range(noise_sd, size, size * if (saturated) 1e-5 else 1e-13, 1e13 * size),
    prior = search_range(
      prior_sd,
      size * sqrt(unit),
      1e-6 * size * sqrt(unit),
      1e9 * size * sqrt(unit)
    )
  )
  ratio <- best_ratio(
    function(ratios) profile_evidence(curve, ratios, ranges, freedom)$value,
    (ranges$prior$lower / ranges$noise$upper)^2,
    (ranges$prior$upper / ranges$noise$lower)^2,
    unit,
    saturated
  )
  # With r the share of each direction that the data determine, the log determinant's first two
  # derivatives by log(ratio) are the sums of r and of r (1 - r).
  nearby <- curve$parts(ratio * exp(c(-0.01, 0, 0.01)))$log_determinant
  determined <- (nearby[3] - nearby[1]) / 0.02
  mixed <- min(max((nearby[3] - 2 * nearby[2] + nearby[1]) / 1e-4, 0), determined)
  information <- 2 *
    matrix(c(determined - mixed, mixed, mixed, max(freedom - determined - mixed, 0)), 2)
  free <- is.na(c(prior_sd$held, noise_sd$held))
  errors <- replace(c(NA, NA), free, standard_errors(information[free, free, drop = FALSE]))
  noise <- if (free[2]) {
    sqrt(profile_evidence(curve, ratio, ranges, freedom)$variance)
  } else {
    noise_sd$held
  }
  list(
    ratio = ratio,
    noise_sd = noise,
    prior_errors = errors[1],
    noise_error = errors[2],
    trouble = bound_note("The noise SD", noise, ranges$noise)
  )
}

learn_flat_noise <- function(basis, data, noise_sd, size, freedom) {
  range <- search_range(noise_sd, size, 1e-15 * size, 1e13 * size)
  squares <- primal_posterior(basis, Inf, data)$quadratic
  noise <- min(max(sqrt(squares / max(freedom, 1)), range$lower), range$upper)
  list(
    ratio = Inf,
    noise_sd = noise,
    noise_error = 1 / sqrt(2 * freedom),
    trouble = bound_note("The noise SD", noise, range)
  )
}

# Returns what learn_scales() does, with a `basis` of the relevant columns and their `sds`.
learn_relevance <- function(basis, data, noise_sd, size, freedom) {
  problem <- shortened_problem(basis, data)
  count <- length(basis$kept)
  range <- search_range(noise_sd, size / 2, 1e-7 * size, 1e13 * size)
  problem <- list(
    columns = problem$rows[, seq_len(count), drop = FALSE],
    response = problem$rows[, count + 1],
    leftover = problem$leftover,
    freedom = freedom,
    noise_variance = range$start^2,
    learn_noise = is.na(noise_sd$held),
    threshold = if (count > freedom / 2) max(1, 2 * log(count)) else 1
  )
  found <- core(core_learn_relevance, problem)
  noise <- min(max(sqrt(found$noise_variance), range$lower), range$upper)
  if (abs(noise^2 / found$noise_variance - 1) > 1e-9) {
    problem[c("noise_variance", "learn_noise")] <- list(noise^2, FALSE)
    found <- core(core_learn_relevance, problem)
  }
  basis$kept <- which(found$variances > 0)
  basis$scale <- (basis$scale * sqrt(found$variances))[basis$kept]
  list(
    basis = basis,
    sds = sqrt(found$variances),
    ratio = 1 / noise^2,
    noise_sd = noise,
    noise_error = 1 / sqrt(2 * max(freedom - length(basis$kept), 1)),
    trouble = c(bound_note("The noise SD", noise, range), if (!found$converged) unconverged_note)
  )
}

unconverged_note <- "The search for the hyperparameters stopped before it converged."

bound_note <- function(what, value, range) {
  side <- if (value <= range$lower * 1.001) {
    "lower"
  } else if (value >= range$upper / 1.001) {
    "upper"
  }
  if (range$lower < range$upper && !is.null(side)) {
    paste0(what, " ended on its ", side, " bound, ", signif(value, 3), ".")
  }
}

# The size of a response: its spread or, if it is constant, a sliver of its value.
response_size <- function(spread, mean) {
  if (spread > 0) spread else 1e-8 * if (mean != 0) abs(mean) else 1
}
