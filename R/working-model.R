# The Gaussian regression that a process's sites stand for, on which its terms are tested.

is_tested_by_term <- function(fit) {
  is_regression(fit) &&
    !is.null(fit$model$covariance) &&
    is.null(form_of(fit)) &&
    !is.null(fit$rows) &&
    !is_held_at_zero(fit$noise)
}

# With the hyperparameters plugged in: at the evidence's maximum or, if `is_central`, at the middle
# of an integrated fit's posterior, where no weak term has collapsed.
working_model <- function(fit, is_central) {
  fit <- on_power_scale(fit)
  mixture <- if (is_central) mixture_of(fit)
  fit$rows <- active_rows(fit$rows)
  if (!is.null(mixture)) {
    for (name in intersect(c("values", "noise_sd", "parameters"), names(mixture))) {
      # What is held stays as it is, to the last digit.
      each <- rbind(mixture[[name]])
      fit$model$mixture[[name]] <- each[, 1] * exp(log(each / each[, 1]) %*% mixture$shares)
    }
    if (length(mixture$noise_coefficients) > 0) {
      fit$model$mixture$noise_coefficients <- mixture$noise_coefficients %*% mixture$shares
    }
    is_held <- has_exact_sites(fit$model$family) || isTRUE(mixture$holds_sites)
    fit <- if (is_held) component_of(fit, 1) else conditioned_components(fit, 1)[[1]]
  }
  if (!has_exact_sites(fit$model$family)) {
    fit$rows <- rows_of_sites(fit$design, fit$rows, fit$model$sites)
    fit <- as_gaussian(fit)
  }
  fit$model[c("mixture", "sites", "site_shifts", "parameter_root")] <- NULL
  fit
}

central_model <- function(fit) remembered_for(fit, "central_model", working_model(fit, TRUE))

term_freedoms <- function(fit) {
  remembered_for(fit, "term_freedoms", effective_freedoms(central_model(fit)))
}

# A working model's posterior at each column of the kernel's `values`, and each `noise_sd`.
conditioned_at <- function(working, values, noise_sd = NULL) {
  working$model$mixture <- list(values = values, noise_sd = noise_sd)
  conditioned_components(working, seq_len(ncol(values)))
}

# The evidence's `gradient` and `information` by the logarithms of the kernel's parameters at some
# `positions`, in order, and then perhaps of the noise SD.
score_of <- function(working, positions, with_noise = FALSE) {
  model <- held_model(working, NULL)
  model$covariance$free <- seq_along(model$covariance$free) %in% positions
  model$at <- log(c(model$covariance$values[sort(positions)], if (with_noise) working$noise$sd))
  if (with_noise) {
    model$likelihood$given <- list()
  }
  core(core_assess, model, conditioning_rows(working, working$rows, NULL, NULL), "score")
}

term_products <- function(covariance, term) covariance$products[covariance$product_term == term]

term_leaves <- function(covariance, term) {
  covariance$leaves[unique(unlist(term_products(covariance, term)))]
}

# The positions of SDs that multiply each of a kernel term's products once.
scale_positions <- function(covariance, term) {
  sds_of <- function(leaf) {
    if (leaf$type == "effects") leaf$mixing[seq_along(leaf$names)] else setdiff(leaf$sd, 0)
  }
  chosen <- integer()
  for (product in term_products(covariance, term)) {
    own <- Filter(length, lapply(covariance$leaves[product], sds_of))
    if (!any(unlist(own) %in% chosen)) {
      chosen <- c(chosen, own[[1]])
    }
  }
  chosen
}

# The effective degrees of freedom of each kernel term: the trace of its part of the hat matrix.
# For a response of zeros, that is minus the evidence's slope by the term's log SD.
effective_freedoms <- function(working) {
  covariance <- working$model$covariance
  positions <- lapply(seq_along(covariance$terms), scale_positions, covariance = covariance)
  working$model$basis$response_origin <- 0
  working$model$basis$prior_mean[] <- 0
  working$rows$values[[working$design$response]] <- offset_of(working$design, working$rows) +
    numeric(working$rows$count)
  slopes <- score_of(working, unlist(positions))$gradient[rank(unlist(positions))]
  pmax(-c(rowsum(slopes, rep(seq_along(positions), lengths(positions)))), 0)
}

# A request for some of the kernel's products, those `included`, at its own `inputs`.
products_request <- function(fit, inputs, included) {
  zeros <- rep(list(numeric(nrow(inputs))), length(fit$model$basis$origin))
  list(
    columns = list(blocks = zeros, rows = nrow(inputs)),
    constant = 0,
    inputs = inputs,
    included = included + 0,
    averaged = 0 * included
  )
}
