# A formula for the noise SD, whose logarithm is then a latent function like a family's parameter's
# (see joint-learn.R). Only normal noise on a sum of plain inputs has a basis instead (noise.R): its
# sites are exact, which is several times as fast.

# The `shared` settings of a fitter, with the family and the `formulas` of such a function.
with_noise_function <- function(shared, form) {
  parts <- split_sum(right_side(shared$noise_sd))
  is_term <- parts$signs == "+" &
    vapply(parts$parts, function(own) has_kernel(own) || call_name(own) %in% smooth_names, NA)
  steady <- if (shared$family == "gaussian" && names_survival(form)) "censored" else shared$family
  if (has_exact_sites(steady) && !any(is_term)) {
    return(shared)
  }
  family <- paste0("changing_", steady)
  if (is.null(families[[family]]) || !is.null(shared$constants$power)) {
    abort(
      "Under a link, `noise_sd` must not be a formula, and under `family_box_cox()` one must only ",
      "add up inputs."
    )
  }
  plain <- with_right_side(
    shared$noise_sd,
    join_sum(parts$parts[!is_term], parts$signs[!is_term])
  )
  inputs <- c(noise_expressions(plain, list()), if ("." %in% all.vars(plain)) quote(.))
  terms <- c(lapply(inputs, function(own) call("k_matern", own)), parts$parts[is_term])
  if (length(terms) == 0) {
    return(replace(shared, "noise_sd", list(NULL)))
  }
  formulas <- list(noise_sd = join_sum(terms))
  list(family = family, constants = shared$constants, noise_sd = 1, formulas = formulas)
}

# Whether the response is `Surv()`, or a column made by that. The design is yet to be made.
names_survival <- function(form) {
  response <- form$formula[[2]]
  column <- if (is.name(response)) quietly(eval(response, form$data, environment(form$formula)))
  call_name(response) == "Surv" || inherits(column, "Surv")
}

# Where the noise is a function, the rows do not say in what units the first sites should be. So
# those come from a fit with steady noise. It gives the `means` and `covariances` of both functions,
# the `noise`, and the `unit` in which the main one is as large as a logarithm. NULL under any other
# family.
steady_start <- function(design, rows, settings) {
  design$family <- families[[design$family]]$steady
  if (is.null(design$family)) {
    return(NULL)
  }
  design$functions <- NULL
  settings$integrate <- FALSE
  fit <- learn_function(design, rows, settings, new_noise(NULL, list(), rows))
  fit <- structure(c(fit, list(rows = rows)), class = c("woodbury_blr", "woodbury_fit"))
  # A kernel may have stood in for the noise. It would go on doing so, unless that starts with what
  # the other rows leave open too.
  weight <- stats::median(row_weights(rows))
  open <- stats::median(leave_one_out(fit, rows)$variance, na.rm = TRUE)
  noise <- sqrt(fit$noise$sd^2 + weight * open)
  at <- posterior_of(fit, rows, whole_target(fit), "variance")
  squares <- (at$mean - design$linear$intercept * mean(at$mean))^2
  list(
    means = cbind(at$mean + offset_of(design, rows), log(noise)),
    covariances = cbind(at$variance, 0, 0),
    noise = noise,
    unit = sqrt(mean(squares) + noise^2 / weight)
  )
}
