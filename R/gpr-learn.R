# From a Gaussian process's rows to its hyperparameters and posterior.

mean_summary <- function(design, rows) {
  summarise_columns(linear_columns(design, rows), response_of(design, rows), rows$weights)
}

# The design, model and noise. `summary` describes all the rows, if `rows` are only a sample.
learn_gpr <- function(design, rows, settings, noise, summary = NULL) {
  method <- settings$method
  if (method$name == "auto" && rows$count <= largest_exact) {
    method <- new_method("exact")
  }
  layout <- input_layout(settings$kernel, design$variables)
  check_input_count(length(layout$owner))
  check_method_size(method, rows$count, length(layout$owner))
  trend <- describe_mean(design, summary %||% mean_summary(design, rows))
  noise$freedom <- (summary$count %||% rows$count) - length(trend$baseline)
  check_noise_can_be_learnt(noise, noise$freedom, rows$count)
  covariance <- compile_kernel(
    settings$kernel,
    layout,
    kernel_inputs(list(layout = layout), rows),
    rows$weights,
    trend$intercept
  )
  fit <- list(
    design = design,
    noise = noise,
    model = list(
      settings = settings,
      covariance = covariance,
      trend = trend,
      term_variables = kernel_term_variables(covariance),
      term_is_grouped = vapply(kernel_terms(settings$kernel), is_grouped, NA)
    )
  )
  check_no_conflicts(fit, rows)
  data <- gp_data(design, fit$model, rows)
  space <- search_space(covariance, noise, data, trend$size)
  found <- search_by(method, fit, space, rows, data)
  fit <- with_hyperparameters(fit, space, found)
  if (is.null(summary)) {
    fit <- condition_gp(fit, rows, found$sets)
  }
  fit$model$trouble <- c(
    fit$model$trouble,
    jitter_note(fit$model$jitter),
    constant_note(design$linear$names, trend$kept)
  )
  fit
}

# Whether every product of a term is independent between groups.
is_grouped <- function(kernel) {
  if (is_leaf(kernel)) {
    return(kernel$type == "group" || !is.null(kernel$by))
  }
  (if (kernel$type == "+") all else any)(vapply(kernel$parts, is_grouped, NA))
}

# The search's result, with the `method` that was used and its `points` or `sets`.
search_by <- function(method, fit, space, rows, data) {
  # Without variation to explain, the evidence only rises towards the bounds.
  settled <- length(space$lower) == 0 || fit$model$trend$nothing_left
  start <- start_from(space, c(1, 1, 1, 0.3))
  if (!settled && method$name != "exact") {
    start <- local_start(space, data)
  }
  if (method$name == "auto") {
    method <- choose_approximation(space, data, start)
  }
  found <- list(
    at = c(start, 0 * space$noise$coefficients),
    converged = TRUE,
    value = 0,
    passes = 0
  )
  if (method$name == "inducing") {
    check_points_cover_groups(method, space$covariance, data)
    given <- given_points(method, fit$design, space$covariance)
    if (rows$count > learning_rows) {
      rows <- sample_rows(rows, learning_rows)
      data <- with_mean_identified(gp_data(fit$design, fit$model, rows))
    }
    if (settled) {
      found$points <- given %||%
        greedy_points(decode(space, start)$covariance, data, method$points)$points
      if (method$learn) found$points <- learn_points(space, data, start, found$points)$points
    }
  }
  if (!settled) {
    shape <- noise_basis(space$noise, rows)
    found <- switch(
      method$name,
      exact = search_exact(space, data, shape),
      vecchia = search_vecchia(space, data, shape, start, method$neighbours),
      inducing = search_inducing(space, data, shape, start, method, given)
    )
  }
  if (!is.finite(found$value)) {
    abort_unfactorised()
  }
  if (method$name == "inducing") {
    method$points <- nrow(found$points)
  }
  c(found, list(method = method))
}

with_hyperparameters <- function(fit, space, found) {
  state <- decode(space, found$at)
  covariance <- state$covariance
  errors <- if (is.null(found$information)) NA * found$at else standard_errors(found$information)
  on_floor <- state$own < 4 * state$floor
  fit$noise$sd <- if (space$noise_free) sqrt(state$own + state$floor) else space$noise$given$held
  fit$noise$error <- if (space$noise_free && !on_floor) errors[sum(covariance$free) + 1] else NA
  fit$noise$coefficients <- state$coefficients
  fit$noise$determined <- found$determined
  periods <- which(covariance$free & covariance$parameters$parameter == "period")
  trouble <- c(
    if (space$noise_free && fit$model$trend$nothing_left) {
      "The mean fits the response exactly, so the noise SD is on its lower bound."
    } else if (space$noise_free && on_floor) {
      paste0(
        "The noise SD ended on its lower bound, ",
        signif(fit$noise$sd, 3),
        ": the data look free of noise."
      )
    } else {
      bound_note("The noise SD", sqrt(state$own), space$noise_range)
    },
    unlist(lapply(periods, function(k) {
      bound_note(
        paste0("The period of \"", covariance$parameters$term[k], "\""),
        covariance$values[k],
        lapply(space$range, `[`, k)
      )
    })),
    # On the floor, rounding in the objective ends the search, and the fit no longer changes.
    if (!found$converged && !on_floor) unconverged_note
  )
  needs_jitter <- found$method$name != "exact" && !space$noise_free && state$own < state$floor
  fit$model$covariance <- covariance
  fit$model <- c(
    fit$model,
    list(
      method = found$method,
      points = found$points,
      passes = found$passes,
      trouble = trouble,
      errors = replace(
        NA * covariance$values,
        covariance$free,
        errors[seq_len(sum(covariance$free))]
      ),
      jitter = if (needs_jitter) state$floor / space$weight else 0
    )
  )
  fit
}
