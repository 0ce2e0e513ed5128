# What `by` means: a curve for each level of a factor, or a coefficient that varies for a number.

has_groups <- function(leaf) !is.null(leaf$groups) || !is.null(leaf$by) && !isTRUE(leaf$varies)

# Marks each leaf whose `by` is a number as one that `varies`. Dates are labels, and so is a column
# that names the groups of another term.
with_varying_coefficients <- function(kernel, data, env) {
  by <- unlist(lapply(kernel_leaves(kernel), `[[`, "by"))
  if (length(by) == 0) {
    return(kernel)
  }
  others <- kernel_expressions(map_leaves(kernel, function(leaf) replace(leaf, "by", NULL)))$groups
  by <- distinct_expressions(by[!labels_of(by) %in% labels_of(others)])
  numbers <- labels_of(Filter(function(own) is_multiplier(own, data, env), by))
  map_leaves(kernel, function(leaf) {
    leaf$varies <- if (!is.null(leaf$by) && label_of(leaf$by) %in% numbers) TRUE
    leaf
  })
}

is_multiplier <- function(by, data, env) {
  label <- label_of(by)
  given <- quietly(eval(by, data, env))
  value <- clean_column(given, label)
  quantities <- c("numbers", "numbers with units", "durations")
  if (!column_type(value) %in% quantities || has_long_integers(given)) {
    return(FALSE)
  }
  check_rule(NCOL(value) == 1, value, label, "one column, to serve as `by`")
  values <- unique(as_numbers(value)[!is.na(value)])
  is_indicator <- all(values %in% 0:1) || all(abs(values) == 1)
  if (
    is.name(by) &&
      !is_indicator &&
      length(values) <= length(value) / 2 &&
      all(values == round(values))
  ) {
    warn(
      "`by = ",
      label,
      "` is a number, so it multiplies its term, but its values look like labels. ",
      "Write `factor(",
      label,
      ")` for a curve in each group, or `as.numeric(",
      label,
      ")` to multiply quietly."
    )
  }
  TRUE
}
