# From a Gaussian process's rows to its hyperparameters and posterior.

# The `design`, `model` and `noise`. If `rows` are only a sample of those in a `summary`, the model
# has no posterior unless the `method` has the sums of them all.
learn_gpr <- function(design, rows, settings, noise, summary = NULL, method = settings$method) {
  if (is.null(settings$compiled) && has_auto(settings$kernel)) {
    settings$asked <- settings$kernel
    settings$kernel <- choose_kernel(design, rows, settings, noise)
  }
  learn_by_family(design, rows, settings, noise, summary, function(design, rows) {
    learn_process(design, rows, settings, noise, summary, method)
  })
}

# The `covariance`, whether each term `is_grouped`, and the rows' `inputs`.
compile_process <- function(design, rows, kernel) {
  layout <- input_layout(kernel, design)
  check_input_count(length(layout$owner))
  inputs <- kernel_inputs(list(layout = layout), rows)
  list(
    covariance = compile_kernel(kernel, layout, inputs, rows$weights, design$linear$intercept),
    is_grouped = vapply(kernel_terms(kernel), is_grouped, NA),
    inputs = inputs
  )
}

# The settings have a `kernel`, or else what that is `compiled` to. With that they may give the
# function's `size`, and say that the search `resumes` from its values.
learn_process <- function(design, rows, settings, noise, summary, method) {
  family <- design_family(design)
  width <- length(design$linear$names)
  check_memory(
    width * (8 * as.double(rows$count) + 30 * width),
    paste("A mean of", counted(width, "column")),
    "Use `k_group()` for a factor with many levels"
  )
  compiled <- settings$compiled %||% compile_process(design, rows, settings$kernel)
  covariance <- compiled$covariance
  pools <- if (is.null(summary)) {
    find_pools(
      design,
      covariance,
      noise,
      rows,
      compiled$inputs %||% kernel_inputs(covariance, rows)
    )
  }
  # Frees the copy before the search.
  compiled$inputs <- NULL
  shrunk <- with_coefficient_prior(covariance, settings$prior, design)
  covariance <- shrunk$covariance
  if (!is.null(settings$held)) {
    covariance$parameters$held[!is.na(settings$held)] <- settings$held[!is.na(settings$held)]
    covariance <- with_parameter_table(covariance, covariance$parameters)
  }
  # Sums of all the rows serve where only some terms are uncertain.
  can_integrate <- rows$count >= (summary$count %||% 0) ||
    !is.null(method$sums) && !isTRUE(settings$integrate)
  model <- list(
    covariance = covariance,
    prior = shrunk$prior,
    method = search_settings(method, design, covariance, rows),
    likelihood = likelihood_to_learn(design, settings, noise),
    integrate = if (can_integrate) core_integrate(settings$integrate),
    size = settings$size,
    resumes = settings$resumes
  )
  check_no_conflicts(list(design = design, model = model, noise = noise), rows)
  found <- search_in_core(design, rows, model, noise, summary, pools)
  if (rows$count < (summary$count %||% 0) && !isTRUE(found$mixture$holds_sites)) {
    found$mixture <- NULL
  }
  covariance[c("values", "free")] <- found$parameters[c("values", "free")]
  model <- list(
    settings = settings,
    family = family,
    method = as_method_value(found$method),
    covariance = covariance,
    errors = found$parameters$errors,
    log_covariance = found$log_covariance,
    basis = found$basis,
    mixture = new_mixture(found$mixture, family),
    anchor = found$anchor,
    hint = dispersion_note(family, found),
    jitter = found$jitter,
    term_variables = kernel_term_variables(covariance),
    term_is_grouped = compiled$is_grouped,
    noise_free = has_exact_sites(family) && noise_is_estimated(noise) && is_noise_free(found),
    trouble = c(
      search_notes(found, covariance, noise),
      uncertainty_notes(found$method, covariance),
      if (length(covariance$layout$known) > 0 && found$method$name == "vecchia") {
        "`vecchia()` cannot tell which levels of `k_known()` are near. Use `method = \"exact\"`."
      },
      short_cycle_note(covariance, rows),
      integration_note(found$mixture),
      if (isTRUE(settings$integrate) && is.null(model$integrate)) {
        "The hyperparameters are plugged in: so many rows must be in memory to integrate over them."
      },
      jitter_note(found$jitter),
      if (is.null(shrunk$prior)) unknown_notes(design$linear$names, found),
      sites_note(found, design$linear$names)
    )
  )
  model$aliases <- found$aliases
  model$centring <- describe_centring(design, covariance, settings$kernel, rows)
  model$parameter_root <- found$parameter_root
  model$prior_positions <- shrunk$prior$positions
  if (!is.null(model$mixture) && isTRUE(summary$count == rows$count)) {
    model$mixture$rows <- rows
  }
  if (!is.null(found$log_evidence)) {
    model <- with_posterior(
      model,
      found,
      if (has_exact_sites(family)) summary$count %||% rows$count else rows$count
    )
  }
  fit <- list(design = design, model = model, noise = learnt_noise(noise, found, design))
  if (is.null(model$centring) || !is.null(summary)) fit else with_exact_centring(fit, rows)
}

# Whether every product of a term is independent between groups.
is_grouped <- function(kernel) {
  if (is_leaf(kernel)) {
    return(kernel$type == "group" || has_groups(kernel))
  }
  if (kernel$type == "change") {
    return(is_grouped(kernel$parts[[1]]) || all(vapply(kernel$parts[-1], is_grouped, NA)))
  }
  (if (kernel$type == "+") all else any)(vapply(kernel$parts, is_grouped, NA))
}

# The posterior agrees if its noise is within two orders of the floor.
is_noise_free <- function(found) {
  levels <- unlist(lapply(found$mixture$likelihoods, `[[`, "sd")) %||% 0
  !found$nothing_left &&
    found$likelihood$on_floor &&
    is.null(found$likelihood$is_real) &&
    stats::median(levels) < 100 * found$likelihood$sd
}

search_notes <- function(found, covariance, noise) {
  level <- found$likelihood
  periods <- which(covariance$free & covariance$parameters$parameter == "period")
  c(
    if (!noise_is_estimated(noise) || is.null(level$on_floor)) {
      NULL
    } else if (found$nothing_left) {
      "The mean fits the response exactly, so the noise SD is on its lower bound."
    } else if (!level$on_floor) {
      bound_note("The noise SD", level$searched, level$range)
    },
    unlist(lapply(periods, function(k) {
      bound_note(
        paste0("The period of \"", covariance$parameters$term[k], "\""),
        covariance$values[k],
        lapply(found$parameters[c("lower", "upper")], `[`, k)
      )
    })),
    # On the floor, rounding in the objective ends the search, and the fit no longer changes.
    if (!found$converged && !isTRUE(level$on_floor)) unconverged_note
  )
}

# A held period that the rows do not span cannot be told from a trend.
short_cycle_note <- function(covariance, rows) {
  for (leaf in covariance$leaves) {
    for (k in seq_along(leaf$period)[leaf$period > 0]) {
      if (is.na(covariance$parameters$held[leaf$period[k]])) {
        next
      }
      span <- diff(range(kernel_inputs(covariance, rows)[, leaf$columns[k]]))
      if (span > 0 && span < covariance$values[leaf$period[k]] / 2) {
        return(paste0(
          "The rows span only ",
          signif(span / covariance$values[leaf$period[k]], 2),
          " of the period of \"",
          covariance$parameters$term[leaf$period[k]],
          "\", which is too short to show a cycle."
        ))
      }
    }
  }
}
