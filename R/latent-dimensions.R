# `ndim = NULL`: the number of dimensions that the evidence supports. Each way tries some, and twice
# as many while all of those are used.

first_dimensions <- 8
most_chosen_dimensions <- 64

# `used(ndim)` says how many of that many are needed.
widen_dimensions <- function(most, used) {
  if (most < 1) {
    abort_rank(1, 1, paste("at most", most + 1))
  }
  ndim <- min(first_dimensions, most)
  repeat {
    count <- used(ndim)
    if (count < ndim || ndim >= min(most, most_chosen_dimensions)) {
      break
    }
    ndim <- min(2 * ndim, most)
  }
  if (count >= most_chosen_dimensions) {
    warn("The data support ", count, " dimensions or more. Give `ndim` to have more than that.")
  }
  as.integer(max(count, 1))
}

most_dimensions <- function(data) min(sum(data$squares > 0), data$count - data$center) - 1

# For one noise.
shared_dimensions <- function(data) {
  if (any(data$cells < data$count)) {
    return(widen_dimensions(most_dimensions(data), function(ndim) {
      problem <- c(ppca_problem(data, ndim), share = 1)
      found <- core(core_fit_latent, "ppca", problem)
      relevant_dimensions(found$loadings, found$doubt, data$count)
    }))
  }
  sides <- sort(c(sum(data$squares > 0), data$count - data$center))
  widen_dimensions(most_dimensions(data), function(ndim) {
    # Values converge long before their vectors do, and those of the noise matter little.
    found <- leading_axes(data$columns, ndim, tolerance = 1e-2)
    which.max(spectral_evidence(found$squares, found$leftover, sides[2], sides[1]))
  })
}

# Minka's (2000) Laplace approximation to the evidence of 1, 2, ... dimensions, from the leading
# `squares` of `draws` vectors of length `size`. The rest are taken to be equal.
spectral_evidence <- function(squares, leftover, draws, size) {
  if (!(leftover > 1e-8 * squares[1])) {
    squares <- squares[which(squares > 1e-8 * squares[1])]
    size <- length(squares)
    leftover <- 0
  }
  known <- length(squares)
  values <- c(squares, if (size > known) leftover / (size - known)) / draws
  repeats <- c(rep(1, known), if (size > known) size - known)
  evidence <- function(ndim) {
    own <- seq_len(ndim)
    noise <- sum((repeats * values)[-own]) / (size - ndim)
    fitted <- replace(values, -own, noise)
    gaps <- outer(values[own], values, `-`) * -outer(1 / values[own], 1 / fitted, `-`)
    # A gap within rounding leaves a rotation to the prior, which Laplace's method cannot see.
    volumes <- scale_columns(log(pmax(draws * gaps, 1)), repeats)[col(gaps) > row(gaps)]
    halves <- (size - own + 1) / 2
    sum(lgamma(halves) - halves * log(pi) - log(2)) -
      draws / 2 * (sum(log(values[own])) + (size - ndim) * log(noise)) +
      (size * ndim - ndim * (ndim - 1) / 2) / 2 * log(2 * pi) -
      (sum(volumes) + ndim * log(draws)) / 2
  }
  c(vapply(seq_len(max(min(known, size - 1), 0)), evidence, 0), -Inf)
}

# How many dimensions raise the variational bound (Nakajima et al. 2013), from orthogonal `loadings`
# and their `uncertainty`. The others have faded, or are on their way.
relevant_dimensions <- function(loadings, uncertainty, count) {
  own <- seq_len(ncol(loadings))
  strengths <- colSums(loadings^2 / uncertainty[, own * (own + 1) / 2, drop = FALSE], na.rm = TRUE)
  width <- nrow(loadings)
  sum(strengths > count * log1p(strengths / count) + width * log1p(strengths / width))
}

table_dimensions <- function(problem, most) {
  functions <- problem$functions
  widen_dimensions(most, function(ndim) {
    found <- fit_table(problem, ndim, TRUE, is_rough = TRUE)
    # What counts have in common is the rows' size, whichever dimension has taken it up.
    if (ncol(found$coefficients) > ndim + 1) {
      is_sized <- rep(problem$has_size, functions)
      sized <- found$coefficients[is_sized, , drop = FALSE]
      weights <- pmax(found$precisions[problem$has_size], 1e-8)
      found$coefficients[is_sized, ] <- scale(sized, colSums(weights * sized) / sum(weights), FALSE)
    }
    found <- oriented_table(found, ndim, functions)
    relevant_dimensions(
      found$coefficients[, seq_len(ndim), drop = FALSE],
      found$doubt[own_pairs(functions), , drop = FALSE],
      nrow(problem$values)
    )
  })
}

# On complete data, BIC is followed from the number of the correlations' eigenvalues that noise
# alone would not reach (Horn's parallel analysis).
factor_dimensions <- function(data, unit) {
  width <- sum(unit$varies)
  # Ledermann's bound: more factors have more parameters than the covariance has cells.
  most <- min(most_dimensions(data), max(floor((2 * width + 1 - sqrt(8 * width + 1)) / 2), 1))
  if (any(data$cells < data$count)) {
    return(table_dimensions(normal_table_problem(data, unit), most))
  }
  score <- function(ndim) {
    # A spare factor creeps for very long, and gains far less than it costs.
    maximise_factors(data, unit, ndim, tolerance = log(data$count))$log_evidence -
      ndim * (width - (ndim - 1) / 2) * log(data$count) / 2
  }
  edge <- (sqrt(data$count) + sqrt(width))^2
  first <- ndim <- widen_dimensions(most, function(ndim) {
    sum(leading_axes(unit$columns, ndim, tolerance = 1e-2)$squares > edge)
  })
  best <- score(ndim)
  for (step in c(-1L, 1L)) {
    while (ndim >= first * (step > 0) && (ndim + step) %in% seq_len(most)) {
      own <- score(ndim + step)
      if (own <= best) {
        break
      }
      best <- own
      ndim <- ndim + step
    }
  }
  ndim
}

# A curved map needs no more dimensions than a flat one, and the Bayesian GP-LVM switches off those
# that it does not need. Some hundreds of rows tell a map's dimension as well as all do.
map_dimensions <- function(data, settings) {
  flat <- if (most_dimensions(data) > 0) shared_dimensions(data) else 0
  values <- column_matrix(data$columns)
  some <- bare_latent_data(values[evenly_spaced(nrow(values), 300), , drop = FALSE])
  settings[c("kernel", "method", "positions")] <- list(k_rbf(), as_method("auto"), "bayes")
  # A flat model must leave one dimension for its noise, which a curved one need not.
  most <- min(flat + (flat == most_dimensions(data)), most_dimensions(some) + 1, 10)
  as.integer(max(sum(colSums(learn_gplvm(some, most, settings)$model$positions != 0) > 0), 1))
}
