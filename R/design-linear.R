# The linear terms of a formula, as columns. A numeric variable that is a term on its own is used
# where it lies; only factors and interactions go through model.matrix().

# `terms` restricted to some of its terms, without a response or offsets.
restrict_terms <- function(terms, wanted) {
  factors <- attr(terms, "factors")[, wanted, drop = FALSE]
  used <- rowSums(factors) > 0
  structure(
    stats::reformulate(colnames(factors), env = baseenv()),
    variables = attr(terms, "variables")[c(TRUE, used)], factors = factors[used, , drop = FALSE],
    term.labels = colnames(factors), order = attr(terms, "order")[wanted],
    intercept = attr(terms, "intercept"), response = 0L, class = c("terms", "formula")
  )
}

term_calls <- function(terms) as.list(attr(terms, "variables"))[-1]

# For each term, the labels of its variables.
term_variables <- function(terms) {
  labels <- vapply(term_calls(terms), label_of, "")
  factors <- attr(terms, "factors")
  lapply(seq_along(attr(terms, "term.labels")), function(term) labels[factors[, term] > 0])
}

# The names that lm() gives to a numeric variable's coefficients.
column_names <- function(variable, prefix) {
  if (isTRUE(variable$gathered)) {
    variable$names %||% paste0("x", seq_len(variable$width))
  } else if (variable$width == 1) {
    prefix
  } else {
    paste0(prefix, variable$names %||% seq_len(variable$width))
  }
}

describe_linear <- function(terms, variables, rows) {
  labels <- attr(terms, "term.labels")
  members <- term_variables(terms)
  shared <- unlist(members)[duplicated(unlist(members))]
  plain <- vapply(members, function(own) {
    length(own) == 1 && !own %in% shared && is.null(variables[[own]]$levels)
  }, NA)
  linear <- list(labels = labels, variables = members, plain = plain, intercept = attr(terms, "intercept") == 1)
  names <- vector("list", length(labels))
  names[plain] <- Map(column_names, variables[unlist(members[plain])], labels[plain])
  if (!all(plain)) {
    linear$terms <- restrict_terms(terms, !plain)
    own <- lapply(variables[unique(unlist(members[!plain]))], `[[`, "contrasts")
    linear$contrasts <- Filter(Negate(is.null), own)
    width <- sum(vapply(members[!plain], function(own) {
      prod(vapply(variables[own], function(variable) max(variable$width, length(variable$levels)), 0))
    }, 0))
    check_memory(
      2 * width * (width + rows$count), paste("Coding the factors as", counted(width, "column")),
      "Use `k_group()` in `gpr()` for a factor with many levels"
    )
    coded <- coded_matrix(linear, variables, subset_rows(rows, 1))
    linear$contrasts <- attr(coded, "contrasts")
    names[!plain] <- lapply(seq_len(sum(!plain)), function(k) colnames(coded)[attr(coded, "assign") == k])
  }
  c(linear, list(names = as.character(unlist(names)), assign = rep(seq_along(labels), lengths(names))))
}

coded_matrix <- function(linear, variables, rows) {
  labels <- vapply(term_calls(linear$terms), label_of, "")
  frame <- Map(function(value, variable) {
    if (is.null(variable$levels)) {
      return(value)
    }
    # model.matrix() refuses a factor with one level, which is only a constant.
    if (length(variable$levels) == 1) {
      return(rep(1, length(value)))
    }
    structure(value, levels = variable$levels, class = c(if (variable$ordered) "ordered", "factor"))
  }, rows$values[labels], variables[labels])
  frame <- structure(frame, class = "data.frame", row.names = c(NA, -rows$count), terms = linear$terms)
  stats::model.matrix(linear$terms, frame, if (length(linear$contrasts) > 0) linear$contrasts)
}

# The columns without the intercept, in the form that the core reads. Terms that are not
# `included` are zero.
linear_columns <- function(design, rows, included = TRUE) {
  linear <- design$linear
  blocks <- vector("list", length(linear$labels))
  blocks[linear$plain] <- rows$values[unlist(linear$variables[linear$plain])]
  if (!all(linear$plain)) {
    coded <- coded_matrix(linear, design$variables, rows)
    blocks[!linear$plain] <- lapply(seq_len(sum(!linear$plain)), function(k) {
      coded[, attr(coded, "assign") == k, drop = FALSE]
    })
  }
  if (!all(included)) blocks[!included] <- lapply(blocks[!included], `*`, 0)
  list(blocks = blocks, rows = rows$count)
}

