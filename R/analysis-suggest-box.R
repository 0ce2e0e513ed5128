# Suggestions anywhere in a box: among points that fill it evenly, and then among more and more
# closely around the picks.

box_points <- 2000
closer_points <- 150
closer_reaches <- c(0.15, 0.04, 0.01)

# Multiples of the roots of primes fill the unit cube evenly.
even_points <- function(count, size) {
  primes <- Filter(function(k) all(k %% seq_len(floor(sqrt(k)))[-1] != 0), 2:(20 * size + 20))
  outer(seq_len(count), sqrt(primes[seq_len(size)])) %% 1
}

# A number for each of the numeric inputs.
box_side <- function(given, name, space, default) {
  names <- setdiff(names(space$inputs), space$discrete)
  if (is.null(given)) {
    return(vapply(space$inputs[names], function(column) default(as_numbers(column)), 0))
  }
  if (is.null(names(given)) && length(given) == length(names)) {
    names(given) <- names
  }
  check_rule(
    setequal(names(given), names) && !anyDuplicated(names(given)),
    names(given),
    name,
    paste("named", ticked(names))
  )
  side <- function(input) {
    value <- if (is.list(given)) given[[input]] else given[input]
    value <- conform_units(
      value,
      if (has_units(space$inputs[[input]])) space$inputs[[input]][0],
      input
    )
    holds <- length(value) == 1 && column_type(value) %in% numeric_types && is.finite(value)
    as_numbers(check_rule(holds, value, name, paste0("a finite number for `", input, "`")))
  }
  vapply(names, side, 0)
}

suggest_in_box <- function(fit, n, goal, lower, upper) {
  space <- plot_inputs(fit)
  wide <- names(Filter(function(column) NCOL(column) > 1, space$inputs))
  if (length(wide) > 0 || length(space$inputs) > 200) {
    abort("A box needs at most 200 inputs, each a single column. Give `candidates`.")
  }
  lower <- box_side(lower, "lower", space, min)
  upper <- box_side(upper, "upper", space, max)
  if (any(lower > upper)) {
    abort(
      "`lower` must not exceed `upper`, but does for ",
      ticked(names(lower)[lower > upper]),
      "."
    )
  }
  as_inputs <- function(points) {
    column <- function(name, shares) {
      if (name %in% space$discrete) {
        levels <- axis_values(space, name)
        return(levels[pmax(ceiling(shares * length(levels)), 1)])
      }
      values <- lower[[name]] + shares * (upper[[name]] - lower[[name]])
      if (has_units(space$inputs[[name]])) {
        with_units_of(values, space$inputs[[name]][0])
      } else {
        values
      }
    }
    list2DF(Map(
      column,
      names(space$inputs),
      lapply(seq_len(ncol(points)), function(j) points[, j])
    ))
  }
  # A little beyond the box, so that its faces and corners get some.
  within <- function(points) unique(pmin(pmax(points, 0), 1))
  size <- length(space$inputs)
  points <- within(1.1 * even_points(max(box_points, 20 * n), size) - 0.05)
  around <- 2 * even_points(closer_points, size) - 1
  for (reach in c(closer_reaches, 0)) {
    points <- points[!duplicated(as_inputs(points)), , drop = FALSE]
    picks <- points[
      pick_candidates(fit, as_newdata(space, as_inputs(points)), n, goal),
      ,
      drop = FALSE
    ]
    closer <- picks[rep(seq_len(n), each = closer_points), , drop = FALSE] +
      reach * around[rep(seq_len(closer_points), n), ]
    points <- within(rbind(points, closer))
  }
  as_inputs(picks)
}
