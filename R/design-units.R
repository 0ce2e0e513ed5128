# Giving new columns the units of the training ones. A `prototype` is a training column with no
# rows, or NULL for plain numbers.

has_units <- function(column) is.object(column) && column_type(column) %in% numeric_types[-1]

source_prototypes <- function(columns) {
  prototypes <- list()
  for (k in seq_along(columns)) {
    column <- columns[[k]]
    if (is.object(column) && (is.null(dim(column)) || has_units(column))) {
      prototypes[[names(columns)[k]]] <- column[0]
    } else if (!is.null(attr(column, "points"))) {
      prototypes[[names(columns)[k]]] <- attr(column, "points")
    }
  }
  prototypes
}

conform_source <- function(column, prototype, name) {
  if (is.null(prototype) && is.null(attributes(column))) {
    return(column)
  }
  if (is_points(prototype)) {
    return(conform_points(column, prototype, name))
  }
  if (inherits(prototype, "woodbury_areas")) {
    return(conform_areas(column, prototype, name))
  }
  if (is.factor(prototype) && is.atomic(column)) {
    column <- if (inherits(column, "integer64")) column else clean_column(column, name)
    return(structure(recognise_levels(column, levels(prototype), name), class = class(prototype)))
  }
  conform_units(clean_column(column, name), prototype, name)
}

conform_units <- function(column, prototype, name) {
  if (is.null(prototype) && !is.object(column) || is_all_missing(column)) {
    return(column)
  }
  wanted <- if (is.null(prototype)) "numbers" else column_type(prototype)
  given <- column_type(column)
  # Bare numbers are in the data's own units, which is how a fit keeps such a column.
  if (given == "numbers" && wanted != "numbers" && is.numeric(prototype)) {
    return(with_units_of(column, prototype))
  }
  if (given != wanted && any(c(given, wanted) %in% numeric_types[-1])) {
    abort("`", name, "` must hold ", wanted, ", as it did in training, not ", given, ".")
  }
  switch(
    wanted,
    `date-times` = structure(column, tzone = attr(prototype, "tzone")),
    # hms refuses to change its units, so this goes through a plain difftime.
    durations = with_units_of(
      as.double(.difftime(as_numbers(column), attr(column, "units")), attr(prototype, "units")),
      prototype
    ),
    `numbers with units` = {
      check_installed("units", paste0("to convert the column `", name, "`"))
      explain_errors(
        units::set_units(column, attr(prototype, "units"), mode = "standard"),
        "`",
        name,
        "` must have units that convert to those of training"
      )
    },
    column
  )
}

# The inverse of as_numbers().
with_units_of <- function(numbers, prototype) {
  if (inherits(prototype, "Period")) {
    return(lubridate::seconds_to_period(numbers))
  }
  if (inherits(prototype, "Interval")) {
    return(lubridate::as.interval(lubridate::dseconds(numbers), lubridate::origin))
  }
  kept <- attributes(prototype)
  kept <- kept[!names(kept) %in% c("dim", "dimnames", "names")]
  attributes(numbers)[names(kept)] <- kept
  asS4(numbers, isS4(prototype))
}
