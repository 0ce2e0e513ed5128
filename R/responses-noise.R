# Noise that several responses share. A full covariance of the signal stays one when the responses
# are mixed, so mixing them to make their noise independent changes nothing else. Such a form has
# `shared`: the `plain` loadings, the lower triangle that they are `mixed` by, and the `variances`
# of the noise of what that mixes.

# It is looked for in a fit to each response alone on so many rows, and learnt from so many.
rows_for_noise_pilot <- 300
rows_for_shared_noise <- 20000
most_noise_rounds <- 4

learn_stacked <- function(design, rows, settings, noise) {
  basis <- response_basis(design, rows)
  form <- fit_stacked(basis, design, rows, settings, noise)
  count <- length(basis$kept)
  seen <- !is.na(standard_responses(basis, design, rows))
  is_open <- count > 1 &&
    min(crossprod(seen)) > 0 &&
    sum(rowSums(seen) > 1) >= 10 * count &&
    anyNA(noise$given$held) &&
    !has_given_sd(settings$kernel) &&
    !form$parts[[1]]$model$noise_free
  # Each correlation pays for itself as in BIC.
  price <- choose(count, 2) * log(rows$count) / 2
  covariance <- if (is_open) quietly(first_noise_covariance(form, design, rows, settings))
  best <- form
  for (round in seq_len(most_noise_rounds)) {
    gain <- quietly(noise_gain(best, covariance, sum(rowSums(seen) > 1)))
    if (!isTRUE(gain > if (round == 1) price / 2 else 0.5)) {
      break
    }
    found <- fit_stacked(with_shared_noise(basis, covariance), design, rows, settings, noise)
    if (round > 1 && found$log_evidence < best$log_evidence) {
      break
    }
    best <- found
    covariance <- quietly(residual_covariance(best, design, rows))
  }
  if (best$log_evidence - form$log_evidence > price) best else form
}

# The log likelihood that so many rows gain if the noise has that covariance, and not the form's.
noise_gain <- function(form, covariance, count) {
  unmix <- solve(form$shared$mixed %||% diag(nrow(covariance)))
  -count * c(determinant(stats::cov2cor(unmix %*% tcrossprod(covariance, unmix)))$modulus) / 2
}

with_shared_noise <- function(basis, covariance) {
  root <- t(chol(covariance))
  lower <- scale_columns(root, 1 / diag(root))
  sizes <- sqrt(rowSums(solve(lower)^2))
  basis$shared <- list(
    plain = basis$loadings,
    mixed = scale_columns(lower, sizes),
    variances = (diag(root) / sizes)^2
  )
  basis$loadings <- basis$loadings %*% basis$shared$mixed
  basis
}

# A joint fit can take shared noise for a rough signal, which a fit to each response alone cannot.
# But that has few rows, so it is used only where it shows more.
first_noise_covariance <- function(form, design, rows, settings) {
  few <- sample_rows(rows, rows_for_noise_pilot)
  settings[c("method", "integrate")] <- list(new_method("exact"), FALSE)
  residuals <- apply(standard_responses(form, design, few), 2, function(values) {
    own <- subset_rows(axis_rows(design, few, values), !is.na(values))
    fields <- learn_gpr(axis_design(design), own, settings, new_noise(NULL, list(), NULL))
    left_out <- leave_one_out(new_part(fields, own, "gpr", NULL), own)
    share <- left_out$noise / (left_out$noise + left_out$variance)
    replace(
      values,
      !is.na(values),
      sqrt(share) * (values[!is.na(values)] + offset_of(axis_design(design), own) - left_out$mean)
    )
  })
  apart <- gappy_covariance(residuals * sqrt(row_weights(few)), diag(0, ncol(residuals)))
  together <- residual_covariance(form, design, rows)
  is_more <- noise_gain(form, apart, few$count) >
    noise_gain(form, together, few$count) + choose(ncol(apart), 2)
  if (is_more) apart else together
}

