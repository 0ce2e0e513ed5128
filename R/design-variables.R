# Variables: the expressions that a formula computes from the data's columns (its sources).

check_data <- function(data, name) {
  if (is.matrix(data) && !is.null(colnames(data))) {
    return(as.data.frame(data))
  }
  check_rule(is.null(data) || is.list(data), data, name, "a data frame or a list")
  data
}

# The columns for the `symbols` in `expressions`: from `data`, or else those in `env` that have a
# value a row. Some of the expressions are `groups`.
find_sources <- function(expressions, symbols, data, env, groups) {
  is_inside <- symbols %in% names(data)
  inside <- symbols[is_inside]
  check_columns_present(inside, names(data), "data")
  columns <- .subset(data, inside) %||% list()
  if (!all(is_inside)) {
    outside <- lapply(stats::setNames(nm = symbols[!is_inside]), get0, envir = env)
    outside <- Filter(function(value) !is.null(value) && !is.function(value), outside)
    count <- if (length(inside) > 0) NROW(columns[[1]]) else max(0, vapply(outside, NROW, 0))
    columns <- c(columns, Filter(function(value) NROW(value) == count, outside))
  }
  # data.table changes columns in place, which would change a fit that shared them.
  if (inherits(data, "data.table") && length(columns) > 0) {
    columns <- lapply(columns, take_rows, seq_len(NROW(columns[[1]])))
  }
  for (k in seq_along(columns)[has_attributes(columns)]) {
    name <- names(columns)[k]
    if (has_long_integers(columns[[k]]) && name %in% identifying_columns(expressions, groups)) {
      columns[[k]] <- factor(as.character(columns[[k]]))
    }
    is_geometry <- inherits(columns[[k]], "sfc") && name %in% labels_of(expressions)
    read <- if (!is_geometry) {
      clean_column
    } else if (name %in% labels_of(groups) && is_polygons(columns[[k]])) {
      area_places
    } else {
      point_coordinates
    }
    columns[[k]] <- read(columns[[k]], name)
  }
  columns
}

# A column without attributes needs no cleaning, and has no units or levels to keep.
has_attributes <- function(columns) lengths(lapply(columns, attributes)) > 0

is_bare_numbers <- function(value, count) {
  is.numeric(value) && is.null(attributes(value)) && length(value) == count
}

# The record of one `variable`, and its training `value`.
describe_variable <- function(call, label, columns, env, count) {
  if (is.name(call) && is.matrix(columns[[label]])) {
    call <- call_for_points(call, columns[[label]])
  }
  variable <- list(call = call, sources = label)
  if (is.name(call)) {
    value <- columns[[label]]
  } else {
    variable$sources <- intersect(symbols_in(call), names(columns))
    own <- columns[variable$sources]
    value <- evaluate_call(call, own, env)
    variable$call <- freeze_call(call, own, env, count, value)
    value <- clean_column(value, label)
  }
  described <- describe_value(value, label, count)
  if (!is.name(call)) {
    value <- if (is.data.frame(value)) as.matrix(value) else value
    # A difference of times picks its units by its size.
    variable$prototype <- if (has_units(value)) value[0]
    variable$unstable <- depends_on_other_rows(variable$call, own, env, value)
  }
  described$variable <- c(variable, described$variable)
  described
}

check_row_count <- function(value, label, count) {
  if (NROW(value) != count) {
    abort(
      "`",
      label,
      "` must have ",
      counted(count, "row"),
      " like the rest, not ",
      NROW(value),
      "."
    )
  }
}

describe_value <- function(value, label, count) {
  if (is.data.frame(value)) {
    value <- as.matrix(value)
  }
  type <- column_type(value)
  if (!type %in% c("levels", numeric_types)) {
    abort("`", label, "` must hold numbers, dates or levels, not ", type, ".")
  }
  check_row_count(value, label, count)
  if (type != "levels") {
    variable <- list(width = NCOL(value), names = colnames(value))
    return(list(variable = variable, value = as_numbers(value)))
  }
  levels <- if (is.logical(value)) c("FALSE", "TRUE") else levels(as.factor(value))
  variable <- list(
    width = 1L,
    levels = levels,
    logical = is.logical(value),
    ordered = is.ordered(value),
    contrasts = attr(value, "contrasts")
  )
  list(variable = variable, value = as_levels(value, levels))
}

# The value of a variable on new sources.
replay_variable <- function(variable, label, columns, env, count) {
  if (any(variable$unstable)) {
    abort(
      "`",
      label,
      "` depends on all the rows at once, so it cannot be computed for new ones. ",
      "Make it a column of the data before fitting."
    )
  }
  value <- if (is.name(variable$call)) {
    columns[[label]]
  } else {
    replay_call(variable, label, columns, env)
  }
  if (is.null(variable$levels) && variable$width == 1 && is_bare_numbers(value, count)) {
    return(as.double(value))
  }
  if (is.null(value)) {
    return(placeholder(variable, count, NA))
  }
  if (is.data.frame(value)) {
    value <- as.matrix(value)
  }
  if (is.null(variable$levels)) {
    value <- conform_numbers(value, variable, label)
  }
  check_row_count(value, label, count)
  check_rule(
    is.null(variable$levels) || is.atomic(value) && NCOL(value) == 1,
    value,
    label,
    "one column of levels"
  )
  if (is.null(variable$levels)) value else recognise_levels(value, variable$levels, label)
}

conform_numbers <- function(value, variable, label) {
  if (!column_type(value) %in% numeric_types && !is_all_missing(value)) {
    example <- if (is.atomic(value)) paste0(" such as ", quoted(value[!is.na(value)][1]))
    abort(
      "`",
      label,
      "` must hold numbers, as it did in training, not ",
      class(value)[1],
      " values",
      example,
      "."
    )
  }
  as_numbers(match_columns(value, usable_names(variable$names), variable$width, label))
}

# NULL if no row can be computed.
replay_call <- function(variable, label, columns, env) {
  own <- columns[variable$sources]
  count <- if (length(own) > 0) NROW(own[[1]]) else 0
  if (count == 0) {
    return(NULL)
  }
  # poly(a, b) would read a single b as its degree.
  if (count == 1) {
    own <- lapply(own, take_rows, c(1, 1))
  }
  blank <- any(vapply(own, function(column) all(is.na(column)), NA))
  value <- if (blank) {
    quietly(eval(variable$call, own, env))
  } else {
    evaluate_call(variable$call, own, env, label)
  }
  value <- clean_column(value, label)
  if (!is.null(variable$prototype) && !is.null(value)) {
    value <- conform_units(value, variable$prototype, label)
  }
  if (count == 1 && !is.null(value)) take_rows(value, 1) else value
}

# A stand-in for a variable that is not needed, or not known.
placeholder <- function(variable, count, fill = 1L) {
  if (!is.null(variable$levels)) {
    structure(rep(as.integer(fill), count), levels = variable$levels, class = "factor")
  } else if (variable$width > 1) {
    matrix(as.double(fill), count, variable$width)
  } else {
    rep(as.double(fill) * (variable$stand_in %||% 1), count)
  }
}
