# Derivatives as targets. The kernel's part is analytic; only the encoding of the inputs, such as
# log() or poly(), is differenced.

# Turns a target into its derivative by the column `deriv`.
differentiate_target <- function(fit, target, rows, deriv, labels) {
  check_string(deriv, "deriv")
  place <- locate_source(fit$design, deriv)
  place$width <- source_width(fit, place)
  moving <- Filter(function(label) place$source %in% fit$design$variables[[label]]$sources, labels)
  shifted <- list(above = rows, below = rows, step = 1)
  steps <- character()
  for (label in if (rows$count > 0) moving) {
    sides <- values_either_side(fit$design, label, rows, place)
    if (is_step(fit, label, place, sides)) {
      steps <- c(steps, label)
    } else {
      shifted$above$values[[label]] <- sides$above
      shifted$below$values[[label]] <- sides$below
      shifted$step <- sides$step
    }
  }
  report_steps(steps, moving, deriv)
  list(
    included = target$included,
    averaged = 0 * target$averaged,
    constant = 0,
    offset = target$offset,
    moved = shifted,
    deriv = deriv
  )
}

# A variable's values a small `step` apart about each row, or NULL if it has levels. Where it jumps
# on one side, as the hour does at midnight, it goes on as it does on the other.
values_either_side <- function(design, label, rows, place) {
  variable <- design$variables[[label]]
  if (!is.null(variable$levels)) {
    return(NULL)
  }
  columns <- source_columns(rows, variable$sources)
  columns <- Map(conform_source, columns, design$prototypes[names(columns)], names(columns))
  at <- source_numbers(columns[[place$source]], place)
  half <- difference_step(at, place$width)
  value_at <- function(by) {
    replay_variable(variable, label, shift_source(columns, place, by), design$env, rows$count)
  }
  sides <- list(above = value_at(half), below = value_at(-half), step = (at + half) - (at - half))
  if (is.name(variable$call)) {
    return(sides)
  }
  centre <- value_at(0)
  up <- sides$above - centre
  down <- sides$below - centre
  # Half of the step gives half of a smooth change, but all of a jump or none.
  jumps <- function(change, by) abs(value_at(by / 2) - centre - change / 2) > 0.4 * abs(change)
  up_jumps <- which(jumps(up, half))
  down_jumps <- which(jumps(down, -half))
  up[up_jumps] <- 0
  down[down_jumps] <- 0
  sides$above[up_jumps] <- (centre - down)[up_jumps]
  sides$below[down_jumps] <- (centre - up)[down_jumps]
  sides
}

# A step function is flat at the new rows, and at the training rows too.
is_step <- function(fit, label, place, sides) {
  is_flat <- function(sides) isTRUE(all(sides$above == sides$below))
  is_flat(sides) &&
    is_flat(values_either_side(fit$design, label, fit$rows %||% fit$design$sample, place))
}

report_steps <- function(steps, moving, deriv) {
  if (length(steps) == 0) {
    return(invisible())
  }
  problem <- paste0(ticked(steps), " changes with `", deriv, "` only in steps")
  if (length(steps) == length(moving)) {
    abort(problem, ", so it has no derivative. Make it a column, and differentiate by that.")
  }
  warn(problem, ", which the derivative leaves out. To do so quietly, `exclude` its term.")
}

source_numbers <- function(column, place) {
  values <- as_numbers(column)
  if (is.matrix(values)) values[, place$column] else values
}

source_width <- function(fit, place) {
  values <- source_numbers(
    source_columns(fit$rows %||% fit$design$sample, place$source)[[1]],
    place
  )
  width <- diff(range(values, na.rm = TRUE)) / 4
  if (width > 0) width else max(abs(values), 1)
}

locate_source <- function(design, deriv) {
  numeric <- Filter(function(label) is.null(design$variables[[label]]$levels), input_labels(design))
  sources <- setdiff(
    sources_of(design, numeric),
    c(gathered_label, names(Filter(is.factor, design$prototypes)))
  )
  gathered <- design$variables[[gathered_label]]
  columns <- if (!is.null(gathered)) column_names(gathered)
  sources <- Filter(function(source) (design$variables[[source]]$width %||% 1) == 1, sources)
  check_rule(
    deriv %in% c(sources, columns),
    deriv,
    "deriv",
    paste0("a numeric input (", listing(c(sources, columns)), ")")
  )
  if (deriv %in% sources) {
    list(source = deriv, column = 1)
  } else {
    list(source = gathered_label, column = match(deriv, columns))
  }
}

# Small beside both the column's width and, for log() and the like, the value itself.
difference_step <- function(at, width) {
  pmax(1e-5 * pmax(pmin(width, abs(at)), 1e-4 * width), 1e-15 * abs(at))
}

shift_source <- function(columns, place, by) {
  column <- columns[[place$source]]
  shifted <- as_numbers(column)
  if (is.matrix(shifted)) {
    shifted[, place$column] <- shifted[, place$column] + by
  } else {
    shifted <- shifted + by
  }
  columns[[place$source]] <- if (has_units(column)) with_units_of(shifted, column) else shifted
  columns
}
