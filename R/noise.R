# The noise of a regression: a list with its `sd` and, if it changes with the inputs, the `bases`
# and `coefficients` of the log of its ratio to that. A row's variance is divided by its weight.

check_noise_sd <- function(noise_sd, zero) {
  if (!is_formula(noise_sd)) {
    return(check_hyperparameter(noise_sd, "noise_sd", zero = zero))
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
  if (any(attr(terms, "order") > 1) || !is.null(attr(terms, "offset"))) {
    abort("A formula for `noise_sd` must only add up inputs, not `", deparse1(noise_sd), "`.")
  }
  calls <- term_calls(terms)
  labels <- vapply(calls, label_of, "")
  used <- labels %in% unlist(term_variables(terms))
  dot <- labels == "."
  if (any(dot)) {
    inputs <- inputs[!vapply(inputs, label_of, "") %in% labels]
  } else {
    inputs <- list()
  }
  c(calls[used & !dot], inputs)
}

# The noise before fitting, with a basis for each column that it depends on.
new_noise <- function(noise_sd, expressions, rows) {
  bases <- list()
  for (label in vapply(expressions, label_of, "")) {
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
    }
  }
  widths <- vapply(bases, function(basis) length(basis$centre), 0L)
  list(
    given = expand_hyperparameter(if (!is_formula(noise_sd)) noise_sd, "noise_sd"),
    bases = bases,
    owner = rep(seq_along(bases), widths),
    coefficients = numeric(sum(widths))
  )
}

describe_basis <- function(value) {
  if (is.factor(value)) {
    return(list(levels = nlevels(value)))
  }
  distinct <- unique(value)
  count <- min(length(distinct), 12 + floor(length(value)^0.25))
  list(knots = stats::quantile(distinct, seq(0, 1, length.out = count), names = FALSE))
}

# Columns whose coefficients are independent under the prior: an indicator for each level, or sums
# of cubic B-splines, which make the spline's coefficients a random walk. Beyond the training
# range the level stays as it was at the edge.
basis_columns <- function(basis, rows) {
  value <- rows$values[[basis$label]]
  if (is.factor(value)) {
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

noise_basis <- function(noise, rows) {
  columns <- lapply(noise$bases, function(basis) {
    basis_columns(basis, rows) - rep(basis$centre, each = rows$count)
  })
  do.call(cbind, c(list(matrix(0, rows$count, 0)), columns))
}

noise_labels <- function(noise) vapply(noise$bases, `[[`, "", "label")

noise_is_estimated <- function(noise) is.na(noise$given$held)

# Each row's precision relative to that of a typical row of weight 1, or NULL if all are 1.
relative_precisions <- function(noise, rows) {
  if (length(noise$bases) == 0 || rows$count == 0) {
    return(rows$weights)
  }
  row_weights(rows) * exp(-2 * c(noise_basis(noise, rows) %*% noise$coefficients))
}

noise_variances <- function(noise, rows) {
  noise$sd^2 / (relative_precisions(noise, rows) %||% rep(1, rows$count))
}

# Maximises an objective whose last parameters are the noise's coefficients. Those of each basis
# have a normal prior whose variance is learnt too, by the update of Fellner and Schall.
maximise_with_smooth_noise <- function(objective, start, lower, upper, tolerance, owner) {
  if (length(owner) == 0) {
    return(maximise_newton(objective, start, lower, upper, tolerance))
  }
  own <- length(start) - length(owner) + seq_along(owner)
  variances <- rep(0.1, max(owner))
  for (round in 1:12) {
    precisions <- replace(numeric(length(start)), own, 1 / variances[owner])
    penalised <- function(at) {
      score <- objective(at)
      if (!is_usable(score)) {
        return(score)
      }
      list(
        value = score$value - sum(precisions * at^2) / 2,
        gradient = score$gradient - precisions * at,
        information = score$information + diag(precisions, length(at))
      )
    }
    found <- maximise_newton(penalised, start, lower, upper, max(tolerance, 1e-3))
    if (!is_usable(found)) {
      break
    }
    start <- found$at
    determined <- c(rowsum(1 - standard_errors(found$information)[own]^2 * precisions[own], owner))
    updated <- pmin(pmax(c(rowsum(found$at[own]^2, owner)) / pmax(determined, 1e-8), 1e-6), 4)
    found$determined <- sum(determined)
    if (all(abs(log(updated / variances)) * pmin(determined, 1) < 0.1)) {
      break
    }
    variances <- updated
  }
  found
}
