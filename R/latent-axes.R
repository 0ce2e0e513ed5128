# PPCA and its dual on complete data, in closed form from the principal axes.

leading_axes <- function(columns, count, tolerance = NULL) {
  core(core_fit_latent, "dual_ppca", list(columns = columns, ndim = count, tolerance = tolerance))
}

# The leading singular triplets, signed. `spare` is how many more the data's rank must allow.
principal_axes <- function(data, ndim, spare = 1, columns = data$columns) {
  most <- min(length(data$cells), data$count - data$center)
  if (ndim + spare > most) {
    abort_rank(ndim, spare, paste("at most", most))
  }
  found <- leading_axes(columns, ndim)
  if (!is.finite(found$leftover)) {
    abort_refusal(list(cause = "squares_overflow"))
  }
  if (!(min(found$squares, if (spare > 0) found$leftover) > 1e-8 * found$squares[1])) {
    # Cross-products cannot resolve such small directions.
    values <- column_matrix(filled_columns(columns))
    exact <- svd(values, nu = 0, nv = ndim)
    rounding <- 1e-14 *
      exact$d[1] +
      1e-15 * sqrt(data$count * sum((data$standard$centre / data$standard$scale)^2))
    if (sum(exact$d > rounding) < ndim + spare) {
      abort_rank(ndim, spare, sum(exact$d > rounding))
    }
    own <- seq_len(ndim)
    found <- list(
      squares = exact$d[own]^2,
      axes = exact$v,
      scores = multiply(values, exact$v),
      leftover = sum(exact$d[-own]^2)
    )
  }
  signs <- leading_signs(found$axes)
  found$axes <- scale_columns(found$axes, signs)
  found$scores <- scale_columns(found$scores, signs)
  found
}

abort_rank <- function(ndim, spare, rank) {
  rule <- if (spare > 0) {
    "be below the rank of the data, so that some noise is left"
  } else {
    "not exceed the rank of the data"
  }
  abort("`ndim` must ", rule, ", but it is ", ndim, " and the rank is ", rank, ".")
}

leading_signs <- function(axes) {
  apply(axes, 2, function(axis) {
    if (axis[which.max(abs(axis) >= (1 - 1e-8) * max(abs(axis)))] < 0) -1 else 1
  })
}

scale_columns <- function(values, factors) values * rep(factors, each = nrow(values))

# The closed form for `draws` independent vectors of length `size`.
spectral_maximum <- function(found, draws, size) {
  ndim <- length(found$squares)
  values <- found$squares / draws
  noise <- found$leftover / draws / (size - ndim)
  list(
    noise = noise,
    lengths = sqrt(pmax(values - noise, 0)),
    variances = values,
    log_evidence = -draws *
      (size * (log(2 * pi) + 1) + sum(log(values)) + (size - ndim) * log(noise)) /
      2,
    other_parameters = size * ndim - ndim * (ndim - 1) / 2,
    shares = found$squares / (sum(found$squares) + found$leftover)
  )
}

learn_ppca <- function(data, ndim, integrate = FALSE) {
  if (needs_steps(data, integrate)) {
    return(learn_ppca_by_steps(data, ndim, integrate))
  }
  found <- principal_axes(data, ndim)
  best <- spectral_maximum(found, data$count, length(data$cells))
  model <- c(
    best[c("log_evidence", "other_parameters", "shares")],
    list(loadings = scale_columns(found$axes, best$lengths))
  )
  model$sampling <- if (!isFALSE(integrate)) sampling_errors(data, ndim, best$noise)
  list(model = model, noise_sd = sqrt(best$noise))
}

learn_dual_ppca <- function(data, ndim, integrate) {
  if (needs_steps(data, integrate)) {
    return(learn_dual_by_steps(data, ndim, integrate))
  }
  found <- principal_axes(data, ndim)
  best <- spectral_maximum(found, length(data$cells), data$count)
  roots <- sqrt(found$squares)
  # X'X + s^2 I is diagonal, and holds the eigenvalues.
  model <- c(
    best[c("log_evidence", "other_parameters", "shares")],
    list(
      positions = scale_columns(found$scores, best$lengths / roots),
      precisions = best$variances,
      loadings = scale_columns(found$axes, roots * best$lengths / best$variances)
    )
  )
  if (!isFALSE(integrate)) {
    model$inflation <- dual_inflation(data, ndim)
  }
  list(model = model, noise_sd = sqrt(best$noise))
}
