# Joint draws of a regression's coefficients and hyperparameters.

# A row for each, and a column for each draw. A mixture's few components, or else a normal about the
# maximum, say how the hyperparameters go together. Each then gets the distribution that
# hyperparameters() reports, by its ranks.
parameter_draws <- function(fit, count) {
  check_own_posterior(fit)
  # The draws are all given any power.
  fit <- seal_fit(on_power_scale(fit))
  table <- hyperparameters(fit)
  check_draws(length(fit$model$basis$origin) + nrow(table), count)
  means <- by_component(fit, coefficient_means)
  deviations <- mixed_draws(fit, count, coefficient_deviations)
  learnt <- which(!table$fixed & is.finite(table$estimate) & (table$upr > table$lwr) %in% TRUE)
  rough <- rough_hyperparameters(fit, attr(deviations, "from"), attr(deviations, "scores"))
  scores <- lapply(learnt, function(k) {
    stats::qnorm((rank(rough[k, ], ties.method = "random") - stats::runif(count)) / count)
  })
  # A noise that is plugged in scales the coefficients, which gives them Student's t.
  freedom <- interval_freedom(fit)
  noise <- if (nrow(table) %in% learnt) scores[[length(scores)]] else stats::rnorm(count)
  scales <- if (is.finite(freedom)) {
    sqrt(freedom / stats::qchisq(stats::pnorm(-noise), freedom))
  } else {
    1
  }
  coefficients <- means[, attr(deviations, "from"), drop = FALSE] +
    rep(scales, each = nrow(means)) * c(deviations)
  draws <- rbind(coefficients, at_marginal_scores(fit, learnt, scores))
  `rownames<-`(draws, make.unique(c(coefficient_names(fit), draw_names(fit, table)[learnt])))
}

# With the `scores` of the likelihood's parameters that moved them, if there are any.
coefficient_deviations <- function(fit, count) {
  if (is.null(fit$model$covariance)) {
    at <- predict_in_core(fit, list(), "draws", list(draws = count))
    return(structure(from_basis(fit$model$basis, at$deviations), scores = at$scores))
  }
  root <- flat_root(fit)
  normals <- normal_matrix(ncol(root), count)
  shifts <- if (is.null(fit$model$centring)) ncol(fit$model$posterior$coefficients) - 1 else 0
  structure(multiply(root, normals), scores = if (shifts > 0) unname(utils::tail(normals, shifts)))
}

# Numbers whose ranks in each row are those of a hyperparameter's draws, which are `from` those
# components.
rough_hyperparameters <- function(fit, from, scores) {
  mixture <- mixture_of(fit)
  covariance <- fit$model$covariance
  estimates <- hyperparameter_table(fit)$estimate
  logs_of <- function(part) {
    own <- part$model$covariance$values %||% part$model$relevances[seq_along(estimates)]
    own <- if (anyNA(own) || is.null(own)) rep(part$model$prior_sd, length(estimates)) else own
    log(pmax(c(own, likelihood_parameters(part)), 1e-100))
  }
  parts <- if (is.null(mixture)) {
    list(fit)
  } else {
    lapply(seq_along(mixture$shares), component_of, fit = fit)
  }
  each <- do.call(cbind, lapply(parts, logs_of))
  shares <- component_shares(fit)
  apart <- scale_columns(each - c(each %*% shares), sqrt(shares))
  # A little of their own spread fills the gaps between the components.
  logs <- each[, from, drop = FALSE] +
    0.3 * multiply(apart, normal_matrix(length(shares), length(from)))
  of_likelihood <- length(estimates) + seq_along(likelihood_parameters(fit))
  slots <- c(
    which(covariance$free %||% rep(TRUE, length(estimates))),
    if (learns_likelihood(fit)) of_likelihood
  )
  plugged <- which(rowSums(apart[slots, , drop = FALSE]^2) < 1e-20)
  if (length(plugged) > 0) {
    normals <- normal_matrix(length(plugged), length(from))
    if (!is.null(fit$model$log_covariance)) {
      root <- scaled_root(fit$model$log_covariance[plugged, plugged, drop = FALSE])
      normals <- root %*% normals[seq_len(ncol(root)), , drop = FALSE]
    }
    logs[slots[plugged], ] <- logs[slots[plugged], ] + normals
  }
  if (!is.null(scores) && !is.null(parameter_root(fit))) {
    logs[of_likelihood, ] <- each[of_likelihood, from] + parameter_root(fit) %*% scores
  }
  for (leaf in effects_leaves(covariance)) {
    own <- pmin(pmax(logs[leaf$mixing, , drop = FALSE], -100), 100)
    logs[leaf$mixing, ] <- if (nrow(own) > 1) apply(own, 2, typed_effects, leaf = leaf) else own
  }
  logs
}

# For some `rows` of hyperparameters(), their values at a vector of normal `scores` for each.
at_marginal_scores <- function(fit, rows, scores) {
  reaches <- c(0.5, 1, 1.5, stats::qnorm(0.975), 2.4, 2.8, 4.5)
  tables <- lapply(2 * stats::pnorm(reaches) - 1, hyperparameter_limits, fit = fit)
  side <- function(name) do.call(cbind, lapply(tables, `[[`, name))
  values <- cbind(
    side("lwr")[, rev(seq_along(reaches)), drop = FALSE],
    tables[[1]]$estimate,
    side("upr")
  )
  read <- function(row, own) {
    along <- function(known) stats::approx(c(-rev(reaches), 0, reaches), known, own, rule = 2)$y
    middle <- tables[[1]]$estimate[row]
    if (middle <= 0 || tables[[1]]$parameter[row] %in% c("correlation", "tilt", "at")) {
      return(along(values[row, ]))
    }
    # Limits of 0 and infinity stand for a factor of a million.
    exp(along(log(pmin(pmax(values[row, ], middle / 1e6), middle * 1e6))))
  }
  do.call(rbind, Map(read, rows, scores))
}

# Such as "sd_Subject", "sd_Subject_Days" and "noise_sd".
draw_names <- function(fit, table) {
  group <- mixed_labels(fit, table)$group
  group[table$term %in% c("noise", "family")] <- NA
  input <- replace(table$input, table$input %in% "(Intercept)", NA)
  parts <- cbind(table$parameter, group, input)
  apply(parts, 1, function(own) paste(own[!is.na(own)], collapse = "_"))
}
