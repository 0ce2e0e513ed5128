# What the latent variable models answer to their shared methods, in standardised units.

# The `positions` and, perhaps only if asked, the flattened `covariances` of rows with gaps. If
# `training`, `values` are the training rows, whose positions were fitted.
place <- function(fit, values, training, with_covariances = TRUE) UseMethod("place")

# The `mean` of the noise-free row at each position and, if `covariances` are given (empty for
# positions known exactly), its `variance`.
map_to_data <- function(fit, positions, covariances = NULL) UseMethod("map_to_data")

# Under a `model`'s loadings and uncertainty, with one noise SD or one for each column.
place_linearly <- function(model, noise_sd, values, with_covariances = TRUE) {
  own <- list(loadings = model$loadings, doubt = model$doubt, noise_variance = noise_sd^2)
  is_sparse <- has_sparse_cells(values)
  if (length(noise_sd) > 1) {
    own <- list(
      loadings = own$loadings / noise_sd,
      doubt = own$doubt / noise_sd^2,
      noise_variance = 1
    )
    if (is_sparse) {
      values$scale <- values$scale / noise_sd
    } else {
      values <- scale_columns(values, 1 / noise_sd)
    }
  }
  if (is_sparse) {
    folded <- fold_rows(values, own$loadings)
    own$loadings <- folded$loadings
    values <- folded$values
  }
  core(core_predict_latent, "ppca", own, list(values = values, positions_only = !with_covariances))
}

#' @export
place.woodbury_ppca <- function(fit, values, training, with_covariances = TRUE) {
  model <- fit$model
  sampling <- if (with_covariances) model$sampling
  placed <- place_linearly(model, fit$noise$sd, values, with_covariances && is.null(sampling))
  if (!is.null(sampling)) {
    noise_sd <- sqrt(sampling$placement * sampling$noise_variances)
    placed$covariances <- place_linearly(model, noise_sd, values)$covariances
  }
  placed
}

#' @export
place.woodbury_dual_ppca <- function(fit, values, training, with_covariances = TRUE) {
  model <- c(fit$model[c("loadings", "precisions")], noise_variance = fit$noise$sd^2)
  if (has_sparse_cells(values)) {
    # What lies outside the loadings' span counts too, by its length.
    folded <- fold_rows(values, model$loadings)
    outside <- sqrt(pmax(sparse_row_squares(values) - rowSums(folded$values^2), 0))
    values <- cbind(folded$values, outside)
    model$folded_cells <- nrow(model$loadings) - ncol(values)
    model$loadings <- rbind(folded$loadings, 0)
  }
  placed <- core(core_predict_latent, "dual_ppca", model, list(values = values))
  if (training) {
    placed$positions <- fit$model$positions
  }
  placed
}

# A new row's search starts from its best matches among so many training rows.
most_matched_rows <- 5000

#' @export
place.woodbury_gplvm <- function(fit, values, training, with_covariances = TRUE) {
  map <- fit$model
  if (!training && nrow(map$positions) > most_matched_rows) {
    some <- order(map$positions[, 1])[evenly_spaced(nrow(map$positions), most_matched_rows)]
    map$positions <- map$positions[some, , drop = FALSE]
  }
  fitted <- if (!training) map_to_data(fit, map$positions)$mean
  placed <- core(core_predict_latent, "gplvm", map, list(values = values, fitted = fitted))
  if (training && !is.null(map$position_sds)) {
    placed$covariances[] <- 0
    placed$covariances[, diagonal_cells(latent_ndim(fit))] <- map$position_sds^2
  }
  # A row with nothing observed could be anywhere on the map.
  empty <- !training & rowSums(!is.na(values)) == 0
  placed$positions[empty, ] <- rep(colMeans(map$positions), each = sum(empty))
  placed$covariances[empty, ] <- rep(stats::cov(map$positions), each = sum(empty))
  placed
}

diagonal_cells <- function(size) seq(1, size^2, size + 1)

#' @export
map_to_data.woodbury_fit <- function(fit, positions, covariances = NULL) {
  loadings <- fit$model$loadings
  mean <- multiply(positions, loadings, transpose_right = TRUE)
  if (is.null(covariances)) {
    return(list(mean = mean))
  }
  variance <- 0 * mean
  if (length(covariances) > 0) {
    own <- seq_len(ncol(loadings))
    pairs <- loadings[, rep(own, length(own)), drop = FALSE] *
      loadings[, rep(own, each = length(own)), drop = FALSE]
    variance <- multiply(covariances, pairs, transpose_right = TRUE)
  }
  variance <- variance + loading_variance(fit$model, positions, covariances)
  # In dual PPCA the loadings are uncertain too.
  if (!is.null(fit$model$precisions) && is.null(fit$model$doubt)) {
    variance <- variance + fit$noise$sd^2 * c(positions^2 %*% (1 / fit$model$precisions))
  }
  list(mean = mean, variance = variance)
}

#' @export
map_to_data.woodbury_gplvm <- function(fit, positions, covariances = NULL) {
  model <- fit$model
  if (is.null(covariances)) {
    # The mean alone is a plain kernel sum, at a fraction of the cost.
    blocks <- split(seq_len(nrow(positions)), (seq_len(nrow(positions)) - 1) %/% 4096)
    means <- lapply(blocks, function(rows) {
      multiply(
        core(core_kernel_matrix, model$covariance, positions[rows, , drop = FALSE], model$points),
        model$weights
      )
    })
    return(list(mean = do.call(rbind, c(list(model$weights[0, , drop = FALSE]), unname(means)))))
  }
  core(core_predict_latent, "gplvm", model, list(positions = positions, covariances = covariances))
}

latent_ndim <- function(fit) ncol(fit$model$loadings %||% fit$model$positions)

latent_loadings <- function(fit) {
  loadings <- fit$model$loadings
  if (is.null(loadings)) {
    positions <- fit$model$positions
    at <- answer_positions(fit, positions, FALSE)
    units <- if (fit$model$standard$scaled && is.null(fit$design$table)) fit$model$standard$scale
    loadings <- t(qr.coef(qr(cbind(1, positions)), at$mean)[-1, , drop = FALSE]) / (units %||% 1)
    rownames(loadings) <- at$names
  }
  names <- rownames(loadings) %||% latent_names(fit$design)
  structure(loadings, dimnames = list(names, dimension_names(ncol(loadings))))
}

#' @export
hyperparameter_table.woodbury_fit <- function(fit) NULL

#' @export
hyperparameter_table.woodbury_gplvm <- function(fit) {
  fit$model$errors <- NA
  hyperparameter_table.woodbury_gpr(fit)
}
