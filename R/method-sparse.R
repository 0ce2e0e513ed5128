# The sparse solver, which is exact for groups and their slopes.

# A row's cost grows with the square of its effects.
most_effects_in_row <- 60

# Whether the kernel is a sum of groups, each times at most one linear leaf.
is_sparse_kernel <- function(covariance) {
  types <- character()
  for (leaf in covariance$leaves) {
    if (leaf$profile != "same" && leaf$profile != "linear") {
      return(FALSE)
    }
    types <- c(types, leaf$type)
  }
  linear <- lapply(covariance$products, function(own) own[types[own] %in% c("linear", "effects")])
  widths <- vapply(covariance$leaves[unlist(linear)], function(leaf) length(leaf$columns), 0L)
  any(types == "group") &&
    all(lengths(linear) <= 1) &&
    sum(widths, lengths(linear) == 0) <= most_effects_in_row
}

#' @export
format.woodbury_sparse <- function(x, ...) "exact, by a sparse factor"

#' @export
check_size.woodbury_sparse <- function(method, count, columns) {
  check_memory(
    count * (2 * min(columns, most_effects_in_row)^2 + 10 * columns + 30),
    paste("A fit to", counted(count, "row"), "in groups"),
    "Use fewer rows"
  )
}

# Only the core finds out how far the factor fills in.
#' @export
search_settings.woodbury_sparse <- function(method, design, covariance, rows) {
  method$most_cells <- memory_limit() * 1e9 / 8
  method
}

#' @export
method_for_more_rows.woodbury_sparse <- function(method, fit, added) search_settings(method)
