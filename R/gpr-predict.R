# What a Gaussian process answers to the shared layers about targets and hyperparameters.

# An approximation centres a term on a sample of the training rows. Each costs a covariance with
# every known point, and a thousand give a variance to a few percent. A mean has to sum to zero, so
# it is centred apart, on as many rows as can be predicted in a second or so.
rows_for_centring <- 1000
rows_for_average <- 50000

#' @export
target_request.woodbury_gpr <- function(fit, rows, target) {
  covariance <- fit$model$covariance
  own <- length(fit$design$linear$labels) + covariance$product_term
  request <- linear_request(fit, rows, target)
  request$inputs <- kernel_inputs(covariance, rows)
  request$included <- target$included[own] * (target$products %||% 1)
  request$averaged <- target$averaged[own] * (target$products %||% 1)
  if (any(request$averaged != 0)) {
    most <- if (is_exact(fit$model$method)) Inf else rows_for_centring
    request$reference <- reference_inputs(fit, target, most)
  }
  if (!is.null(target$moved)) {
    request$directions <- encode_target(rows, target, function(rows) {
      kernel_inputs(covariance, rows)
    })
    check_differentiable(covariance, request, target$deriv)
  }
  if (!is.null(target$draws)) {
    check_memory(
      rows$count * cells_for_paths(fit$model$method, fit, c(target, rows["count"])),
      paste("Drawing at", counted(rows$count, "row")),
      "Draw at fewer rows"
    )
  }
  request
}

reference_inputs <- function(fit, target, most) {
  rows <- target$reference %||% active_rows(fit$rows %||% fit$design$sample)
  kernel_inputs(fit$model$covariance, subset_rows(rows, evenly_spaced(rows$count, most)))
}

exactly_centred_mean <- function(fit, request, target) {
  averaged <- request$averaged
  request$averaged[] <- 0
  inputs <- reference_inputs(fit, target, rows_for_average)
  at_reference <- products_request(fit, inputs, averaged)
  predict_in_core(fit, request, "mean", target)$mean +
    mean(predict_in_core(fit, at_reference, "mean", c(target, list(searched = abs(averaged))))$mean)
}

# A profile that falls from 1 faster than r^2 does.
is_rough <- function(leaf, values) {
  powers <- leaf$table$coefficients
  switch(
    leaf$profile,
    matern12 = TRUE,
    matern = values[leaf$shape] <= 1,
    custom = powers[1, 1 + 2^leaf$table$bits] < 1.99 * powers[1, 1],
    FALSE
  )
}

check_differentiable <- function(covariance, request, deriv) {
  moving <- which(colSums(request$directions != 0) > 0)
  for (product in which(request$included != 0)) {
    for (leaf in covariance$leaves[covariance$products[[product]]]) {
      if (is_rough(leaf, covariance$values) && any(leaf$columns %in% moving)) {
        abort(
          "The term \"",
          covariance$terms[covariance$product_term[product]],
          "\" has no derivative by `",
          deriv,
          "`, since its kernel is rough everywhere. Use `k_matern()` with `nu = 3/2`, or ",
          "`exclude` the term."
        )
      }
    }
  }
}

# A root of the covariance of the mean's coefficients.
flat_root <- function(fit) {
  if (!is.null(fit$model$centring)) {
    return(scaled_root(centred_coefficients(fit, "covariance")$covariance))
  }
  restoring <- fit$model$posterior$restoring
  coefficients <- fit$model$posterior$coefficients
  flat <- nrow(restoring) - nrow(coefficients) + seq_len(nrow(coefficients))
  shifts <- coefficients[, -1, drop = FALSE] - coefficients[, 1]
  from_basis(fit$model$basis, cbind(restoring[flat, , drop = FALSE], shifts))
}

#' @export
coefficient_uncertainty.woodbury_gpr <- function(fit, wanted) {
  root <- flat_root(fit)
  if (wanted == "variance") rowSums(root^2) else outer_square(root)
}

# A length scale that is neither held nor searched for belongs to a constant column.
#' @export
hyperparameter_table.woodbury_gpr <- function(fit) {
  covariance <- fit$model$covariance
  table <- covariance$parameters
  table <- list(
    term = table$term,
    parameter = table$parameter,
    input = table$input,
    estimate = replace(covariance$values, is.na(table$held) & !covariance$free, Inf),
    error = fit$model$errors,
    fixed = !is.na(table$held)
  )
  with_typed_effects(table, fit$model)
}

# Correlated effects are reported in other coordinates, where they are taken to be normal.
#' @export
integrated_limits.woodbury_gpr <- function(fit, limits, level) {
  mixture <- mixture_of(fit)
  covariance <- fit$model$covariance
  free <- which(covariance$free)
  varied <- mixture$varied %||% seq_along(free)
  plugged <- limits
  bounds <- function(row) lapply(covariance$parameters[c("lower", "upper")], `[`, row)
  for (k in varied) {
    values <- mixture$values[free[k], ]
    given <- bounds(free[k])
    limits[free[k], ] <- posterior_limits(mixture$quantiles[k, ], values, mixture, level, given)
  }
  scores <- stats::qnorm((1 + c(-level, 0, level)) / 2)
  for (leaf in Filter(
    function(own) any(own$mixing %in% free[varied]),
    effects_leaves(covariance)
  )) {
    logs <- log(mixture$values[leaf$mixing, , drop = FALSE])
    typed <- matrix(apply(logs, 2, typed_effects, leaf = leaf), nrow(logs))
    for (k in seq_along(leaf$mixing)[nrow(logs) > 1]) {
      moments <- weighted_moments(typed[k, ], mixture$shares)
      back <- if (k > length(leaf$names)) tanh else exp
      limits[leaf$mixing[k], ] <- back(moments$mean + scores * moments$sd)
    }
    if (nrow(logs) == 1) limits[leaf$mixing, ] <- limits[leaf$mixing, ] * exp(typed[1] - logs[1])
  }
  for (k in setdiff(
    free[mixture$varied],
    which(covariance$parameters$parameter == "correlation")
  )) {
    limits[k, ] <- within_given(with_held_uncertainty(limits[k, ], plugged[k, ], scores), bounds(k))
  }
  limits
}

# An integral over some hyperparameters has few points, and leaves out the uncertainty about the
# others. The curvature at the maximum has that uncertainty, and can be trusted where its limits are
# narrow.
with_held_uncertainty <- function(limits, plugged, scores) {
  error <- log(plugged[3] / plugged[2]) / scores[3]
  least <- limits[2] * exp(scores * if (is.finite(error)) error / (1 + (2 * error)^2) else 0)
  c(min(limits[1], least[1]), limits[2], max(limits[3], least[3]))
}
