# A target is what is predicted. For each term, linear ones first, it has the weight of its value
# (`included`) and of its average over the training rows (`averaged`); then the weight of the
# `constant`, whether the `offset` is added, and for a derivative the rows `moved` either way.

term_labels <- function(fit) c(fit$design$linear$labels, fit$model$covariance$terms)

variables_by_term <- function(fit) c(fit$design$linear$variables, fit$model$term_variables)

whole_target <- function(fit) {
  count <- length(fit$design$linear$labels) + length(fit$model$covariance$terms)
  list(included = rep(1, count), averaged = numeric(count), constant = 1, offset = TRUE)
}

# Some terms, each less its average.
centred_target <- function(chosen) {
  list(included = chosen + 0, averaged = -chosen + 0, constant = 0, offset = FALSE)
}

# The prediction's average over the training rows.
average_target <- function(count) {
  list(included = numeric(count), averaged = rep(1, count), constant = 1, offset = FALSE)
}

match_terms <- function(fit, terms, name, extra = NULL) {
  labels <- term_labels(fit)
  if (is.numeric(terms) && all(terms %in% seq_along(labels))) {
    terms <- labels[terms]
  }
  unknown <- if (is.character(terms)) setdiff(terms, c(labels, extra)) else terms
  check_rule(length(unknown) == 0, unknown, name, paste0("among the terms (", quoted(labels), ")"))
  labels %in% terms
}

# `terms` are centred and stand alone. A term that is left out stays at its average, unless it
# belongs to groups: those have mean zero in the population, which is what leaving them out asks
# for.
choose_target <- function(fit, terms, exclude) {
  if (is.null(terms) && is.null(exclude)) {
    return(whole_target(fit))
  }
  chosen <- !match_terms(fit, exclude, "exclude", parameter_terms(fit))
  if (!is.null(terms)) {
    chosen <- chosen & match_terms(fit, terms, "terms", "(Intercept)")
  }
  if (!is.null(terms) && !"(Intercept)" %in% terms) {
    return(centred_target(chosen))
  }
  grouped <- c(logical(length(fit$design$linear$labels)), fit$model$term_is_grouped)
  list(
    included = chosen + 0,
    averaged = (!chosen & !grouped) + 0,
    constant = 1,
    offset = is.null(terms),
    excluded = exclude
  )
}

target_labels <- function(fit, target) {
  unique(c(
    character(),
    unlist(variables_by_term(fit)[target$included != 0], use.names = FALSE),
    if (target$offset) fit$design$offsets
  ))
}

# Applies `encode(rows)` to the rows or, for a derivative, takes its central difference.
encode_target <- function(rows, target, encode) {
  if (is.null(target$moved)) {
    return(encode(rows))
  }
  slope <- function(above, below) (above - below) / target$moved$step
  above <- encode(target$moved$above)
  below <- encode(target$moved$below)
  if (is.list(above)) Map(slope, above, below) else slope(above, below)
}

target_columns <- function(fit, rows, target) {
  included <- target$included[seq_along(fit$design$linear$labels)] != 0
  list(
    blocks = encode_target(rows, target, function(rows) {
      linear_columns(fit$design, rows, included)$blocks
    }),
    rows = rows$count
  )
}

# What to take from the linear columns, for a model whose level is the value at `origin`.
target_origin <- function(fit, target, origin) {
  averaged <- target$averaged[fit$design$linear$assign]
  if (all(averaged == 0)) {
    return(target$constant * origin)
  }
  means <- fit$design$means %||%
    column_moments(linear_columns(fit$design, active_rows(fit$rows)))$means
  target$constant * origin - averaged * means
}

target_offset <- function(fit, rows, target) {
  if (target$offset) encode_target(rows, target, function(rows) offset_of(fit$design, rows)) else 0
}
