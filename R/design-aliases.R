# Columns that an interaction's empty cells leave with no information of their own. As in lm(), the
# last such columns are set aside. Any other collinearity is a mistake, and is refused.

# For each linear column, whether it belongs to an interaction with a factor.
may_be_aliased <- function(design) {
  linear <- design$linear
  has_levels <- function(label) !is.null(design$variables[[label]]$levels)
  is_crossed <- function(labels) length(labels) > 1 && any(vapply(labels, has_levels, NA))
  linear$may_be_aliased %||%
    if (all(linear$plain)) FALSE else vapply(linear$variables, is_crossed, NA)[linear$assign]
}

# From a summary that starts with the linear columns: the `columns` to set aside and, for each, a
# column of `steps` in the slopes that changes no fitted value but for a constant. NULL for none.
find_aliases <- function(design, summary) {
  own <- seq_along(design$linear$names)
  root <- t(summary$lower[own, own, drop = FALSE])
  if (!design$linear$intercept) {
    root <- rbind(sqrt(summary$weight) * summary$means[own], root)
  }
  span <- span_of(root)
  columns <- setdiff(own, span$kept)
  columns <- columns[may_be_aliased(design)[columns] & colSums(root[, columns, drop = FALSE]^2) > 0]
  if (length(columns) > 0) {
    slopes <- span_coefficients(span, root[, columns, drop = FALSE])
    list(columns = columns, steps = outer(own, columns, `==`) - slopes)
  }
}

# A column for each of the `unknown` coefficients: a change to all of them that the fit cannot see.
inestimable_directions <- function(fit, unknown = which(set_aside(fit))) {
  basis <- fit$model$basis
  aliases <- fit$model$aliases
  steps <- outer(seq_along(basis$origin), unknown, `==`) + 0
  if (!is.null(aliases)) {
    steps[, match(aliases$columns, unknown)] <- aliases$steps
  }
  rbind(if (basis$intercept) -colSums(basis$origin * steps), steps)
}

# How far each of the `rows` moves along those, with rounding taken out.
inestimable_parts <- function(fit, rows, unknown = which(set_aside(fit))) {
  if (length(unknown) == 0) {
    return(matrix(0, rows$count, 0))
  }
  columns <- model_matrix(fit$design, rows)
  directions <- inestimable_directions(fit, unknown)
  parts <- columns %*% directions
  parts * (abs(parts) > 1e-6 * (abs(columns) %*% abs(directions) + max(abs(directions), 0)))
}

warn_of_empty_cells <- function(fit, query) {
  if (is.null(fit$model$basis) || length(fit$model$basis$kept) == length(fit$model$basis$origin)) {
    return(invisible())
  }
  unknown <- which(set_aside(fit) & may_be_aliased(fit$design))
  is_whole <- all(query$target$included[seq_along(fit$design$linear$labels)] != 0)
  if (length(unknown) == 0 || !is_whole || !has_flat_slopes(fit) || query$rows$count == 0) {
    return(invisible())
  }
  is_empty <- rowSums(inestimable_parts(fit, query$rows, unknown) != 0) > 0
  if (any(is_empty)) {
    warn(
      "Row ",
      listing(row_names(query$rows)[is_empty]),
      " is in a cell of an interaction that had ",
      "no data, so its prediction depends on the order of the levels. Use `prior_normal()`, or a ",
      "group term."
    )
  }
}
