# What a Gaussian process answers to the shared layers about targets and hyperparameters.

# Up to this many new rows, draws come from the dense covariance.
largest_dense_draw <- 2000

#' @export
posterior_of.woodbury_gpr <- function(fit, rows, target, wanted) {
  model <- fit$model
  request <- target_request(fit, rows, target)
  if (wanted %in% c("covariance", "deviations")) {
    at <- posterior_of(fit, rows, target, "mean")
    at[[wanted]] <- if (wanted == "covariance") {
      ask_core(model, request, wanted)
    } else {
      gp_deviations(model, request, target$draws)
    }
    return(at)
  }
  # An approximation averages over only some rows, which will do for a variance but not for a mean
  # that has to sum to zero.
  apart <- model$method$name != "exact" && any(request$averaged != 0)
  at <- if (!apart || wanted == "variance") ask_core(model, request, wanted)
  if (apart) {
    average <- kernel_average(fit, request)
    request$averaged[] <- 0
    at$mean <- ask_core(model, request, "mean")$mean + average
  }
  at$mean <- at$mean + c(request$mean_columns %*% model$trend$baseline)
  at
}

ask_core <- function(model, request, wanted, normals = NULL) {
  routine <- if (model$method$name == "vecchia") core_predict_local else core_predict_global
  core(routine, model$covariance, model$posterior, request, wanted, normals)
}

target_request <- function(fit, rows, target) {
  fit <- without_dispatch(fit)
  model <- fit$model
  covariance <- model$covariance
  own <- length(fit$design$linear$labels) + covariance$product_term
  request <- list(
    inputs = kernel_inputs(covariance, rows),
    included = target$included[own],
    averaged = target$averaged[own],
    mean_columns = mean_columns(
      model$trend,
      target_columns(fit, rows, target),
      target_origin(fit, target, model$trend$origin),
      target$constant
    )
  )
  if (any(request$averaged != 0)) {
    request$reference <- reference_inputs(fit, if (model$method$name == "exact") Inf else 1000)
  }
  if (!is.null(target$moved)) {
    request$directions <- encode_target(rows, target, function(rows) {
      kernel_inputs(covariance, rows)
    })
    check_differentiable(covariance, request, target$deriv)
  }
  if (model$method$name == "vecchia") {
    request <- c(request, search_request(model, target))
  }
  request
}

reference_inputs <- function(fit, most) {
  rows <- active_rows(fit$rows %||% fit$design$sample)
  kernel_inputs(fit$model$covariance, subset_rows(rows, evenly_spaced(rows$count, most)))
}

# The posterior mean of the averaged part of a request.
kernel_average <- function(fit, request) {
  request$inputs <- reference_inputs(fit, 50000)
  request$mean_columns <- matrix(0, nrow(request$inputs), ncol(request$mean_columns))
  if (!is.null(request$searched)) {
    request$searched <- pmax(request$searched, abs(request$averaged))
  }
  request$included <- request$averaged
  request$averaged[] <- 0
  mean(ask_core(fit$model, request, "mean")$mean)
}

# Neighbours are found by the terms whose columns the target has.
search_request <- function(model, target) {
  covariance <- model$covariance
  searched <- vapply(model$term_variables, function(labels) all(labels %in% target$available), NA)[
    covariance$product_term
  ]
  inputs <- length(unique(covariance$layout$name))
  list(
    searched = (searched | !any(searched)) + 0,
    leave_out = isTRUE(target$leave_out),
    neighbours = target$neighbours %||% max(model$method$neighbours, if (inputs > 3) 240L else 100L)
  )
}

check_differentiable <- function(covariance, request, deriv) {
  moving <- which(colSums(request$directions != 0) > 0)
  for (product in which(request$included != 0)) {
    for (leaf in covariance$leaves[covariance$products[[product]]]) {
      if (leaf$profile == "matern12" && any(leaf$columns %in% moving)) {
        abort(
          "The term \"",
          covariance$terms[covariance$product_term[product]],
          "\" has no derivative by `",
          deriv,
          "`, since `k_matern()` with `nu = 1/2` is rough everywhere. Use `nu = 3/2`, or ",
          "`exclude` the term."
        )
      }
    }
  }
}

gp_deviations <- function(model, request, draws) {
  count <- nrow(request$inputs)
  if (count <= largest_dense_draw) {
    root <- core(core_semidefinite_root, ask_core(model, request, "covariance"))
    return(multiply(root, normal_matrix(ncol(root), draws)))
  }
  spread <- model$posterior$spread
  check_memory(
    as.double(count) * (sum(dim(spread)) + 50),
    paste("Drawing at", counted(count, "row")),
    "Draw at fewer rows, or fit with `vecchia()`"
  )
  ask_core(model, request, "deviations", normal_matrix(count + ncol(spread), draws))
}

#' @export
leave_one_out.woodbury_gpr <- function(fit, rows) {
  model <- fit$model
  if (model$method$name == "exact") {
    precisions <- core(core_leave_one_out_precisions, model$posterior)
    precisions[
      precisions * (noise_variances(fit$noise, rows) + sum(product_variances(model$covariance))) <
        1e-10
    ] <- NA
    return(list(residual = model$posterior$weights / precisions, variance = 1 / precisions))
  }
  target <- c(whole_target(fit), leave_out = TRUE)
  at <- posterior_of(fit, rows, target, "variance")
  residuals <- response_of(fit$design, rows) - at$mean
  noise <- noise_variances(fit$noise, rows) + model$jitter
  if (model$method$name == "vecchia") {
    return(list(residual = residuals, variance = at$variance + noise))
  }
  # What the inducing points cannot explain does not change when a row is left out.
  fit$model$posterior$spread <- model$posterior$spread[, 0, drop = FALSE]
  beyond <- posterior_of(fit, rows, target, "variance")$variance
  left_out <- by_leverage(residuals, at$variance - beyond, noise)
  left_out$variance <- left_out$variance + beyond
  left_out
}

#' @export
hyperparameter_table.woodbury_gpr <- function(fit) {
  covariance <- fit$model$covariance
  table <- covariance$parameters
  list(
    term = table$term,
    parameter = table$parameter,
    input = table$input,
    estimate = replace(covariance$values, covariance$values == ignored_lengthscale, Inf),
    error = fit$model$errors,
    fixed = !is.na(table$held)
  )
}