# A step of EM: the covariance of the standardised responses' noise, from the form's residuals and
# what it does not know of the function.
residual_covariance <- function(form, design, rows) {
  part <- form$parts[[1]]
  mixed <- form$shared$mixed %||% diag(length(form$kept))
  along <- function(rows, loadings, wanted) {
    columns <- mean_columns(form, list(design = design), rows, whole_target(list(design = design)))
    cells <- cell_rows(rows, seq_len(rows$count), outer(rep(1, rows$count), loadings), columns)
    target <- c(whole_target(part), list(available = c(input_labels(design), loadings_label)))
    matched_moments(part, posterior_of(part, cells, target, wanted))
  }
  rows <- subset_rows(rows, evenly_spaced(rows$count, rows_for_shared_noise))
  few <- subset_rows(rows, evenly_spaced(rows$count, rows_for_noise_pilot))
  spread <- function(loadings) mean(row_weights(few) * along(few, loadings, "variance")$variance)
  uncertainty <- diag(apply(mixed, 1, spread))
  for (pair in asplit(effect_pairs(nrow(mixed)), 1)) {
    uncertainty[rbind(pair, rev(pair))] <- (spread(colSums(mixed[pair, ])) -
      sum(diag(uncertainty)[pair])) /
      2
  }
  means <- apply(mixed, 1, function(loadings) along(rows, loadings, "mean")$mean)
  residuals <- standard_responses(form, design, rows) - means
  gappy_covariance(residuals * sqrt(row_weights(rows)), uncertainty)
}

# The rows that have each pattern of cells that are `seen`.
gap_patterns <- function(seen) {
  unname(split(seq_len(nrow(seen)), c(seen %*% 2^seq_len(ncol(seen)))))
}

# By EM, for `residuals` with gaps that each miss a part with the covariance `uncertainty`.
gappy_covariance <- function(residuals, uncertainty) {
  patterns <- lapply(gap_patterns(!is.na(residuals)), function(rows) {
    seen <- !is.na(residuals[rows[1], ])
    squares <- crossprod(residuals[rows, seen, drop = FALSE]) +
      length(rows) * uncertainty[seen, seen]
    list(seen = seen, count = length(rows), squares = squares)
  })
  patterns <- Filter(function(own) any(own$seen), patterns)
  covariance <- diag(colMeans(residuals^2, na.rm = TRUE) + diag(uncertainty))
  for (step in seq_len(100)) {
    each <- lapply(patterns, function(own) {
      given <- covariance[own$seen, , drop = FALSE]
      slopes <- solve(given[, own$seen], given)
      crossprod(slopes, own$squares %*% slopes) +
        own$count * (covariance - crossprod(given, slopes))
    })
    before <- covariance
    covariance <- Reduce(`+`, each) / sum(vapply(patterns, `[[`, 0, "count"))
    if (max(abs(solve(before, covariance) - diag(ncol(before)))) < 1e-4) break
  }
  covariance
}

# For a row whose kept responses are `seen`, cells with independent noise. The standardised
# responses are `mixed` from them, and they have these `loadings` and relative `precisions`.
unmixed_cells <- function(shared, seen) {
  mixed <- shared$mixed[seen, , drop = FALSE]
  root <- t(chol(mixed %*% (shared$variances * t(mixed))))
  sds <- diag(root) / diag(shared$mixed)[seen]
  own <- scale_columns(root, 1 / sds)
  list(
    mixed = own,
    loadings = forwardsolve(own, mixed),
    precisions = shared$variances[seen] / sds^2
  )
}

# The observed cells of the `standard` responses, a row after another: their `values`, `loadings`
# and, if noise is shared, relative `precisions`.
response_cells <- function(form, standard) {
  seen <- !is.na(standard)
  places <- which(t(seen))
  cells <- list(
    values = t(standard)[places],
    loadings = diag(ncol(seen))[(places - 1) %% ncol(seen) + 1, , drop = FALSE]
  )
  cells$precisions <- if (!is.null(form$shared) && !all(seen)) rep(1, length(places))
  numbers <- t(replace(t(seen), places, seq_along(places)))
  for (rows in if (!is.null(form$shared)) gap_patterns(seen)) {
    own <- seen[rows[1], ]
    found <- unmixed_cells(form$shared, own)
    used <- c(t(numbers[rows, own, drop = FALSE]))
    cells$values[used] <- forwardsolve(found$mixed, t(standard[rows, own, drop = FALSE]))
    if (!all(own)) {
      cells$loadings[used, ] <- found$loadings[rep(seq_len(sum(own)), length(rows)), ]
      cells$precisions[used] <- found$precisions
    }
  }
  c(cells, list(places = places))
}

# A row for each row, with the weight of each of its cells in response `k`.
cell_weights <- function(form, seen, k) {
  weights <- outer(rep(1, nrow(seen)), form$loadings[k, ])
  for (rows in if (!is.null(form$shared)) gap_patterns(seen)) {
    own <- seen[rows[1], ]
    row <- replace(
      0 * own,
      own,
      form$shared$plain[k, own] %*% unmixed_cells(form$shared, own)$mixed
    )
    weights[rows, ] <- rep(row, each = length(rows))
  }
  weights
}
