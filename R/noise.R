# The noise of a regression: a list with its `sd` and, if it changes with the inputs, the `bases`
# and `coefficients` of the log of its ratio to that. A row's variance is divided by its weight.
# Under a family with no noise, the `sd` is held at 1, and the family's own `parameters` are kept
# here.

check_noise_sd <- function(noise_sd, zero) {
  if (!is_formula(noise_sd)) {
    return(check_hyperparameter(noise_sd, "noise_sd", single = !is.numeric(noise_sd), zero = zero))
  }
  if (length(noise_sd) != 2) {
    abort(
      "A formula for `noise_sd` must be one-sided, as in `~ x`, not `",
      deparse1(noise_sd),
      "`."
    )
  }
}

# The expressions that the noise depends on. `.` stands for `inputs`.
noise_expressions <- function(noise_sd, inputs) {
  if (!is_formula(noise_sd)) {
    return(list())
  }
  terms <- stats::terms(noise_sd, allowDotAsName = TRUE)
  if (has_kernel(noise_sd) || any(attr(terms, "order") > 1) || !is.null(attr(terms, "offset"))) {
    abort(
      "A formula for `noise_sd` must only add up inputs and terms, not `",
      deparse1(noise_sd),
      "`."
    )
  }
  calls <- term_calls(terms)
  labels <- labels_of(calls)
  used <- labels %in% names(formula_inputs(terms))
  dot <- labels == "."
  if (any(dot)) {
    inputs <- inputs[!labels_of(inputs) %in% labels]
  } else {
    inputs <- list()
  }
  unname(c(calls[used & !dot], inputs))
}

# The noise before fitting, with a basis for each column that it depends on.
new_noise <- function(noise_sd, expressions, rows, responses = NULL) {
  if (is.numeric(noise_sd) && length(noise_sd) > 1 && is.null(responses)) {
    abort(
      "`noise_sd` must be one number, not ",
      counted(length(noise_sd), "number"),
      ". For a known SD `s` in each row, write `noise_sd = 1, weights = 1 / s^2`."
    )
  }
  bases <- list()
  widths <- integer()
  for (label in labels_of(expressions)) {
    value <- rows$values[[label]]
    for (column in seq_len(NCOL(value))) {
      basis <- c(
        list(label = label, column = column),
        describe_basis(if (is.matrix(value)) value[, column] else value)
      )
      if (length(basis$knots) == 1) {
        next
      }
      basis$centre <- colMeans(basis_columns(basis, rows))
      bases <- c(bases, list(basis))
      widths <- c(widths, length(basis$centre))
    }
  }
  list(
    given = expand_hyperparameter(
      if (!is_formula(noise_sd)) noise_sd,
      "noise_sd",
      responses %||% NA_character_
    ),
    bases = bases,
    owner = rep(seq_along(bases), widths),
    coefficients = numeric(sum(widths))
  )
}

describe_basis <- function(value) {
  if (is.factor(value)) {
    return(list(levels = nlevels(value)))
  }
  values <- unique(value)
  # A dozen knots follow a few rises and falls. The prior does the smoothing, so more rows need only
  # slowly more (Kim and Gu 2004).
  count <- min(length(values), 12 + floor(length(value)^0.25))
  list(knots = stats::quantile(values, seq(0, 1, length.out = count), names = FALSE))
}

# Columns whose coefficients are independent under the prior: an indicator for each level, or sums
# of cubic B-splines, which make the spline's coefficients a random walk. Beyond the training
# range the level stays as it was at the edge.
basis_columns <- function(basis, rows) {
  value <- rows$values[[basis$label]]
  if (is.factor(value)) {
    check_memory(
      6 * basis$levels * (rows$count + as.double(basis$levels)),
      paste("A noise SD for each of", counted(basis$levels, "level")),
      "Use fewer levels in `noise_sd`"
    )
    return(outer(as.integer(value), seq_len(basis$levels), `==`) + 0)
  }
  count <- length(basis$knots)
  place <- stats::approx(
    basis$knots,
    seq_len(count),
    if (is.matrix(value)) value[, basis$column] else value,
    rule = 2
  )$y
  splines <- splines::splineDesign(seq(-2, count + 3), place, ord = 4)
  multiply(splines, lower.tri(diag(count + 2))[, -(count + 2)] + 0)
}

# NULL if the noise does not change.
noise_basis <- function(noise, rows) {
  if (length(noise$bases) == 0) {
    return(NULL)
  }
  if (rows$count == 0) {
    return(matrix(0, 0, length(noise$owner)))
  }
  columns <- lapply(noise$bases, function(basis) {
    basis_columns(basis, rows) - rep(basis$centre, each = rows$count)
  })
  do.call(cbind, columns)
}

noise_labels <- function(noise) if (length(noise$bases) > 0) vapply(noise$bases, `[[`, "", "label")

noise_is_estimated <- function(noise) anyNA(noise$given$held)

# Each row's precision relative to that of a typical row of weight 1, or NULL if all are 1.
relative_precisions <- function(noise, rows) {
  if (length(noise$bases) == 0) {
    return(rows$weights)
  }
  row_weights(rows) * exp(-2 * c(noise_basis(noise, rows) %*% noise$coefficients))
}

noise_variances <- function(noise, rows) {
  noise$sd^2 / (relative_precisions(noise, rows) %||% rep(1, rows$count))
}

is_held_at_zero <- function(noise) identical(noise$given$held, 0)

check_plain_noise <- function(design, noise) {
  if (!has_exact_sites(design$family) && is_held_at_zero(noise)) {
    abort("With outliers, censoring or a link, `noise_sd` must be positive, or be learnt.")
  }
  if (!has_exact_sites(design$family) && length(noise$bases) > 0) {
    abort("Beside a formula for `noise_sd`, a censored response must be `Surv()` or one column.")
  }
}

# The parameters of a likelihood whose sites are iterated.
likelihood_parameters <- function(fit) if (has_noise(fit)) fit$noise$sd else fit$noise$parameters

with_parameters <- function(fit, values) {
  replace(fit$noise, if (has_noise(fit)) "sd" else "parameters", list(values))
}

learns_likelihood <- function(fit) {
  given <- likelihood_to_learn(fit$design, fit$model$settings, fit$noise)$given
  length(likelihood_parameters(fit)) > 0 && anyNA(given$held %||% NA)
}
