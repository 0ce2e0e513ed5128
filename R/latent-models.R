# What the latent variable models answer to their shared methods, in standardised units.

# The `positions` and flattened `covariances` of rows with gaps. If `training`, `values` are the
# training rows, whose positions were fitted.
place <- function(fit, values, training) UseMethod("place")

# The `mean` of the noise-free row at each position and, if `covariances` are given (empty for
# positions known exactly), its `variance`.
map_to_data <- function(fit, positions, covariances = NULL) UseMethod("map_to_data")

#' @export
place.woodbury_ppca <- function(fit, values, training) {
  model <- list(loadings = fit$model$loadings, noise_variance = fit$noise$sd^2)
  model$doubt <- fit$model$doubt
  core(core_predict_latent, "ppca", model, list(values = values))
}

#' @export
place.woodbury_dual_ppca <- function(fit, values, training) {
  model <- c(fit$model[c("loadings", "precisions")], noise_variance = fit$noise$sd^2)
  placed <- core(core_predict_latent, "dual_ppca", model, list(values = values))
  if (training) {
    placed$positions <- fit$model$positions
  }
  placed
}

#' @export
place.woodbury_gplvm <- function(fit, values, training) {
  map <- fit$model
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
  if (!is.null(fit$model$doubt)) {
    variance <- variance + loading_variance(fit$model$doubt, positions, covariances)
  }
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
    loadings <- t(qr.coef(qr(cbind(1, positions)), map_to_data(fit, positions)$mean)[
      -1,
      ,
      drop = FALSE
    ])
  }
  structure(loadings, dimnames = list(latent_names(fit$design), dimension_names(ncol(loadings))))
}

#' @export
hyperparameter_table.woodbury_fit <- function(fit) NULL

#' @export
hyperparameter_table.woodbury_gplvm <- function(fit) {
  fit$model$errors <- NA
  hyperparameter_table.woodbury_gpr(fit)
}
