# From a linear model's rows to its hyperparameters and posterior.

# The `design`, `model` and `noise`, from active `rows` or from their `summary` alone.
learn_blr <- function(design, rows, settings, noise, summary = NULL) {
  learn_by_family(design, rows, settings, noise, summary, function(own, rows) {
    # A summary is of the classes' numbers, and so of no use to one class.
    learn_linear(own, rows, settings, noise, if (!takes(design, "levels")) summary)
  })
}

learn_linear <- function(design, rows, settings, noise, summary) {
  family <- design_family(design)
  is_exact <- has_exact_sites(family)
  names <- design$linear$names
  prior <- settings$prior
  count <- summary$count %||% rows$count
  method <- if (is.null(summary)) linear_method(settings, count, length(names)) else primal_form
  # The core learns a Gaussian noise's level together with the prior's, in closed form.
  model <- list(
    prior = core_prior(prior, design),
    method = method,
    noise = if (is_exact) noise$given else unit_noise$given,
    integrate = core_integrate(settings$integrate),
    likelihood = likelihood_to_learn(design, settings, if (is_exact) unit_noise else noise)
  )
  found <- search_in_core(design, rows, model, noise, summary)
  model <- list(
    settings = settings,
    family = family,
    method = new_method(found$method$name),
    basis = found$basis,
    prior_sd = found$prior_sd,
    prior_error = found$prior_error,
    relevances = found$relevances,
    constant = found$constant,
    shifts = found$shifts,
    mixture = new_mixture(found$mixture, family),
    hint = dispersion_note(family, found),
    trouble = c(
      bound_note("The noise SD", found$likelihood$sd, found$likelihood$range),
      if (!found$converged) unconverged_note,
      if (prior$type == "flat") unknown_notes(names, found),
      sites_note(found, names)
    )
  )
  model$aliases <- found$aliases
  model$parameter_root <- found$parameter_root
  model$anchor <- found$anchor
  model$is_unbounded <- if (isTRUE(found$unbounded)) TRUE
  fit <- list(
    design = design,
    model = with_posterior(model, found, count),
    noise = learnt_noise(noise, found, design)
  )
  if (is_exact) fit else with_parameter_nodes(fit, found$likelihood$limits)
}

primal_form <- list(name = "primal")
unit_noise <- list(given = list(held = 1))

# An `automatic` dual form gives way to the primal one if the columns' sizes differ too much.
linear_method <- function(settings, count, width) {
  flat <- settings$prior$type == "flat"
  automatic <- settings$solver == "auto"
  dual <- !flat && (settings$solver == "dual" || automatic && width > count)
  # So many more columns than rows cannot all be constant, and their summary would be large.
  if (flat && width > 2 * count + 100) {
    abort_refusal(list(cause = "few_rows", count = count, coefficients = width))
  }
  method <- list(name = if (dual) "dual" else "primal", automatic = automatic)
  check_linear_size(method$name, count, width)
  method
}
