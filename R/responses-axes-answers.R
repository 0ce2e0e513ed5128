# What a fit by principal axes answers to the layers that serve every regression.

#' @export
format.woodbury_axes <- function(x, ...) paste(x$each, "for each axis")

#' @export
evidence_kind.woodbury_axes <- function(method) "approximation"

#' @export
function_view.woodbury_low_rank <- function(form, fit, k, memo) derived_view(fit, k, memo)

#' @export
condition_form.woodbury_low_rank <- function(form, fit, rows) {
  rows <- active_rows(rows)
  refit <- function(rows, k) refit_to(form$parts[[k]], rows, FALSE)
  with_form(fit, with_axis_parts(form, fit$design, rows, refit), rows)
}

# The parts' `mean`, and their `variance` or `covariance`, side by side.
axis_moments <- function(form, read) {
  each <- lapply(form$parts, read)
  list(
    mean = do.call(cbind, lapply(each, `[[`, "mean")),
    variance = do.call(cbind, lapply(each, `[[`, "variance")),
    covariances = lapply(each, `[[`, "covariance")
  )
}

axes_at <- function(form, rows, target, wanted) {
  axis_moments(form, function(part) {
    at <- posterior_of(part, rows, target, wanted)
    c(matched_moments(part, at), list(covariance = at$covariance))
  })
}

# A response's loadings are regression coefficients on the scores. Their errors, in units of
# sqrt(uncertainty), move some quantities by the columns of this root.
loading_errors <- function(form, means, constants) {
  cbind(constants, scale_columns(means, 1 / sqrt(form$strengths)))
}

# From the axes' moments of some quantities, which give these weights to a constant.
from_axes <- function(form, k, at, constants) {
  loadings <- form$loadings[k, ]
  uncertainty <- function() loading_errors(form, at$mean, constants)
  list(
    mean = c(at$mean %*% loadings) + constants * form$centre[k],
    variance = if (!is.null(at$variance)) {
      c(at$variance %*% loadings^2) +
        form$doubt[k] * rowSums(uncertainty()^2) +
        constants^2 * form$missed[k]
    },
    covariance = if (!is.null(at$covariances[[1]])) {
      Reduce(`+`, Map(`*`, at$covariances, loadings^2)) +
        form$doubt[k] * outer_square(uncertainty())
    }
  )
}

#' @export
response_posterior.woodbury_low_rank <- function(form, view, rows, target, wanted) {
  if (wanted == "draws") {
    draws <- axes_draws(form, view$k, rows, target)
    return(list(mean = 0, draws = structure(draws, from = rep(1, ncol(draws)))))
  }
  at <- remembered(view$memo, list(wanted, target, rows), axes_at(form, rows, target, wanted))
  from_axes(form, view$k, at, constant_weights(target, rows))
}

axes_draws <- function(form, chosen, rows, target) {
  draws <- do.call(
    cbind,
    lapply(form$parts, function(part) c(posterior_of(part, rows, target, "draws")$draws))
  )
  uncertainty <- loading_errors(
    form,
    axes_at(form, rows, target, "mean")$mean,
    constant_weights(target, rows)
  )
  each <- lapply(chosen, function(k) {
    matrix(draws %*% form$loadings[k, ], rows$count) +
      target$constant *
        (form$centre[k] + sqrt(form$missed[k]) * normal_matrix(rows$count, target$draws)) +
      sqrt(form$doubt[k]) * uncertainty %*% normal_matrix(ncol(uncertainty), target$draws)
  })
  do.call(rbind, each)
}

#' @export
response_noise.woodbury_low_rank <- function(form, view, rows) {
  each <- remembered(view$memo, rows, {
    do.call(cbind, lapply(form$parts, function(part) matched_noise(part, rows)))
  })
  c(each %*% form$loadings[view$k, ]^2) + form$leftover[view$k] / row_weights(rows)
}

#' @export
response_left_out.woodbury_low_rank <- function(form, view) {
  at <- remembered(view$memo, "left out", {
    axis_moments(form, function(part) {
      moments <- predictive_moments(leave_one_out(part, part$rows))
      list(mean = moments$mean, variance = moments$epistemic)
    })
  })
  rows <- active_rows(view$whole$rows)
  own <- from_axes(form, view$k, at, rep(1, rows$count))
  list(
    mean = own$mean,
    variance = own$variance,
    noise = response_noise(form, view, rows),
    shares = 1
  )
}

joint_from_axes <- function(form, at, constants) {
  errors <- loading_errors(form, at$mean, constants)
  count <- length(form$centre)
  covariance <- kronecker(diag(form$doubt, count), outer_square(errors)) +
    diag(c(outer(constants^2, form$missed)), count * length(constants))
  for (k in seq_along(form$parts)) {
    covariance <- covariance + kronecker(tcrossprod(form$loadings[, k]), at$covariances[[k]])
  }
  list(
    mean = c(tcrossprod(at$mean, form$loadings) + outer(constants, form$centre)),
    covariance = covariance
  )
}

#' @export
joint_posterior.woodbury_low_rank <- function(form, fit, rows, target, wanted) {
  if (wanted == "draws") {
    return(list(draws = axes_draws(form, seq_along(form$centre), rows, target)))
  }
  joint_from_axes(form, axes_at(form, rows, target, wanted), constant_weights(target, rows))
}

#' @export
response_coefficients.woodbury_low_rank <- function(form, fit, wanted) {
  at <- axis_moments(form, function(part) {
    covariance <- coefficient_covariance(part)
    list(mean = coefficient_estimates(part), variance = diag(covariance), covariance = covariance)
  })
  constants <- (coefficient_names(fit) == "(Intercept)") + 0
  each <- lapply(
    seq_along(form$centre),
    from_axes,
    form = form,
    at = at[1:2],
    constants = constants
  )
  list(
    mean = do.call(cbind, lapply(each, `[[`, "mean")),
    variance = do.call(cbind, lapply(each, `[[`, "variance")),
    covariance = if (wanted == "covariance") joint_from_axes(form, at, constants)$covariance
  )
}

#' @export
noise_root.woodbury_low_rank <- function(form, fit) {
  if (!anyNA(fit$noise$given$held)) {
    return(matrix(0, length(form$centre), 0))
  }
  scale_columns(form$loadings, vapply(form$parts, noise_level, 0)) / (form$noise_sds + 1e-150)
}

#' @export
form_hyperparameters.woodbury_low_rank <- function(form, fit, level) {
  tables <- lapply(form$parts, hyperparameter_limits, level)
  noise <- data.frame(
    term = "noise",
    parameter = "noise_sd",
    input = fit$design$responses,
    estimate = form$noise_sds
  )
  noise[c("lwr", "upr", "fixed")] <- list(NA_real_, NA_real_, !is.na(fit$noise$given$held))
  rbind(stack_hyperparameters(stats::setNames(tables, paste("axis", seq_along(tables)))), noise)
}
