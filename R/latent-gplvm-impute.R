# The GP-LVM's imputations. Its own noise is too small for cells that it has not seen, so an
# `imputer` is tuned on some: the prior's `spread` about each position, the `noise_variance`, the
# `share` of a `linear` model, and an `inflation` of the variances that makes 95% intervals cover.
# Pooling needs the mean square instead, so draws have a `draw_inflation`.

# The positions that stand for the prior, and the rows and cells that are held out.
most_prior_positions <- 2000
imputer_folds <- 5
rows_to_tune_imputer <- 500
most_hidden_cells <- 12
# Beside the positions' SD.
candidate_spreads <- 2^(-5:0)

# The core's request about rows with some cells `wanted`, given the rows that are `known`.
imputation_request <- function(positions, known, values, wanted) {
  picked <- evenly_spaced(nrow(known), most_prior_positions)
  list(
    positions = positions[picked, , drop = FALSE],
    keys = row_keys_of(known[picked, , drop = FALSE]),
    weights = rep(1, length(picked)),
    values = values,
    own_keys = row_keys_of(values),
    wanted = wanted + 0
  )
}

# PPCA in as many dimensions as the columns allow, or NULL.
linear_imputer <- function(values, ndim) {
  data <- bare_latent_data(values)
  data$center <- TRUE
  found <- quietly(learn_ppca(data, min(ndim, ncol(values) - 1), "auto"))
  if (!is.null(found) && all(data$cells > 0)) {
    fit <- finish_latent(found, data)
    # The held-out cells set the size of its errors.
    fit$model$sampling <- NULL
    structure(fit, class = c("woodbury_ppca", "woodbury_fit"))
  }
}

impute_linearly <- function(linear, values) {
  centre <- rep(linear$model$standard$centre, each = nrow(values))
  at <- impute(linear, values - centre, FALSE, TRUE)
  list(mean = at$mean + centre, variance = at$variance)
}

# The map that some rows give at their fitted positions.
map_of_rows <- function(fit, positions, values) {
  model <- fit$model
  covariance <- model$covariance
  covariance$parameters$held <- covariance$values
  covariance$free[] <- FALSE
  problem <- list(
    is_held = TRUE,
    values = values,
    positions = positions,
    points = model$points,
    covariance = covariance,
    method = model$method,
    noise = list(held = fit$noise$sd),
    size = 1
  )
  c(
    core(core_fit_latent, "gplvm", problem)[c("points", "weights", "reduction")],
    list(covariance = covariance)
  )
}

# A map that is spread out has room to bend for single rows, which costs it unseen cells. This is
# the fit under a standard normal prior, from the `positions` of its rows with those `values`.
narrowed_fit <- function(fit, positions, values) {
  model <- fit$model
  fit$model$positions <- positions
  if (model$prior_precision %in% 0:1) {
    return(fit)
  }
  size <- sqrt(mean(values^2, na.rm = TRUE))
  problem <- list(is_resumed = TRUE, values = values, positions = positions, size = size)
  problem[c("prior_precision", "noise")] <- list(1, fit$noise$given)
  problem$points <- if (!is.null(model$method$points)) model$points
  found <- core(core_fit_latent, "gplvm", c(problem, model[c("covariance", "method")]))
  own <- c("positions", "points", "weights", "reduction")
  fit$model[own] <- found[own]
  fit$model$covariance$values <- found$values
  fit$noise$sd <- found$noise_sd
  fit
}

# The `observed` values of some hidden cells, and their predictions under each candidate.
score_imputers <- function(fit, positions, values, held, candidates, repeats) {
  known <- values[-held, , drop = FALSE]
  rows <- values[rep(held, repeats), , drop = FALSE]
  keys <- replace(matrix(scrambled(c(row(rows)), c(col(rows))), nrow(rows)), is.na(rows), NA)
  turns <- matrix(apply(keys, 1, rank, na.last = "keep"), nrow(rows), byrow = TRUE)
  # Rows lose as many cells as the incomplete training rows did, or else a quarter.
  gaps <- rowMeans(is.na(values))
  share <- if (any(gaps > 0)) mean(gaps[gaps > 0]) else 0.25
  counts <- pmin(
    floor(share * ncol(rows) + scrambled(seq_len(nrow(rows)))),
    rowSums(!is.na(rows)) - 1
  )
  hidden <- !is.na(turns) & turns <= pmax(counts, 1)
  wanted <- hidden & turns <= most_hidden_cells
  masked <- replace(rows, hidden, NA)
  request <- imputation_request(positions[-held, , drop = FALSE], known, masked, wanted)
  map <- map_of_rows(fit, positions[-held, , drop = FALSE], known)
  linear <- linear_imputer(known, latent_ndim(fit))
  at <- if (is.null(linear)) {
    list(mean = NA * rows, variance = NA * rows)
  } else {
    impute_linearly(linear, masked)
  }
  picked <- function(cells) t(cells)[t(wanted)]
  c(
    core(core_predict_latent, "gplvm", map, c(request, candidates)),
    list(
      cells = cbind(observed = picked(rows), mean = picked(at$mean), variance = picked(at$variance))
    )
  )
}

