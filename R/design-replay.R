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

# The rows for new data. Variables that are not `needed` get stand-ins. Unless `strict` is FALSE,
# an unseen level is an error.
replay_design <- function(
  design,
  data,
  needed = input_labels(design),
  name = "newdata",
  strict = TRUE
) {
  data <- as_new_data(design, data, name)
  sources <- sources_of(design, needed)
  check_columns_present(sources, names(data), name)
  columns <- .subset(data, sources)
  for (k in seq_along(columns)) {
    prototype <- design$prototypes[[sources[k]]]
    if (is.object(columns[[k]]) && is.null(prototype)) {
      columns[[k]] <- with_all_digits(columns[[k]], design, sources[k])
    }
    columns[k] <- list(conform_source(columns[[k]], prototype, sources[k]))
  }
  count <- if (inherits(data, "data.frame")) {
    .row_names_info(data, 2L)
  } else if (length(data) > 0) {
    NROW(c(columns, data)[[1]])
  } else {
    0L
  }
  values <- variables <- design$variables
  labels <- names(variables)
  is_needed <- labels %in% needed
  for (k in seq_along(labels)) {
    label <- labels[k]
    values[[k]] <- value <- if (!is_needed[k]) {
      placeholder(variables[[k]], count)
    } else if (
      is.logical(columns[[label]]) &&
        identical(label, design$response) &&
        !takes(design, level_forms)
    ) {
      as.double(columns[[label]])
    } else {
      replay_variable(variables[[k]], label, columns, design$env, count)
    }
    if (is.double(value)) {
      if (!is.null(variables[[k]]$is_group)) values[[k]] <- round_groups(value)
    } else if (strict && label %in% design$closed) {
      check_levels_seen(value, variables[[k]], label)
    } else if (strict && !identical(label, design$response)) {
      warn_of_look_alikes(value, variables[[k]]$levels, label)
    }
  }
  without_exposure(design, new_rows(values, columns, count, data), design$response %in% needed)
}
