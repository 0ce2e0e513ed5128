# The linear mean of a Gaussian process. Its columns are made orthonormal, and their least-squares
# fit (the `baseline`) is taken from the response first. Neither changes the model, since the
# coefficients have a flat prior, and both keep large offsets out of the covariance algebra.

describe_mean <- function(design, summary) {
  intercept <- design$linear$intercept
  kept <- identified_columns(summary, design$linear$names, intercept)
  origin <- summary$means[seq_along(design$linear$names)] * intercept
  summary <- restrict_summary(summary, kept)
  last <- length(kept) + 1
  triangle <- model_triangle(summary, intercept) / sqrt(summary$weight)
  lower <- diag(1, intercept + length(kept))
  lower[intercept + seq_along(kept), intercept + seq_along(kept)] <- triangle[-last, -last]
  left <- triangle[last, last]
  total <- sqrt(sum(triangle[last, ]^2) + intercept * summary$means[last]^2)
  list(
    intercept = intercept,
    kept = kept,
    origin = origin,
    lower = lower,
    baseline = c(if (intercept) summary$means[last], triangle[last, -last]),
    # What is left for the kernel and the noise to explain.
    size = response_size(left * (left > 1e-15 * total), total),
    nothing_left = left <= 1e-15 * total
  )
}

mean_columns <- function(trend, columns, origin = trend$origin, constant = 1) {
  if (length(trend$kept) == 0) {
    return(matrix(constant, columns$rows, 1)[, trend$intercept, drop = FALSE])
  }
  centred <- core(core_to_matrix, c(columns, list(kept = trend$kept, origin = origin[trend$kept])))
  core(core_solve_rows, cbind(if (trend$intercept) constant, centred), trend$lower)
}

# The rows as the core's `Observations`, without the noise.
gp_data <- function(design, model, rows) {
  columns <- mean_columns(model$trend, linear_columns(design, rows))
  list(
    inputs = kernel_inputs(model$covariance, rows),
    mean_columns = columns,
    weights = row_weights(rows),
    response = response_of(design, rows) - c(columns %*% model$trend$baseline)
  )
}

# A subset may lack a rare level, so it keeps only the mean's columns that its `rows` identify.
with_mean_identified <- function(data, rows = TRUE) {
  if (ncol(data$mean_columns) > 1) {
    pivoted <- qr(data$mean_columns[rows, , drop = FALSE], tol = 1e-5)
    kept <- pivoted$pivot[seq_len(min(pivoted$rank, nrow(pivoted$qr) %/% 2))]
    data$mean_columns <- data$mean_columns[, kept, drop = FALSE]
  }
  data
}

#' @export
coefficient_posterior.woodbury_gpr <- function(fit, wanted) {
  trend <- fit$model$trend
  posterior <- fit$model$posterior
  width <- length(trend$origin)
  flat <- length(trend$baseline)
  steps <- list(
    blocks = list(rbind(if (trend$intercept) -trend$origin, diag(1, width))),
    rows = trend$intercept + width
  )
  map <- mean_columns(trend, steps, numeric(width), c(if (trend$intercept) 1, numeric(width)))
  mean <- c(map %*% (trend$baseline + posterior$coefficients))
  mean[trend$intercept + setdiff(seq_len(width), trend$kept)] <- NA
  covariance <- outer_square(
    map %*% posterior$spread[nrow(posterior$spread) - flat + seq_len(flat), , drop = FALSE]
  )
  list(mean = mean, variance = diag(covariance), covariance = covariance)
}