# The moments of a mixture of two predictions.
blend <- function(first, second, share) {
  if (share == 0) {
    return(first)
  }
  list(
    mean = (1 - share) * first$mean + share * second$mean,
    variance = (1 - share) *
      first$variance +
      share * second$variance +
      share * (1 - share) * (first$mean - second$mean)^2
  )
}

tune_imputer <- function(fit) {
  values <- latent_values(fit$design, fit$rows, fit$model$standard)
  order <- order_by_values(values)
  order <- order[rowSums(!is.na(values))[order] > 0]
  values <- values[order, , drop = FALSE]
  fit <- narrowed_fit(fit, fit$model$positions[order, , drop = FALSE], values)
  positions <- fit$model$positions
  size <- sqrt(max(apply(positions, 2, stats::var)))
  noises <- exp(seq(
    log(fit$noise$sd^2),
    log(max(mean(values^2, na.rm = TRUE) / 2, fit$noise$sd^2)),
    length.out = 7
  ))
  candidates <- as.list(expand.grid(spreads = size * candidate_spreads, noise_variances = noises))
  count <- nrow(values)
  folds <- split(seq_len(count), seq_len(count) %% imputer_folds)
  folds <- utils::head(
    lapply(folds, function(held) held[evenly_spaced(length(held), rows_to_tune_imputer)]),
    ceiling(imputer_folds * rows_to_tune_imputer / count)
  )
  repeats <- min(ceiling(2 * rows_to_tune_imputer / count), 4)
  scores <- lapply(
    folds,
    score_imputers,
    fit = fit,
    positions = positions,
    values = values,
    candidates = candidates,
    repeats = repeats
  )
  all <- lapply(c(mean = "mean", variance = "variance", cells = "cells"), function(name) {
    do.call(rbind, lapply(scores, `[[`, name))
  })
  observed <- all$cells[, "observed"]
  best <- which.min(colMeans((all$mean - observed)^2))
  local <- list(mean = all$mean[, best], variance = all$variance[, best])
  linear <- linear_imputer(values, latent_ndim(fit))
  apart <- all$cells[, "mean"] - local$mean
  share <- sum(apart * (observed - local$mean)) / sum(apart^2)
  share <- if (is.null(linear) || is.na(share)) 0 else min(max(share, 0), 1)
  mixed <- blend(local, as.list(as.data.frame(all$cells)), share)
  reach <- stats::quantile(abs(observed - mixed$mean) / sqrt(mixed$variance), 0.95, names = FALSE)
  list(
    settings = lapply(candidates, `[`, best),
    map = fit$model,
    values = values,
    linear = linear,
    share = share,
    inflation = (reach / stats::qnorm(0.975))^2,
    draw_inflation = mean((observed - mixed$mean)^2) / mean(mixed$variance)
  )
}

imputer_of <- function(fit) remembered_for(fit, "imputer", tune_imputer(fit))

impute_locally <- function(imputer, values, changes = list()) {
  request <- imputation_request(imputer$map$positions, imputer$values, values, is.na(values))
  request[names(changes)] <- changes
  at <- core(core_predict_latent, "gplvm", imputer$map, c(request, imputer$settings))
  lapply(at, function(cells) {
    t(replace(matrix(0, ncol(values), nrow(values)), t(is.na(values)), cells))
  })
}

impute_blended <- function(imputer, values) {
  linear <- if (imputer$share > 0) impute_linearly(imputer$linear, values)
  blend(impute_locally(imputer, values), linear, imputer$share)
}

#' @export
impute.woodbury_gplvm <- function(fit, values, training, with_variance) {
  if (!anyNA(values)) {
    return(list(mean = values, variance = 0 * values))
  }
  imputer <- imputer_of(fit)
  at <- impute_blended(imputer, values)
  list(mean = at$mean, variance = imputer$inflation * at$variance)
}

#' @export
gap_sampler.woodbury_gplvm <- function(fit, values, offset) {
  imputer <- imputer_of(fit)
  mean <- impute_blended(imputer, values)$mean
  count <- nrow(values)
  if (imputer$share > 0) {
    linear <- imputer$linear
    centre <- rep(linear$model$standard$centre, each = count)
    training <- imputer$values - rep(linear$model$standard$centre, each = nrow(imputer$values))
    draw_linear <- linear_sampler(linear, values - centre, training)
  }
  function() {
    changes <- list(
      weights = stats::rexp(min(nrow(imputer$values), most_prior_positions)),
      shocks = cbind(stats::runif(count), normal_matrix(count, latent_ndim(fit)))
    )
    at <- impute_locally(imputer, values, changes)
    drawn <- at$mean + sqrt(at$variance) * normal_matrix(count, ncol(values))
    is_linear <- stats::runif(count) < imputer$share
    if (any(is_linear)) {
      drawn[is_linear, ] <- (centre + draw_linear())[is_linear, ]
    }
    mean + sqrt(imputer$draw_inflation) * (drawn - mean)
  }
}
