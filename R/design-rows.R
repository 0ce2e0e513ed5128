# Rows: the variables' values for a set of observations. A list of `count`, `values` (by label),
# `sources` (the raw columns that are not values themselves), `weights`, `index` (places in the
# data as given, which had `given` rows), `names` and `omitted`. NULL weights are all 1, and a NULL
# index counts from 1.

new_rows <- function(values, columns, count, data) {
  names <- if (inherits(data, "data.frame") && .row_names_info(data) > 0) attr(data, "row.names")
  is_value <- logical(length(columns))
  own <- values[names(columns)]
  for (k in seq_along(columns)) {
    is_value[k] <- is.double(own[[k]]) &&
      is.numeric(columns[[k]]) &&
      length(own[[k]]) == length(columns[[k]])
  }
  list(count = count, given = count, values = values, sources = columns[!is_value], names = names)
}

row_index <- function(rows) rows$index %||% seq_len(rows$count)

row_names <- function(rows) as.character(rows$names %||% row_index(rows))

row_weights <- function(rows) rows$weights %||% rep(1, rows$count)

subset_rows <- function(rows, index) {
  if (is.logical(index)) {
    index <- which(index)
  }
  list(
    count = length(index),
    given = rows$given,
    values = lapply(rows$values, take_rows, index),
    sources = lapply(rows$sources, take_rows, index),
    weights = rows$weights[index],
    index = row_index(rows)[index],
    names = rows$names[index]
  )
}

# The rows that the likelihood counts.
active_rows <- function(rows) {
  if (is.null(rows$weights) || all(rows$weights > 0)) rows else subset_rows(rows, rows$weights > 0)
}

append_rows <- function(rows, added) {
  index <- c(row_index(rows), rows$given + row_index(added))
  weighted <- !is.null(rows$weights) || !is.null(added$weights)
  list(
    count = rows$count + added$count,
    given = as.double(rows$given) + added$given,
    values = Map(stack_rows, rows$values, added$values[names(rows$values)]),
    sources = Map(stack_rows, rows$sources, source_columns(added, names(rows$sources))),
    weights = if (weighted) c(row_weights(rows), row_weights(added)),
    index = index,
    names = if (!is.null(rows$names) || !is.null(added$names)) {
      make.unique(c(row_names(rows), as.character(added$names %||% index[-seq_len(rows$count)])))
    },
    omitted = rows$omitted
  )
}

source_columns <- function(rows, names) {
  lapply(stats::setNames(nm = names), function(name) rows$sources[[name]] %||% rows$values[[name]])
}

# Which rows lack a value, or NULL if none does. Infinite values are an error.
incomplete_rows <- function(values, rows) {
  is_number <- vapply(values, is.double, NA)
  # The core needs no copy, but reaching it takes longer than a few thousand cells do.
  finite <- if (sum(lengths(values)) < 3000) {
    all(is.finite(unlist(values[is_number], FALSE, FALSE)))
  } else {
    core(core_columns, list(blocks = values[is_number], rows = rows$count), "finite")
  }
  if (finite && !anyNA(values[!is_number], recursive = TRUE)) {
    return(NULL)
  }
  in_any_column <- function(flags) if (is.matrix(flags)) rowSums(flags) > 0 else flags
  missing <- logical(rows$count)
  for (label in names(values)) {
    infinite <- which(in_any_column(is.infinite(values[[label]])))
    if (length(infinite) > 0) {
      abort(
        "`",
        label,
        "` must be finite, but is infinite in row ",
        listing(row_names(rows)[infinite]),
        "."
      )
    }
    missing <- missing | in_any_column(is.na(values[[label]]))
  }
  missing
}

check_weights <- function(weights, count) {
  if (is.null(weights)) {
    return(NULL)
  }
  weights <- clean_column(weights, "weights")
  check_rule(
    is.numeric(weights) && length(weights) == count,
    weights,
    "weights",
    paste("numeric, with one value for each of the", counted(count, "row"))
  )
  bad <- weights[which(weights < 0 | is.infinite(weights))]
  check_rule(length(bad) == 0, bad, "weights", "finite and not negative")
  as.double(weights)
}

subset_index <- function(subset, rows) {
  if (is.logical(subset) && length(subset) %in% c(1, rows$count)) {
    return(which(rep_len(subset, rows$count)))
  }
  index <- if (is.character(subset)) {
    match(subset, row_names(rows))
  } else if (is.numeric(subset)) {
    quietly(seq_len(rows$count)[subset])
  }
  check_rule(
    !is.null(index) && !anyNA(index),
    subset,
    "subset",
    paste("a logical vector, row numbers or row names for the", counted(rows$count, "row"))
  )
  index
}

# Applies `weights`, `subset` and `na.action`, which `selection` holds.
select_rows <- function(rows, selection, design, in_piece = FALSE) {
  rows$weights <- check_weights(selection$weights, rows$count)
  if (!is.null(selection$subset)) {
    rows <- subset_rows(rows, subset_index(selection$subset, rows))
  }
  values <- c(rows$values, if (!is.null(rows$weights)) list(weights = rows$weights))
  if (!is.null(design$responses)) {
    # A row is kept if it has any of its responses.
    cells <- values[[design$response]]
    values[[design$response]] <- replace(
      rowSums(abs(cells), na.rm = TRUE),
      rowSums(!is.na(cells)) == 0,
      NA
    )
  }
  missing <- incomplete_rows(values, rows)
  if (is.null(missing)) {
    return(rows)
  }
  where <- paste0(
    counted(sum(missing), "row"),
    " with missing values in ",
    ticked(names(Filter(anyNA, values)))
  )
  action <- selection$na.action %||% getOption("na.action", "na.omit")
  flags <- data.frame(present = ifelse(missing, NA, TRUE), row.names = make.unique(row_names(rows)))
  kept <- explain_errors(match.fun(action)(flags), "`na.action` refused ", where)
  if (NROW(kept) != sum(!missing)) {
    abort("`na.action` must remove the ", where, ".")
  }
  if (all(missing) && !in_piece) {
    abort("There must be a complete row, but there are only ", where, ".")
  }
  if (is.null(selection$na.action) && !in_piece) {
    warn("Left out ", where, ". Give `na.action` to do so quietly.")
  }
  rows <- subset_rows(rows, !missing)
  rows$omitted <- attr(kept, "na.action")
  rows
}

# The `size` rows with the smallest keys. Keys come from the rows' values, so the sample is the
# same however the rows are ordered or cut into pieces.
sampled_places <- function(rows, size) {
  order(scrambled(do.call(cbind, unname(lapply(rows$values, unclass)))))[seq_len(size)]
}

sample_rows <- function(rows, size) {
  if (rows$count <= size) rows else subset_rows(rows, sampled_places(rows, size))
}
