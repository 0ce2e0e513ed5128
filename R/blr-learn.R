# From a linear model's data to its hyperparameters and posterior.

# The `model` and `noise` for some rows.
learn_blr <- function(design, rows, settings, noise) {
  rows <- active_rows(rows)
  noise$coefficients[] <- 0
  learnt <- learn_linear(design, linear_data(design, rows, noise), settings, noise)
  if (length(noise$bases) == 0) {
    return(learnt)
  }
  # The other hyperparameters are learnt afresh at each step, so they add nothing to the gradient.
  basis <- noise_basis(noise, rows)
  standard <- learnt$model$standard
  refit <- function(coefficients) {
    noise$coefficients <- coefficients
    c(
      list(design = design, rows = rows),
      learn_linear(design, linear_data(design, rows, noise), settings, noise, standard)
    )
  }
  objective <- function(coefficients) {
    fit <- refit(coefficients)
    at <- linear_posterior(fit, rows, whole_target(fit), "variance")
    variances <- noise_variances(fit$noise, rows)
    left <- 1 - at$variance / variances
    centred <- left * (basis - rep(colSums(left^2 * basis) / sum(left^2), each = rows$count))
    list(
      value = fit$model$log_evidence,
      information = 2 * crossprod(centred),
      gradient = c(crossprod(basis, (response_of(design, rows) - at$mean)^2 / variances - left))
    )
  }
  wall <- rep(20, ncol(basis))
  found <- maximise_with_smooth_noise(objective, noise$coefficients, -wall, wall, 1e-3, noise$owner)
  noise$determined <- found$determined
  refit(found$at)[c("model", "noise")]
}

# Adds `moments` of the columns and the response to `data`, and the `summary` if the form is primal.
reduce_data <- function(data, width, settings, intercept) {
  summary <- data$summary
  if (is.null(summary)) {
    count <- data$columns$rows
    wide <- settings$prior$type != "flat" &&
      (settings$solver == "dual" || settings$solver == "auto" && width > count)
    if (wide) {
      whole <- list(blocks = c(data$columns$blocks, list(data$response)), rows = count)
      moments <- core(core_column_moments, whole, data$weights)
      weight <- if (is.null(data$weights)) count else sum(data$weights)
      spreads <- column_spreads(moments$means, moments$squares, weight, count, intercept)
      data$moments <- list(means = moments$means, spreads = spreads, weight = weight, count = count)
      graded <- !settings$prior$standardize && is_graded(spreads[seq_len(width)])
      if (settings$solver == "dual" || !graded || width > 2000) {
        check_memory(
          4 * count^2,
          paste("The dual form on", counted(count, "row")),
          "Use `solver = \"primal\"`"
        )
        return(data)
      }
    }
    if (settings$prior$type == "flat" && width > 2 * count + 100) {
      check_enough_rows(count, width)
    }
    check_memory(
      8 * width^2,
      paste("The primal form on", counted(width, "column")),
      "Use `solver = \"dual\"`"
    )
    summary <- data$summary <- summarise_columns(data$columns, data$response, data$weights)
  }
  data$moments <- c(
    summary[c("means", "weight", "count")],
    list(spreads = summary_spreads(summary, intercept))
  )
  data
}

# `standard` holds the columns' spreads, where they must not follow the weights.
learn_linear <- function(design, data, settings, noise, standard = NULL) {
  names <- design$linear$names
  intercept <- design$linear$intercept
  data <- reduce_data(data, length(names), settings, intercept)
  moments <- data$moments
  standard <- standard %||% moments$spreads
  basis <- prior_basis(settings$prior, names, moments$means, standard, intercept)
  last <- length(names) + 1
  size <- response_size(moments$spreads[last], moments$means[last]) *
    sqrt(moments$weight / moments$count)
  flat <- settings$prior$type == "flat"
  if (flat) {
    basis$kept <- identified_columns(data$summary, names, intercept)
    basis$scale <- basis$scale[basis$kept]
  }
  freedom <- moments$count - intercept - flat * length(basis$kept)
  check_noise_can_be_learnt(noise, freedom, moments$count)
  products <- NULL
  learnt <- if (flat) {
    learn_flat_noise(basis, data, noise$given, size, freedom)
  } else if (settings$prior$type == "ard") {
    learn_relevance(basis, data, noise$given, size, freedom)
  } else {
    if (is.null(data$summary)) {
      products <- core(core_row_products, in_basis(basis, data$columns), NULL)
      roots <- sqrt(data$weights %||% rep(1, moments$count))
      curve <- spectral_curve(
        products * tcrossprod(roots),
        roots * unexplained_response(basis, data),
        0
      )
    } else {
      curve <- primal_curve(basis, data)
    }
    learn_scales(
      curve,
      basis$sd,
      noise$given,
      size,
      freedom,
      saturated = !is.null(products) || basis_size(basis) >= freedom
    )
  }
  basis <- learnt$basis %||% basis
  noise[c("sd", "error", "freedom")] <- list(learnt$noise_sd, learnt$noise_error, freedom)
  model <- list(
    settings = settings,
    basis = basis,
    ratio = learnt$ratio,
    standard = standard,
    sds = learnt$sds,
    prior_error = learnt$prior_errors,
    trouble = c(learnt$trouble, if (flat) constant_note(names, basis$kept))
  )
  posterior <- if (is.null(products)) {
    primal_posterior(basis, model$ratio, data)
  } else {
    dual_posterior(basis, model$ratio, data, products)
  }
  list(model = with_posterior(model, posterior, noise), noise = noise)
}

check_noise_can_be_learnt <- function(noise, freedom, count) {
  if (noise_is_estimated(noise) && freedom < 1) {
    abort(
      "Learning the noise needs more rows than coefficients with a flat prior, but there are only ",
      "as many: ",
      counted(count, "row"),
      ". Give `noise_sd`, or add rows."
    )
  }
}

constant_note <- function(names, kept) {
  constant <- names[setdiff(seq_along(names), kept)]
  if (length(constant) > 0) {
    paste0(
      ticked(constant),
      " is constant, and so collinear with the intercept or zero. Its coefficient is NA."
    )
  }
}