offset_of <- function(design, rows) c(Reduce(`+`, rows$values[design$offsets], 0))

# The response less the offsets.
response_of <- function(design, rows) {
  response <- rows$values[[design$response]]
  if (length(design$offsets) > 0) response - offset_of(design, rows) else response
}

# The weighted means and centred triangle of the columns and then the response.
summarise_columns <- function(columns, response, weights) {
  whole <- list(blocks = c(columns$blocks, if (!is.null(response)) list(response)), rows = columns$rows)
  if (!is.null(columns$kept)) whole$kept <- c(columns$kept, sum(vapply(whole$blocks, NCOL, 0L)))
  summary <- core(core_summarise, whole, weights)
  if (!all(is.finite(summary$lower))) {
    abort("The data must be small enough for their squares to be finite. Rescale them.")
  }
  c(summary, count = columns$rows, log_weights = if (is.null(weights)) 0 else sum(log(weights)))
}

merge_summaries <- function(first, second) {
  c(
    core(core_merge_summaries, first, second),
    count = as.double(first$count) + second$count, log_weights = first$log_weights + second$log_weights
  )
}

# The summary of some columns and the response, from that of all.
restrict_summary <- function(summary, kept) {
  kept <- c(kept, length(summary$means))
  if (length(kept) < length(summary$means)) {
    summary$lower <- triangle_of(t(summary$lower[kept, , drop = FALSE]))
    summary$means <- summary$means[kept]
  }
  summary
}

triangle_of <- function(rows) core(core_absorb_rows, diag(0, ncol(rows)), rows)

# The triangle about the means, or about zero for a model with no intercept.
model_triangle <- function(summary, intercept) {
  if (intercept) {
    return(summary$lower)
  }
  core(core_absorb_rows, summary$lower, sqrt(summary$weight) * rbind(summary$means))
}

# Standard deviations, or root mean squares without an intercept, as scale() takes them. A column
# that varies only by rounding gets 0.
column_spreads <- function(means, squares, weight, count, intercept) {
  squares[squares <= weight * (1e-15 * means)^2] <- 0
  if (!intercept) squares <- squares + weight * means^2
  sqrt(squares / weight * count / max(count - 1, 1))
}

summary_spreads <- function(summary, intercept) {
  column_spreads(summary$means, rowSums(summary$lower^2), summary$weight, summary$count, intercept)
}

# Which columns can have a flat prior. Constant ones are set aside; collinear ones are an error.
identified_columns <- function(summary, names, intercept) {
  kept <- which(summary_spreads(summary, intercept)[seq_along(names)] > 0)
  check_enough_rows(summary$count, length(kept) + intercept)
  summary <- restrict_summary(summary, kept)
  own <- seq_along(kept)
  lower <- model_triangle(summary, intercept)[own, own, drop = FALSE]
  # Column j of the inverse is the combination of columns whose residual has length 1. They are
  # collinear if the rounding in their values alone could make up that residual.
  lengths <- sqrt(rowSums(summary$lower^2) + summary$weight * summary$means^2)[own]
  diag(lower) <- pmax(diag(lower), 1e-17 * lengths)
  shares <- abs(inverse_root(lower)) * lengths
  first <- which(!(colSums(shares) < 1e14))[1]
  if (!is.na(first)) {
    parts <- shares[, first] / lengths * sqrt(rowSums(lower^2))
    involved <- setdiff(which(parts > 1e-4 * max(parts)), first)
    abort(
      "Columns with a flat prior must not be collinear, but `", names[kept[first]],
      "` is a combination of ", if (length(involved) > 0) ticked(names[kept[involved]]) else "the intercept",
      ". Remove one of them, or use a normal prior."
    )
  }
  kept
}

check_enough_rows <- function(count, coefficients) {
  if (count < coefficients) {
    abort(
      "A flat prior needs at least as many rows as coefficients, or the columns are collinear, ",
      "but there are ", counted(count, "row"), " for ", coefficients, ". Use a normal prior."
    )
  }
}
