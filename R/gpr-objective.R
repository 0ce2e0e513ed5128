# The space that a Gaussian process's hyperparameters are searched in, and the objective over it.
# A point holds the logs of the kernel's free parameters and of the noise SD, if that is free, and
# then the coefficients of a changing noise.

# The search keeps the noise variance above this share of the kernel's, so that the covariance can
# always be factorised. It adds the floor rather than clipping, which keeps the objective smooth.
noise_floor <- 1e-10

search_space <- function(covariance, noise, data, size) {
  scales <- parameter_scales(covariance, data$inputs)
  table <- covariance$parameters
  is_sd <- table$parameter == "sd"
  scales$typical[is_sd] <- sds_for(covariance, rep(size, length(covariance$products)))[is_sd]
  scales$lower[is_sd] <- 1e-5 * scales$typical[is_sd]
  scales$upper[is_sd] <- 1e4 * scales$typical[is_sd]
  range <- search_range(table, scales$typical, scales$lower, scales$upper)
  ignored <- covariance$free & scales$constant
  covariance$values <- replace(range$start, ignored, ignored_lengthscale)
  covariance$free <- covariance$free & !ignored
  weight <- stats::median(data$weights)
  # Without an intercept the size includes the response's mean, which is no guide to the noise.
  spread <- response_size(stats::sd(c(data$response, data$response[1])), size)
  noise_size <- min(size, spread) * sqrt(weight)
  noise_range <- search_range(noise$given, noise_size, 1e-7 * noise_size, 100 * size * sqrt(weight))
  noise_free <- noise_is_estimated(noise)
  list(
    covariance = covariance,
    scales = scales,
    range = range,
    products = product_scales(covariance),
    size = size,
    weight = weight,
    noise = noise,
    noise_size = noise_size,
    noise_range = noise_range,
    noise_free = noise_free,
    lower = log(c(range$lower[covariance$free], noise_range$lower[noise_free])),
    upper = log(c(range$upper[covariance$free], noise_range$upper[noise_free]))
  )
}

start_from <- function(space, recipe, periods = NULL) {
  table <- space$covariance$parameters
  values <- start_values(space$covariance, space$scales, recipe, space$size)
  values[periods$positions] <- periods$values
  values <- ifelse(is.na(table$start), values, table$start)
  noise <- if (is.na(space$noise$given$start)) {
    recipe[4] * space$noise_size
  } else {
    space$noise$given$start
  }
  pmin.int(
    pmax.int(log(c(values[space$covariance$free], noise[space$noise_free])), space$lower),
    space$upper
  )
}

# The covariance and the noise at a point.
decode <- function(space, at) {
  covariance <- space$covariance
  count <- sum(covariance$free)
  covariance$values[covariance$free] <- exp(at[seq_len(count)])
  variances <- product_variances(covariance, space$products)
  list(
    covariance = covariance,
    variances = variances,
    floor = noise_floor * sum(variances) * space$weight,
    own = if (space$noise_free) exp(2 * at[count + 1]) else space$noise$given$held^2,
    coefficients = at[seq_along(at) > count + space$noise_free]
  )
}

# `scorer(covariance, data)` differentiates by the kernel's parameters and by the columns of the
# noise basis, of which the first is the log of the noise SD with its floor.
objective_for <- function(space, data, scorer) {
  data$noise_basis <- cbind(rep(1, length(data$response)), data$noise_shape)
  free <- space$covariance$free
  level <- sum(free) + 1
  function(at) {
    state <- decode(space, at)
    variance <- state$own + state$floor
    shape <- if (is.null(data$noise_shape)) {
      1
    } else {
      exp(2 * c(data$noise_shape %*% state$coefficients))
    }
    data$noise_variances <- variance * shape / data$weights
    score <- scorer(state$covariance, data)
    if (!is.finite(score$value) || length(score$gradient) == 0) {
      return(score)
    }
    chain <- diag(1, length(score$gradient))
    by_sds <- c(state$variances %*% space$products$incidence[, free, drop = FALSE]) /
      sum(state$variances)
    chain[level, seq_len(level)] <- c(by_sds * state$floor, state$own) / variance
    if (!space$noise_free) {
      chain <- chain[, -level, drop = FALSE]
    }
    score$gradient <- c(score$gradient %*% chain)
    score$information <- crossprod(chain, score$information %*% chain)
    score
  }
}

exact_objective <- function(space, data, with_gradient = TRUE) {
  objective_for(space, data, function(covariance, data) {
    core(core_exact_score, covariance, data, with_gradient)
  })
}

vecchia_objective <- function(space, data, sets) {
  if (length(sets$targets) < length(data$response)) {
    data <- with_mean_identified(data, sets$targets + 1)
  }
  objective_for(space, data, function(covariance, data) {
    core(core_vecchia_score, covariance, data, sets, TRUE)
  })
}

inducing_objective <- function(space, data, points, by_points = FALSE) {
  objective_for(space, data, function(covariance, data) {
    core(core_inducing_score, covariance, data, points, TRUE, by_points)
  })
}

# The log likelihood that a search may leave on the table: next to nothing where passes are free.
search_tolerance <- function(count) min(1e-7 + 1e-2 * (count / 2000)^2, 0.05)

# The last stage of every method, which also learns a changing noise. `make_objective` takes data.
final_search <- function(space, data, shape, start, make_objective) {
  if (ncol(shape) > 0) {
    data$noise_shape <- shape
  }
  wall <- rep(20, ncol(shape))
  maximise_with_smooth_noise(
    make_objective(data),
    c(start, 0 * wall),
    c(space$lower, -wall),
    c(space$upper, wall),
    search_tolerance(length(data$response)),
    space$noise$owner
  )
}
