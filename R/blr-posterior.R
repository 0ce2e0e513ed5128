# The posterior of a linear model at given hyperparameters, in its primal and dual forms. Both work
# in a basis (see prior_basis()) and in units of the noise variance, where the prior variance is
# `ratio`, which is infinite for a flat prior. `data` has `columns`, `response` and `weights`, or
# for the primal form only their `summary`.

# The response that is left to explain, from the columns and the response less their origins.
unexplained_response <- function(basis, data) {
  left <- data$response - basis$response_origin
  if (all(basis$prior_mean == 0)) {
    return(left)
  }
  left - core(core_combine, c(data$columns, list(origin = basis$origin)), basis$prior_mean)
}

# Turns rows of [kept columns, response], less their origins, into [coordinates, response left].
reduced_rows <- function(basis, rows) {
  columns <- rows[, seq_along(basis$kept), drop = FALSE]
  left <- rows[, ncol(rows)] - c(columns %*% basis$prior_mean[basis$kept])
  columns <- columns * rep(basis$scale, each = nrow(rows))
  cbind(
    if (is.null(basis$root)) columns else multiply(columns, basis$root),
    left,
    deparse.level = 0
  )
}

kept_summary <- function(basis, data) {
  if (!is.null(data$summary)) {
    return(restrict_summary(data$summary, basis$kept))
  }
  summarise_columns(c(data$columns, list(kept = basis$kept)), data$response, data$weights)
}

# The primal form is one triangle L, with L L' the weighted cross-products of [1, coordinates,
# response] plus the prior precision.
primal_posterior <- function(basis, ratio, data) {
  summary <- kept_summary(basis, data)
  centre <- sqrt(summary$weight) *
    (summary$means - c(basis$origin[basis$kept], basis$response_origin))
  rows <- reduced_rows(basis, rbind(centre, t(summary$lower)))
  if (basis$intercept) {
    rows <- cbind(c(sqrt(summary$weight), numeric(nrow(rows) - 1)), rows)
  }
  prior <- c(if (basis$intercept) 0, rep(1 / sqrt(ratio), basis_size(basis)), 0)
  solve_primal(
    core(core_absorb_rows, diag(prior, length(prior)), rows),
    basis,
    ratio,
    summary$count,
    summary$log_weights
  )
}

solve_primal <- function(triangle, basis, ratio, count, log_weights) {
  own <- seq_len(nrow(triangle) - 1)
  lower <- triangle[own, own, drop = FALSE]
  mean <- back_substitute(lower, triangle[nrow(triangle), own])
  prior_part <- if (is.finite(ratio)) basis_size(basis) * log(ratio) else 0
  list(
    form = "primal",
    lower = lower,
    last_row = triangle[nrow(triangle), ],
    count = count,
    log_weights = log_weights,
    level = if (basis$intercept) mean[1] else 0,
    coordinates = if (basis$intercept) mean[-1] else mean,
    log_determinant = 2 * sum(log(diag(lower))) + prior_part - log_weights,
    quadratic = triangle[length(triangle)]^2
  )
}

# Adds rows to the triangle, in O(p^2) each.
extend_primal <- function(posterior, basis, ratio, data) {
  weights <- data$weights %||% rep(1, data$columns$rows)
  rows <- cbind(
    if (basis$intercept) 1,
    core(core_to_matrix, in_basis(basis, data$columns)),
    unexplained_response(basis, data)
  )
  triangle <- rbind(cbind(posterior$lower, numeric(nrow(posterior$lower))), posterior$last_row)
  solve_primal(
    core(core_absorb_rows, triangle, sqrt(weights) * rows),
    basis,
    ratio,
    posterior$count + length(weights),
    posterior$log_weights + sum(log(weights))
  )
}

# The dual form is a Gaussian process with covariance ratio * Z Z' + diag(1 / weights). `products`
# are the last rows of Z Z'; those before them are already in the factor `known`.
dual_posterior <- function(basis, ratio, data, products = NULL, known = NULL) {
  columns <- in_basis(basis, data$columns)
  count <- columns$rows
  covariance <- ratio * (products %||% core(core_row_products, columns, NULL))
  added <- count - nrow(covariance) + seq_len(nrow(covariance))
  diagonal <- cbind(seq_along(added), added)
  covariance[diagonal] <- covariance[diagonal] + 1 / (data$weights[added] %||% 1)
  lower <- core(core_cholesky, covariance, known)
  if (is.null(lower)) {
    abort(
      "The noise is too small beside the prior for the dual form. Use `solver = ",
      "\"primal\"`, or a larger `noise_sd`."
    )
  }
  flat <- as.integer(basis$intercept)
  solved <- core(core_solve_gls, lower, matrix(1, count, flat), unexplained_response(basis, data))
  list(
    form = "dual",
    lower = lower,
    weights = solved$weights,
    spread = solved$spread,
    count = count,
    level = sum(solved$coefficients),
    coordinates = ratio * core(core_correlate, columns, solved$weights),
    log_determinant = 2 *
      sum(log(diag(lower))) -
      2 * sum(log(solved$spread[count + seq_len(flat), ])),
    quadratic = solved$quadratic
  )
}

linear_data <- function(design, rows, noise) {
  rows <- active_rows(rows)
  list(
    columns = linear_columns(design, rows),
    response = response_of(design, rows),
    weights = relative_precisions(noise, rows)
  )
}

# The training rows' coordinates, which the dual form needs again.
known_coordinates <- function(fit) {
  in_basis(fit$model$basis, linear_columns(fit$design, active_rows(fit$rows)))
}

flat_count <- function(model) {
  model$basis$intercept + if (is.finite(model$ratio)) 0 else basis_size(model$basis)
}

linear_evidence <- function(log_determinant, quadratic, freedom, noise_variance) {
  -(freedom * log(2 * pi * noise_variance) + log_determinant + quadratic / noise_variance) / 2
}

# Sets the posterior, and what follows from it.
with_posterior <- function(model, posterior, noise) {
  model$posterior <- posterior
  model$slopes <- model$basis$prior_mean + c(from_basis(model$basis, posterior$coordinates))
  model$count <- posterior$count
  model$log_evidence <- linear_evidence(
    posterior$log_determinant,
    posterior$quadratic,
    posterior$count - flat_count(model),
    noise$sd^2
  )
  model
}
