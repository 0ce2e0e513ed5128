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
    centring <- sqrt(data$count * sum((data$standard$centre / data$standard$scale)^2))
    rounding <- 1e-14 * sqrt(found$squares[1]) + 1e-15 * centring
    found <- deflated_axes(column_matrix(filled_columns(columns)), ndim, spare, rounding)
  }
  signs <- leading_signs(found$axes)
  found$axes <- scale_columns(found$axes, signs)
  found$scores <- scale_columns(found$scores, signs)
  found
}

# Cross-products cannot resolve directions that are far smaller than the first. So the large ones
# are taken out of the values, in as many rounds as it takes to reach the `rounding`.
deflated_axes <- function(values, ndim, spare, rounding) {
  found <- list(squares = numeric())
  while ((done <- length(found$squares)) < ndim + spare) {
    own <- leading_axes(as_columns(values), ndim + spare - done)
    resolved <- sum(own$squares > max(1e-4 * own$squares[1], rounding^2))
    if (resolved == 0) {
      abort_rank(ndim, spare, done)
    }
    taken <- seq_len(min(resolved, ndim - done))
    if (length(taken) == 0) {
      break
    }
    axes <- own$axes[, taken, drop = FALSE]
    scores <- own$scores[, taken, drop = FALSE]
    found <- list(
      squares = c(found$squares, own$squares[taken]),
      axes = cbind(found$axes, axes),
      scores = cbind(found$scores, scores)
    )
    units <- scale_columns(scores, 1 / sqrt(own$squares[taken]))
    # The second time takes out what rounding left of the first.
    for (pass in 1:2) {
      values <- values - multiply(units, multiply(units, values, transpose_left = TRUE))
    }
    values <- values - multiply(multiply(values, axes), axes, transpose_right = TRUE)
  }
  c(found, list(leftover = sum(values^2)))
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
