# What is particular to the Bayesian GP-LVM.

# Its bound needs inducing points: from 50 to 100, as many as keep a step to this much work.
bayes_work <- 2.5e7

bayes_method <- function(method, data, ndim) {
  if (inherits(method, "woodbury_exact")) {
    abort(
      "`positions = \"bayes\"` maximises a bound, so `method` must be \"auto\" or `inducing()`."
    )
  }
  if (inherits(method, "woodbury_auto")) {
    method <- inducing(
      min(max(floor(sqrt(bayes_work / data$count / (ndim + 1))), 50), latent_points),
      TRUE
    )
  }
  nodes <- max(2 * ndim * as.double(data$count), min(200 * data$count, 6e4))
  check_latent_size(data$count, nodes / data$count * (4 * length(data$cells) + 8 * ndim))
  method_for_latent(method, data$count, ndim)
}

# The core learns the prior's SD in place of the length scales, unless the user gave those.
prior_scales <- function(kernel) {
  leaves <- kernel_leaves(kernel)
  is_given <- function(leaf) {
    !is.null(leaf$period) || leaf$type != "periodic" && !is.null(leaf$lengthscale)
  }
  if (any(vapply(leaves, is_given, NA))) {
    "held"
  } else if (all(vapply(leaves, function(leaf) !isFALSE(leaf$ard) && is.null(leaf$rotate), NA))) {
    "each"
  } else {
    "shared"
  }
}

# The same map, with the positions in units of their prior's SD. A dimension that is switched off
# has its prior, and a length scale too long to matter.
with_standard_prior <- function(model, found, scales) {
  covariance <- model$covariance
  ndim <- ncol(model$positions)
  is_plain <- length(covariance$leaves) == 1 && length(covariance$leaves[[1]]$columns) == ndim
  order <- if (scales == "each" && is_plain) order(-found$prior_sds) else seq_len(ndim)
  is_on <- found$prior_sds[order] > 0
  units <- pmax(found$prior_sds[order], 1e-8)
  standard <- function(values) scale_columns(values[, order, drop = FALSE], 1 / units)
  model[c("positions", "points", "position_sds")] <- lapply(
    found[c("positions", "points", "sds")],
    standard
  )
  model$position_sds[, !is_on] <- 1
  for (k in seq_along(covariance$leaves)[scales != "held"]) {
    leaf <- covariance$leaves[[k]]
    own <- if (leaf$type == "periodic") leaf$period else leaf$lengthscale
    covariance$values[own] <- model$covariance$values[own] / units[leaf$columns][own > 0]
    covariance$parameters$held[own] <- NA
    covariance$free[own] <- TRUE
    if (leaf$type == "linear") {
      covariance$leaves[[k]]$divisor <- leaf$divisor / units[leaf$columns]
    }
    if (leaf$type == "periodic") covariance$leaves[[k]]$centre <- leaf$centre / units[leaf$columns]
  }
  model$covariance <- covariance
  model$kernel <- found$kernel
  model$other_parameters <- 0
  model$is_integrated <- TRUE
  model
}

# Each dimension's `relevance`: the root mean square slope of the map along it, beside the greatest.
dimension_relevance <- function(fit) {
  positions <- fit$model$positions %||% diag(latent_ndim(fit))
  shown <- positions[evenly_spaced(nrow(positions), 500), , drop = FALSE]
  step <- 1e-3 * sqrt(mean(positions^2))
  at <- map_to_data(fit, shown)$mean
  slope <- function(k) sqrt(mean((map_to_data(fit, shown + step * (col(shown) == k))$mean - at)^2))
  slopes <- vapply(seq_len(ncol(positions)), slope, 0)
  uncertainties <- if (is.null(fit$model$position_sds)) {
    NA_real_
  } else {
    colMeans(fit$model$position_sds)
  }
  data.frame(
    dimension = seq_along(slopes),
    relevance = slopes / max(slopes),
    position_sd = uncertainties
  )
}
