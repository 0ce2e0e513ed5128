# Replaying a design on new data.

# The matrix that a gathered variable takes from new data.
gather_columns <- function(variable, data, name) {
  names <- usable_names(variable$names)
  if (is.list(data)) {
    if (!is.null(data[[gathered_label]])) {
      return(data[[gathered_label]])
    }
    if (!is.null(names)) {
      check_columns_present(names, names(data), name)
    }
    columns <- .subset(data, names %||% TRUE)
    # Bare numbers are in the data's own units, as those of a matrix are.
    for (k in if (!is.null(variable$prototypes)) which(vapply(columns, has_units, NA))) {
      own <- names(columns)[k]
      columns[[k]] <- conform_source(columns[[k]], variable$prototypes[[own]], own)
    }
    return(numeric_matrix(columns))
  }
  check_rule(is.atomic(data) && !inherits(data, "factor"), data, name, "a matrix or a data frame")
  if (is.null(dim(data)) && variable$width > 1) {
    data <- matrix(data, 1, dimnames = list(NULL, names(data)))
  }
  match_columns(data, names, variable$width, name)
}

gather_frame <- function(columns, advice = NULL) {
  values <- numeric_matrix(columns, advice)
  timed <- Filter(has_units, Map(clean_column, columns, names(columns)))
  list(gathered = values, gathered_prototypes = source_prototypes(timed))
}

# Binds a list of numeric columns.
numeric_matrix <- function(columns, advice = NULL) {
  columns <- Map(clean_column, columns, names(columns))
  usable <- vapply(
    columns,
    function(column) column_type(column) %in% numeric_types || is_all_missing(column),
    NA
  )
  if (!all(usable)) {
    abort("Every column must be numeric, but ", ticked(names(columns)[!usable]), " is not.", advice)
  }
  do.call(cbind, lapply(columns, as_numbers))
}

# New data as a list of columns.
as_new_data <- function(design, data, name) {
  gathered <- design$variables[[gathered_label]]
  if (!is.null(gathered)) {
    # Columns without names go by position, among which the response does not count.
    inputs <- if (is.list(data) && !is.null(names(data))) {
      .subset(data, !names(data) %in% design$response)
    } else {
      data
    }
    values <- gather_columns(gathered, inputs, name)
    columns <- if (is.list(data)) .subset(data, names(data) != gathered_label)
    columns <- c(columns, list(.columns = values))
    if (!is.list(data)) {
      return(new_frame(columns, values))
    }
    return(structure(
      columns,
      class = if (is.data.frame(data)) "data.frame",
      row.names = .row_names_info(data, 0L)
    ))
  }
  if (is.list(data) || is.null(design$matrix_columns)) {
    return(check_data(data, name))
  }
  as_input_frame(gather_columns(design$matrix_columns, data, name), design$matrix_columns$labels)
}

# How the variables that are `needed` are read: from which `sources`, and which are `plain` columns
# of numbers. It depends on no data, so a loop of predictions works it out once.
reading_of <- function(design, needed) {
  variables <- design$variables
  is_plain <- function(variable) {
    is.name(variable$call) && variable$width == 1 && is.null(variable$levels %||% variable$is_group)
  }
  is_needed <- names(variables) %in% needed
  plain <- names(variables)[is_needed & vapply(variables, is_plain, NA)]
  sources <- sources_of(design, needed)
  list(
    is_needed = is_needed,
    sources = sources,
    plain = sources %in% setdiff(plain, names(design$prototypes)),
    has_response = any(design$response %in% needed)
  )
}

# The rows for new data. Variables that are not `needed` get stand-ins. Unless `strict` is FALSE,
# an unseen level is an error.
replay_design <- function(
  design,
  data,
  needed = input_labels(design),
  name = "newdata",
  strict = TRUE,
  reading = reading_of(design, needed)
) {
  data <- as_new_data(design, data, name)
  sources <- reading$sources
  check_columns_present(sources, names(data), name)
  columns <- .subset(data, sources)
  is_bare <- reading$plain & !has_attributes(columns) & vapply(columns, is.numeric, NA)
  for (k in seq_along(columns)[!is_bare]) {
    columns[k] <- list(read_source(columns[[k]], design, sources[k]))
  }
  count <- if (inherits(data, "data.frame")) {
    .row_names_info(data, 2L)
  } else if (length(data) > 0) {
    NROW(c(columns, data)[[1]])
  } else {
    0L
  }
  is_bare <- is_bare & lengths(columns) == count
  values <- design$variables
  values[sources[is_bare]] <- lapply(columns[is_bare], as.double)
  labels <- names(values)
  for (k in seq_along(labels)[match(labels, sources[is_bare], 0L) == 0L]) {
    values[[k]] <- if (reading$is_needed[k]) {
      replay_value(design, labels[k], columns, count, strict)
    } else {
      placeholder(values[[k]], count)
    }
  }
  without_exposure(design, new_rows(values, columns[!is_bare], count, data), reading$has_response)
}

read_source <- function(column, design, name) {
  prototype <- design$prototypes[[name]]
  if (is.object(column) && is.null(prototype)) {
    column <- with_all_digits(column, design, name)
  }
  conform_source(column, prototype, name)
}

replay_value <- function(design, label, columns, count, strict) {
  variable <- design$variables[[label]]
  is_response <- identical(label, design$response)
  value <- if (is_response && is.logical(columns[[label]]) && !takes(design, level_forms)) {
    as.double(columns[[label]])
  } else {
    replay_variable(variable, label, columns, design$env, count)
  }
  if (is.double(value)) {
    return(if (is.null(variable$is_group)) value else round_groups(value))
  }
  if (strict && label %in% design$closed) {
    check_levels_seen(value, variable, label)
  } else if (strict && !is_response) {
    warn_of_look_alikes(value, variable$levels, label)
  }
  value
}
