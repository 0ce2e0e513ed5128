# Single columns, from the forms that users have to plain numbers or factors.

# Removes wrappers that change a column's storage but not its meaning.
clean_column <- function(column, name) {
  if (!is.object(column)) {
    return(if (length(dim(column)) == 1) as.vector(column) else column)
  }
  if (inherits(column, "integer64")) {
    check_installed("bit64", paste0("to read the integer64 column `", name, "`"))
    return(as.double(column))
  }
  if (inherits(column, c("yearmon", "yearqtr"))) {
    check_installed("zoo", paste0("to read the times `", name, "`"))
  }
  if (inherits(column, "Surv")) {
    return(censored_matrix(column, name))
  }
  if (inherits(column, "POSIXlt")) {
    return(as.POSIXct(column))
  }
  if (inherits(column, "haven_labelled")) {
    # SPSS files declare their own codes for missing values.
    values <- as.vector(unclass(column))
    range <- attr(column, "na_range")
    values[values %in% attr(column, "na_values")] <- NA
    if (!is.null(range)) {
      values[which(values >= range[1] & values <= range[2])] <- NA
    }
    return(values)
  }
  if (inherits(column, "zoo")) {
    check_installed("zoo", paste0("to read the series `", name, "`"))
    return(clean_column(zoo::coredata(column), name))
  }
  if (inherits(column, c("ts", "table"))) {
    return(if (is.matrix(column)) array(column, dim(column), dimnames(column)) else c(column))
  }
  if (inherits(column, "AsIs")) {
    oldClass(column) <- setdiff(oldClass(column), "AsIs")
  }
  column
}

# Columns of one type can stand in for each other.
column_type <- function(column) {
  if (is.matrix(column) && is.logical(column)) {
    "numbers"
  } else if (is.factor(column) || is.character(column) || is.logical(column)) {
    if (is.matrix(column)) "a matrix of text" else "levels"
  } else if (inherits(column, unit_classes)) {
    names(unit_classes)[inherits(column, unit_classes, TRUE) > 0][1]
  } else if (is.numeric(column) && length(dim(column)) <= 2) {
    "numbers"
  } else {
    paste("values of class", class(column)[1])
  }
}

unit_classes <- c(
  dates = "Date",
  `date-times` = "POSIXct",
  months = "yearmon",
  quarters = "yearqtr",
  durations = "difftime",
  `numbers with units` = "units",
  `lubridate periods` = "Period",
  `lubridate durations` = "Duration",
  `lubridate intervals` = "Interval"
)

numeric_types <- c("numbers", names(unit_classes))

# A file reader cannot tell the type of such a column.
is_all_missing <- function(column) {
  is.logical(column) && all(is.na(column)) || is.character(column) && length(column) == 0
}

# A double vector or matrix. Plain ones are not copied.
as_numbers <- function(column) {
  if (is.double(column) && !is.object(column)) {
    return(column)
  }
  # Under a period's class lie only its seconds, without the minutes and longer units.
  numbers <- as.double(if (isS4(column)) column else unclass(column))
  if (is.matrix(column)) {
    dim(numbers) <- dim(column)
    colnames(numbers) <- colnames(column)
  }
  numbers
}

take_rows <- function(column, index) {
  if (length(dim(column)) == 2) column[index, , drop = FALSE] else column[index]
}

stack_rows <- function(first, second) {
  if (is.factor(first) || is.factor(second)) {
    first <- as_levels(first, union(levels(first), levels(second)))
    second <- as_levels(second, levels(first))
    structure(c(unclass(first), unclass(second)), levels = levels(second), class = "factor")
  } else if (length(dim(first)) == 2) {
    rbind(first, second)
  } else {
    c(first, second)
  }
}

usable_names <- function(names) {
  if (!anyNA(names) && all(nzchar(names)) && (length(names) < 2 || !anyDuplicated(names))) names
}

# Puts a new matrix's columns in the training order: by name if both have names.
match_columns <- function(value, names, width, label) {
  given <- dimnames(value)[2][[1]]
  if (!is.null(names) && !identical(given, names) && any(nzchar(given))) {
    check_columns_present(names, given, label)
    return(value[, match(names, given), drop = FALSE])
  }
  if (NCOL(value) != width) {
    abort("`", label, "` must have ", counted(width, "column"), ", not ", NCOL(value), ".")
  }
  value
}

check_columns_present <- function(needed, given, label) {
  absent <- needed[is.na(match(needed, given))]
  if (length(absent) > 0) {
    abort("`", label, "` must have the column ", ticked(unique(absent)), ".")
  }
  repeated <- if (any(match(given, given) != seq_along(given))) {
    intersect(needed, given[duplicated(given)])
  }
  if (length(repeated) > 0) {
    abort("`", label, "` must have only one column named ", ticked(repeated), ".")
  }
}

# Refuses numbers that a file reader turned into text, which would get a coefficient each.
check_not_misread <- function(column, label) {
  text <- if (is.factor(column)) levels(column) else unique(column)
  if (!all(validEnc(text))) {
    abort(
      "`",
      label,
      "` has text that is not valid in this encoding. See `fileEncoding` in `read.csv()`."
    )
  }
  text <- trimws(text)
  text <- text[!is.na(text)]
  pattern <- "^[-+\u2212(<>~']? ?[$\u20ac\u00a3]? ?[0-9.,][0-9.,' \u00a0\u202f]*([eE][-+]?[0-9]+)?"
  numeric <- grepl(paste0(pattern, " ?[-%)*$\u20ac\u00a3]?$"), text)
  crowded <- length(text) > max(5, length(column) / 2)
  fractions <- any(grepl("[0-9][.,][0-9]", text[numeric]))
  stray <- startsWith(text, "#") |
    tolower(text) %in% c("", "-", "?", ".", "na", "n/a", "null", "nan", "missing")
  suspect <- crowded ||
    is.character(column) && (fractions || any(stray) || length(text) > 10 && !all(numeric))
  if (suspect && sum(numeric) >= max(2, 0.75 * sum(!stray))) {
    unread <- text[is.na(suppressWarnings(as.numeric(text)))]
    abort(
      "`",
      label,
      "` holds numbers stored as text, such as ",
      quoted(c(unread, text)[1]),
      ". Convert it to numbers (see `dec` and `na.strings` in `read.csv()`), or write `factor(",
      label,
      ")` if its values are categories."
    )
  }
  warn_of_identifiers(column, label, crowded)
}

warn_of_identifiers <- function(column, label, crowded) {
  text <- as.character(unique(column))
  if (crowded && length(text) > 0.9 * length(column)) {
    warn(
      "`",
      label,
      "` has a different level in nearly every row, such as ",
      quoted(text[1]),
      ". If it holds dates or numbers, convert it; if it is an identifier, leave it out."
    )
  }
}
