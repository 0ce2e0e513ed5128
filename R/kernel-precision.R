# A user's sparse matrix between levels, in the form of src/kernel/precision.h.

distinct_levels <- function(levels, name) {
  if (is.null(usable_names(levels))) {
    abort("`", name, "` must have distinct names, by which its levels are matched.")
  }
  levels
}

# The `rows`, `columns` and `values` of the cells that are not zero, and the `count` of `levels`.
matrix_cells <- function(x, name) {
  x <- if (is.data.frame(x)) as.matrix(x) else x
  is_matrix <- inherits(x, "Matrix") || is.matrix(x) && (is.numeric(x) || is.logical(x))
  check_rule(is_matrix && nrow(x) == ncol(x) && nrow(x) > 0, x, name, "a square matrix")
  levels <- rownames(x) %||% colnames(x)
  levels <- if (!is.null(levels)) distinct_levels(levels, name)
  if (!is.null(levels) && !identical(colnames(x), levels) && setequal(colnames(x), levels)) {
    x <- x[, levels, drop = FALSE]
  }
  places <- (if (isS4(x)) Matrix::which else which)(x != 0, arr.ind = TRUE, useNames = FALSE)
  values <- as.double(x[places])
  check_rule(!anyNA(x) && all(is.finite(values)), x, name, "a matrix of finite numbers")
  list(rows = places[, 1], columns = places[, 2], values = values, count = nrow(x), levels = levels)
}

# The `ties` below the diagonal and their `values`, from cells that must be symmetric.
lower_cells <- function(cells, name) {
  # Numbers that were saved as text keep about this many digits.
  slack <- 1e-6
  key <- function(rows, columns) rows + as.double(cells$count) * columns
  mirrors <- cells$values[match(key(cells$columns, cells$rows), key(cells$rows, cells$columns))]
  mirrors[is.na(mirrors)] <- 0
  apart <- which(abs(cells$values - mirrors) > slack * max(abs(cells$values), 0))[1]
  if (!is.na(apart)) {
    pair <- (cells$levels %||% seq_len(cells$count))[c(cells$rows[apart], cells$columns[apart])]
    abort("`", name, "` must be symmetric, but is not for ", quoted(pair), ".")
  }
  is_lower <- cells$rows > cells$columns
  list(
    ties = rbind(cells$rows[is_lower], cells$columns[is_lower]),
    values = (cells$values + mirrors)[is_lower] / 2
  )
}

# With its `levels`.
sparse_precision <- function(precision) {
  cells <- matrix_cells(precision, "precision")
  if (is.null(cells$levels)) {
    abort("`precision` must have distinct `dimnames`, by which its levels are matched.")
  }
  own <- lower_cells(cells, "precision")
  is_own <- cells$rows == cells$columns
  own$diagonal <- replace(numeric(cells$count), cells$rows[is_own], cells$values[is_own])
  describe_first <- function(count) {
    used <- own$ties[1, ] <= count
    first <- list(ties = own$ties[, used], values = own$values[used], piece = integer(count))
    found <- core(core_precision, c(first, list(diagonal = own$diagonal[seq_len(count)])))
    # A pivot that is only rounding stands for none.
    if (isTRUE(max(found$variances * own$diagonal[seq_len(count)], -Inf) < 1e12)) found
  }
  found <- describe_first(cells$count)
  if (is.null(found)) {
    culprit <- bisect(function(count) is.null(describe_first(count)), 0, cells$count)
    abort(
      "`precision` must be positive definite, but stops being so at ",
      quoted(cells$levels[culprit]),
      ". For a map's neighbours, use `k_graph()`."
    )
  }
  own[c("piece", "levels")] <- list(integer(cells$count), cells$levels)
  c(own, found)
}
