# Summaries of linear columns: their means and triangle, their spreads, and whether they are
# collinear.

# The weighted means and centred triangle of the columns and then the response.
summarise_columns <- function(columns, response, weights) {
  whole <- list(
    blocks = c(columns$blocks, if (!is.null(response)) list(response)),
    rows = columns$rows
  )
  if (!is.null(columns$kept)) {
    whole$kept <- c(columns$kept, sum(vapply(whole$blocks, NCOL, 0L)))
  }
  summary <- core(core_summarise, whole, weights)
  if (!all(is.finite(summary$lower))) {
    abort("The data must be small enough for their squares to be finite. Rescale them.")
  }
  c(summary, count = columns$rows, log_weights = if (is.null(weights)) 0 else sum(log(weights)))
}

merge_summaries <- function(first, second) {
  c(
    core(core_merge_summaries, first, second),
    count = as.double(first$count) + second$count,
    log_weights = first$log_weights + second$log_weights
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
  if (any(means != 0 & abs(means) < 1e-140 & squares < 1e-280)) {
    abort("The data must be large enough for their squares not to vanish. Rescale them.")
  }
  squares[squares <= weight * (1e-15 * means)^2] <- 0
  if (!intercept) {
    squares <- squares + weight * means^2
  }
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
      "Columns with a flat prior must not be collinear, but `",
      names[kept[first]],
      "` is a combination of ",
      if (length(involved) > 0) ticked(names[kept[involved]]) else "the intercept",
      ". Remove one of them, or use a normal prior."
    )
  }
  kept
}

check_enough_rows <- function(count, coefficients) {
  if (count < coefficients) {
    abort(
      "A flat prior needs at least as many rows as coefficients, or the columns are collinear, ",
      "but there are ",
      counted(count, "row"),
      " for ",
      coefficients,
      ". Use a normal prior."
    )
  }
}
