# Curves for each level of a factor have levels of their own, which the data cannot tell from that
# factor's coefficients. So the coefficients are reported with the curves' averages added, as if
# those had been centred. No prediction changes.

# The averages are over so many rows, and a few for each linear column.
rows_for_levels <- 1000

# The kernel's products that are `included`, their `inputs` at some rows, and the `weights` of the
# curves' values there in each coefficient; or NULL if no curve is beside its own `by`.
describe_centring <- function(design, covariance, kernel, rows) {
  by_of <- function(term) {
    curves <- Filter(function(leaf) leaf$type != "linear", kernel_leaves(term))
    intersect(
      unlist(lapply(curves, function(leaf) labels_of(c(leaf$by)))),
      unlist(design$linear$variables)
    )
  }
  labels <- if (!is.null(kernel)) lapply(kernel_terms(kernel), by_of)
  if (all(lengths(labels) == 0)) {
    return(NULL)
  }
  factors <- Filter(is.factor, unname(rows$values[unlist(labels)]))
  inputs <- kernel_inputs(covariance, rows)
  ranked <- do.call(order, c(factors, list(inputs[, 1])))
  picked <- ranked[evenly_spaced(rows$count, rows_for_levels + 10 * length(design$linear$names))]
  picked <- sort(unique(c(picked, unlist(lapply(factors, function(own) which(!duplicated(own)))))))
  rows <- subset_rows(rows, picked)
  linear <- span_of(model_matrix(design, rows))
  columns <- lapply(labels, function(own) by_columns(rows$values[own]))
  is_spanned <- function(own) {
    ncol(own) > 0 && sum(span_residuals(linear, own)^2) < 1e-12 * sum(own^2)
  }
  included <- vapply(columns, is_spanned, NA)
  if (!any(included)) {
    return(NULL)
  }
  axes <- span_of(do.call(cbind, columns[included]))$axes
  list(
    included = included[covariance$product_term] + 0,
    inputs = inputs[picked, , drop = FALSE],
    weights = multiply(axes, span_coefficients(linear, axes), transpose_right = TRUE),
    picked = picked,
    by = labels[included]
  )
}

# With many rows, a coefficient is known better than those few give a curve's average. So the
# centring gets a `correction`, from the curves' means at all the `rows`.
with_exact_centring <- function(fit, rows) {
  centring <- fit$model$centring
  if (length(centring$picked) < rows$count) {
    request <- products_request(fit, kernel_inputs(fit$model$covariance, rows), centring$included)
    curves <- predict_in_core(
      fit,
      request,
      "mean",
      list(available = unlist(fit$model$term_variables))
    )$mean
    columns <- do.call(cbind, lapply(centring$by, function(own) by_columns(rows$values[own])))
    squares <- multiply(columns, columns, transpose_left = TRUE)
    averages <- span_coefficients(span_of(squares, 1e-12), crossprod(columns, curves))
    missed <- columns[centring$picked, , drop = FALSE] %*% averages - curves[centring$picked]
    fit$model$centring$correction <- c(crossprod(missed, centring$weights))
  }
  fit
}

by_columns <- function(values) {
  each <- lapply(unname(values), function(own) {
    if (is.factor(own)) {
      outer(as.integer(own), unique(as.integer(own)), `==`) + 0
    } else {
      as.matrix(own)
    }
  })
  do.call(cbind, each) %||% matrix(0, 0, 0)
}

# What the curves add to the coefficients' means, and the `covariance` of the sums if that is
# `wanted`. A coefficient is a step from a row of zeros, at which the curves are the same.
centred_coefficients <- function(fit, wanted) {
  centring <- fit$model$centring
  basis <- fit$model$basis
  count <- nrow(centring$inputs)
  size <- ncol(centring$weights)
  width <- length(basis$origin)
  steps <- rbind(matrix(0, count + 1, width), if (basis$intercept) -basis$origin, diag(1, width))
  request <- list(
    columns = as_columns(steps),
    constant = 0,
    constants = c(numeric(count + 1), if (basis$intercept) 1, numeric(width)),
    inputs = centring$inputs[c(seq_len(count), rep(1, size + 1)), , drop = FALSE],
    included = centring$included,
    averaged = 0 * centring$included,
    sums = rbind(centring$weights, -1, diag(1, size))
  )
  at <- predict_in_core(fit, request, if (wanted == "mean") wanted else "with_sums")
  list(
    added = c(at$mean[seq_len(count)] %*% centring$weights) + (centring$correction %||% 0),
    covariance = if (wanted != "mean") summed_posterior(at, request$sums, "covariance")$covariance
  )
}
