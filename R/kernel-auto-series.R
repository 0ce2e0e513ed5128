# What k_auto() makes of one input.

# The log odds at which a cycle that was found is believed, and how many are.
least_cycle_strength <- 3
most_cycles <- 3
# Slow variation often looks like a cycle that repeats fewer times than this.
sure_cycles <- 15
# Quarters, days in a week, months, hours and so on, which a few cycles are enough to recognise.
customary_steps <- c(4, 7, 12, 24, 48, 52, 168, 365)

# As the core's search for cycles reads them: the response on the link's scale, and the other
# columns.
cycle_rows <- function(design, rows, settings, leaf) {
  others <- rows$values[without(input_labels(design), c(labels_of(leaf$inputs), design$offsets))]
  list(
    response = guessed_response(list(design = design, settings = settings), rows),
    weights = rows$weights,
    others = do.call(cbind, lapply(unname(others), function(values) unclass(values) + 0))
  )
}

# The calendar's periods in a column's units, or none.
calendar_periods <- function(series) {
  prototype <- series$layout$prototypes[[series$layout$owner[series$column]]]
  Filter(Negate(is.na), calendar_days / days_in_unit(prototype))
}

# A period that was found as the calendar's word, or as a whole number of steps, if the rows cannot
# tell it from that. Otherwise it is a start.
settled_period <- function(period, times, calendar) {
  # In cycles over the whole span.
  most_drift <- 0.5
  span <- diff(range(times))
  drift <- function(other) abs(span / period - span / other)
  gaps <- diff(times)
  step <- span / round(span / min(gaps))
  whole <- if (all(is_whole(gaps / step, 1e-3))) signif(max(round(period / step), 2) * step, 10)
  if (any(drift(calendar) < most_drift)) {
    names(which.min(drift(calendar)))
  } else if (
    isTRUE(drift(whole) < most_drift) &&
      (drift(whole + step) > 2 * most_drift || round(whole / step) %in% customary_steps)
  ) {
    whole
  } else {
    estimated(signif(period, 3 + ceiling(log10(span / period))))
  }
}

series_periods <- function(leaf, series) {
  times <- sort(unique(series$times))
  if (length(times) < 8) {
    return(list())
  }
  given <- lapply(leaf$period, function(own) k_periodic(period = own)$period)
  in_units <- function(own) {
    if (is.character(own)) period_in_units(own, series$layout, series$column) else own
  }
  is_seen <- vapply(given, in_units, 0) < diff(range(times))
  if (!all(is_seen)) {
    warn(
      "The series is shorter than its period of ",
      given[!is_seen][[1]],
      ", so that cycle is left out."
    )
  }
  given <- given[is_seen]
  request <- list(
    known = vapply(given, in_units, 0),
    most = most_cycles - length(given),
    least_cycles = 2.5
  )
  found <- core(core_cycles, c(series[c("times", "response", "weights", "others")], request))
  periods <- found$periods[cumprod(found$strengths > least_cycle_strength) > 0]
  periods <- periods[order(periods > diff(range(times)) / sure_cycles)]
  # A cycle that drifts or grows leaves lines beside its harmonics, which its own kernel covers.
  known <- request$known
  for (period in periods) {
    beside <- abs(known / period - pmax(round(known / period), 1)) * diff(range(times)) / known
    if (all(beside > 2 | known / period > 12.5)) {
      known <- c(known, period)
      given <- c(given, list(settled_period(period, times, calendar_periods(series))))
    }
  }
  given
}

series_kernel <- function(leaf, series, make, contest) {
  cycle <- function(period) {
    role <- if (is.character(period)) period else paste("cycle", signif(period[[1]], 3))
    drift <- make(k_matern, nu = 1 / 2)
    drift$name <- NULL
    make(k_periodic, role, period = period) * drift
  }
  with_cycles <- function(cycles) {
    slow <- list(make(k_linear, "line"), make(k_matern, "trend"))
    Reduce(`+`, c(slow, cycles, list(make(k_matern, "fast", nu = 1 / 2))))
  }
  periods <- series_periods(leaf, series)
  # Only the strongest of those that were found goes untested, if it repeats often.
  is_sure <- function(period, k) {
    !is_estimated(period) || k == 1 && period$start < diff(range(series$times)) / sure_cycles
  }
  sure <- as.logical(unlist(Map(is_sure, periods, seq_along(periods))))
  cycles <- lapply(periods[sure], cycle)
  others <- lapply(periods[!sure], cycle)
  choose <- contest(with_cycles(cycles))
  for (other in others) {
    if (!is.null(choose(list(own = with_cycles(c(cycles, list(other))))))) {
      cycles <- c(cycles, list(other))
    }
  }
  rich <- with_cycles(cycles)
  if (length(cycles) > 0 || length(calendar_periods(series)) > 0 || isTRUE(leaf$is_series)) {
    return(rich)
  }
  choose <- contest(make(k_matern))
  smooth <- choose_smoothness(make, choose)
  # Even steps are most likely times, where only a line carries a trend on.
  gaps <- diff(sort(unique(series$times)))
  is_even <- length(gaps) > 1 &&
    diff(range(gaps)) < 1e-3 * min(gaps) &&
    !anyDuplicated(series$times)
  is_rough <- isTRUE(smooth()$nu < 2)
  if (is_even && is_rough || !is.null(choose(list(own = rich)))) rich else make(smooth)
}
