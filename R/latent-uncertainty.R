# What a linear model's standard errors and draws owe to its loadings and noise being estimates.
#
# Integrated loadings have their `uncertainty`: a packed covariance for each column, as in a
# regression on known positions, and perhaps `spreads`, which widen that for positions that are not
# known. Estimates that are plugged in have their `sampling` errors to first order instead:
# - `noise_variances`, which are unbiased and then averaged over their degrees of `freedom`;
# - `cells`, the variance of each of a column's coefficients, beside its noise variance;
# - `placement`, the factor by which the other columns' errors add to their noise.

# The `share` of these errors is what integration has not carried already.
sampling_errors <- function(data, ndim, noise_variances, share = 1) {
  width <- length(data$cells)
  spent <- pmax(data$cells - data$center - ndim, 1)
  is_pooled <- length(noise_variances) == 1
  freedom <- pmax(if (is_pooled) sum(spent) * (1 - ndim / width) else spent, 3)
  bias <- if (is_pooled) sum(data$cells) / sum(spent) else data$cells / spent
  cells <- share / pmax(data$cells - ndim - 2, 1)
  list(
    noise_variances = noise_variances * (1 + share * (bias - 1)) * freedom / (freedom - 2),
    freedom = freedom,
    cells = cells,
    placement = 1 + (1 + ndim) * mean(cells)
  )
}

# A column's own noise is known only as well as its variance given the other columns, so one that is
# estimated near zero may well be larger. This is its mean, given that it is positive.
plausible_noise <- function(loadings, noise_variances, cells) {
  whitened <- loadings / sqrt(noise_variances)
  inverse <- solve(multiply(whitened, whitened, TRUE) + diag(ncol(loadings)))
  leverages <- rowSums(multiply(whitened, inverse) * whitened)
  errors <- sqrt(2 / cells) * noise_variances / pmax(1 - leverages, 1e-12)
  ratios <- noise_variances / errors
  noise_variances + errors * stats::dnorm(ratios) / stats::pnorm(ratios)
}

# Of a new cell about its noise-free value, in standardised units: one number, or one a column.
new_cell_noise <- function(fit) fit$model$sampling$noise_variances %||% fit$noise$sd^2

# What the loadings add to the variance of each column at positions with those `covariances`.
loading_variance <- function(model, positions, covariances) {
  extended <- cbind(positions, rep(1, nrow(positions)))
  variance <- 0
  if (!is.null(model$sampling)) {
    reach <- rowSums(extended^2)
    if (length(covariances) > 0) {
      reach <- reach + rowSums(covariances[, diagonal_cells(ncol(positions)), drop = FALSE])
    }
    variance <- outer(reach, model$sampling$cells * model$sampling$noise_variances)
  }
  if (is.null(model$doubt)) {
    return(variance)
  }
  squares <- packed_squares(extended)
  if (length(covariances) > 0) {
    cells <- packed_cells(ncol(positions))
    own <- seq_len(nrow(cells))
    spread <- covariances[, cells[, 1] + ncol(positions) * (cells[, 2] - 1), drop = FALSE]
    squares[, own] <- squares[, own] + scale_columns(spread, 2 - (cells[, 1] == cells[, 2]))
  }
  variance + multiply(squares, model$doubt * (model$spreads %||% 1), transpose_right = TRUE)
}

# A draw of a linear model's `loadings` for standard positions, its `mean` and its `noise_sd`.
drawn_linear_model <- function(fit) {
  model <- fit$model
  coefficients <- cbind(standard_loadings(model), 0)
  shocks <- function() normal_matrix(nrow(coefficients), ncol(coefficients))
  noise <- new_cell_noise(fit)
  if (!is.null(model$sampling)) {
    freedom <- model$sampling$freedom
    noise <- noise * (freedom - 2) / stats::rchisq(length(freedom), freedom)
    coefficients <- coefficients + sqrt(noise * model$sampling$cells) * shocks()
  }
  if (!is.null(model$doubt) && is.null(model$positions)) {
    table <- normal_table(rep(model$count, nrow(coefficients)))
    table[c("coefficients", "doubt")] <- list(coefficients, model$doubt * (model$spreads %||% 1))
    coefficients <- core(core_predict_latent, "table", table, list(shocks = shocks()))
  }
  list(
    loadings = coefficients[, -ncol(coefficients), drop = FALSE],
    mean = coefficients[, ncol(coefficients)] * any(model$standard$centre != 0),
    noise_sd = sqrt(noise)
  )
}

# The dual model's positions are not standard.
standard_loadings <- function(model) {
  scale_columns(model$loadings, sqrt(colMeans(rbind(model$positions %||% 1)^2)))
}

# The cells of a symmetric matrix in the order that the core packs them.
packed_cells <- function(size) which(upper.tri(diag(size), diag = TRUE), arr.ind = TRUE)

# For each row of `values`, the factors of a packed matrix's cells in its quadratic form.
packed_squares <- function(values) {
  cells <- packed_cells(ncol(values))
  pairs <- values[, cells[, 1], drop = FALSE] * values[, cells[, 2], drop = FALSE]
  scale_columns(pairs, 2 - (cells[, 1] == cells[, 2]))
}

# Each column's packed covariance, once its first coefficients are multiplied by `rotation`. It has
# so many `others`.
rotated_uncertainty <- function(uncertainty, rotation, others = 1) {
  whole <- diag(ncol(rotation) + others)
  whole[seq_len(ncol(rotation)), seq_len(ncol(rotation))] <- rotation
  cells <- packed_cells(ncol(whole))
  first <- cells[, 1]
  second <- cells[, 2]
  change <- whole[first, first] *
    whole[second, second] +
    whole[second, first] * whole[first, second]
  multiply(uncertainty, change / (1 + (first == second)))
}

# Dual PPCA has its loadings' uncertainty, and noise_inflation() allows for its positions. This
# allows for the columns' means, and the error of the noise.
dual_inflation <- function(data, ndim) {
  errors <- sampling_errors(data, ndim, 1)
  errors$noise_variances * (1 - ndim / data$count) * (1 + data$center / data$count)
}
