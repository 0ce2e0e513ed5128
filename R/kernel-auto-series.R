# What k_auto() makes of one input.

# The log odds at which a cycle that was found is believed, and how many are.
least_cycle_strength <- 3
most_cycles <- 3
least_times_to_search <- 8
# Slow variation often looks like a cycle that repeats fewer times than this.
sure_cycles <- 15
# Quarters, days in a week, months, hours and so on, which a few cycles are enough to recognise.
customary_steps <- c(4, 7, 12, 24, 48, 52, 168, 365)

# As the core's search for cycles reads them: the response on the link's scale, and the other
# columns.
cycle_rows <- function(design, rows, settings, leaf) {
  labels <- setdiff(input_labels(design), c(labels_of(leaf$inputs), design$offsets))
  is_level <- vapply(
    design$variables[labels],
    function(own) !is.null(own$levels %||% own$is_group),
    NA
  )
  side_by_side <- function(labels) do.call(cbind, lapply(unname(rows$values[labels]), as_numbers))
  list(
    response = guessed_response(list(design = design, settings = settings), rows),
    weights = rows$weights,
    numbers = side_by_side(labels[!is_level]),
    levels = side_by_side(labels[is_level])
  )
}

series_prototype <- function(series) series$layout$prototypes[[series$layout$owner[series$column]]]

# The times as their zone's clock shows them, or NULL unless it changes among them.
clock_times <- function(series) {
  zone <- clock_zone(series_prototype(series))
  times <- if (!is.null(zone)) on_clock(series$times, zone)
  if (!is.null(times) && diff(range(times - series$times)) > 1) times
}

# The calendar's periods in a column's units, or none.
calendar_periods <- function(series) {
  Filter(Negate(is.na), calendar_days / days_in_unit(series_prototype(series)))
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

period_length <- function(period, series) {
  if (is.character(period)) period_in_units(period, series$layout, series$column) else period
}

# A cycle that holds whole shorter ones, as a week does days, says how those differ. It is left
# steady, as they drift for it, and it has so many harmonics that its own drift would be most of the
# cost.
has_inner_cycle <- function(period, others) {
  any(period > 1.5 * others & is_whole(period / others, 1e-6))
}

series_periods <- function(leaf, series) {
  times <- sort(unique(series$times))
  given <- lapply(leaf$period, period_word)
  is_seen <- vapply(given, period_length, 0, series) <= diff(range(times))
  if (!all(is_seen)) {
    warn(
      "The series is shorter than its period of ",
      given[!is_seen][[1]],
      ", so that cycle is left out."
    )
  }
  given <- given[is_seen]
  if (length(times) < least_times_to_search) {
    return(given)
  }
  request <- list(
    known = vapply(given, period_length, 0, series),
    most = most_cycles - length(given),
    least_cycles = 2.5
  )
  request$times <- clock_times(series) %||% series$times
  found <- core(core_cycles, c(series[c("response", "weights", "numbers", "levels")], request))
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

# People keep to the clock, and the sun does not. These are the `periods` with the days and weeks
# that were found as plain lengths of time, or NULL if that changes nothing.
periods_by_sun <- function(periods, leaf, series) {
  unasked <- setdiff(clock_periods, unlist(lapply(leaf$period, period_word)))
  is_found <- vapply(periods, function(own) is.character(own) && own %in% unasked, NA)
  if (any(is_found) && !is.null(clock_times(series))) {
    replace(periods, is_found, unname(calendar_periods(series)[unlist(periods[is_found])]))
  }
}

# A function that makes the term for one of the `periods`.
cycle_maker <- function(periods, series, make) {
  lengths <- vapply(Filter(Negate(is_estimated), periods), period_length, 0, series)
  function(period) {
    role <- if (is.character(period)) period else paste("cycle", signif(period[[1]], 3))
    drift <- make(k_matern, nu = 1 / 2)
    drift$name <- NULL
    steady <- make(k_periodic, role, period = period)
    if (!is_estimated(period) && has_inner_cycle(period_length(period, series), lengths)) {
      steady
    } else {
      steady * drift
    }
  }
}

series_kernel <- function(leaf, series, make, contest) {
  periods <- series_periods(leaf, series)
  cycle <- cycle_maker(periods, series, make)
  line <- list(make(k_linear, "line"))
  fast <- list(make(k_matern, "fast", nu = 1 / 2))
  # Through a logarithm, mere uncertainty about a slope makes the mean of a forecast explode.
  if (series$link == "log" && is.null(contest(fast[[1]])(list(own = line[[1]] + fast[[1]])))) {
    line <- NULL
  }
  with_cycles <- function(cycles) Reduce(`+`, c(line, list(make(k_matern, "trend")), cycles, fast))
  # Only the strongest of those that were found goes untested, if it repeats often.
  is_sure <- function(period, k) {
    !is_estimated(period) || k == 1 && period$start < diff(range(series$times)) / sure_cycles
  }
  sure <- as.logical(unlist(Map(is_sure, periods, seq_along(periods))))
  cycles <- lapply(periods[sure], cycle)
  others <- lapply(periods[!sure], cycle)
  choose <- contest(with_cycles(cycles))
  steady <- lapply(periods_by_sun(periods[sure], leaf, series), cycle)
  if (length(steady) > 0 && !is.null(choose(list(own = with_cycles(steady))))) {
    cycles <- steady
  }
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
