# The times that go on from those of a series.
#
# A calendar is a function that gives its days, as numbers since 1970, from one day to another. The
# one that describes a series' days most briefly carries them on.

# The rhythm is read from the last so many.
times_for_rhythm <- 20000
days_for_rhythm <- 400

# The `count` times after the last.
continue_times <- function(times, count) {
  numbers <- sort(unique(as_numbers(times)))
  if (length(numbers) < 2) {
    abort("A forecast needs at least two distinct times, for their spacing.")
  }
  recent <- utils::tail(numbers, times_for_rhythm)
  is_days <- inherits(times, "Date") && all(recent == round(recent))
  ahead <- if (is_days) {
    continue_days(recent, count)
  } else if (inherits(times, "POSIXct")) {
    continue_clock(recent, count, attr(times, "tzone")[1] %||% "")
  }
  step <- usual_step(numbers)
  with_units_of(
    ahead %||% (max(numbers) + seq_len(count) * if (is_days) round(step) else step),
    times[0]
  )
}

usual_step <- function(numbers) {
  step <- stats::median(diff(numbers))
  # Rounding in each gap would add up over the forecast.
  steps <- diff(range(numbers)) / step
  if (is_whole(steps, 0.01)) diff(range(numbers)) / round(steps) else step
}

commonest <- function(values, count = 1) {
  kinds <- unique(values)
  utils::head(kinds[order(-tabulate(match(values, kinds)))], count)
}

# Sunday is 0.
weekday_of <- function(days) (days + 4) %% 7

# `cost` is the length of a calendar's own description, in log units.
new_calendar <- function(cost, days) {
  list(cost = cost, days = function(from, to) {
    own <- sort(unique(days(from, to)))
    own[own >= from & own <= to]
  })
}

daily_calendars <- function(days) {
  every <- function(step) {
    phase <- commonest(days %% step)
    new_calendar((step > 1) / 2, function(from, to) {
      phase + step * seq(from %/% step - 1, to %/% step)
    })
  }
  on <- function(weekdays, cost) {
    new_calendar(cost, function(from, to) (from:to)[weekday_of(from:to) %in% weekdays])
  }
  counts <- tabulate(weekday_of(days) + 1, 7)
  c(
    lapply(unique(c(1, min(diff(days)), commonest(diff(days)))), every),
    list(on(1:5, 1), on(which(counts > max(counts) / 4) - 1, 7 * log(2)))
  )
}

monthly_calendars <- function(days) {
  dates <- as.POSIXlt(.Date(days))
  step <- max(round(commonest(diff(days)) / calendar_days[["month"]]), 1)
  phase <- commonest((12 * dates$year + dates$mon) %% step)
  # `pick(first, last)` takes the ends of each month.
  each_month <- function(cost, pick) {
    new_calendar(cost, function(from, to) {
      before <- from - 31
      firsts <- seq(.Date(before - as.POSIXlt(.Date(before))$mday + 1), .Date(to + 62), "month")
      months <- 12 * as.POSIXlt(firsts)$year + as.POSIXlt(firsts)$mon
      own <- which(months[-length(months)] %% step == phase)
      pick(as.double(firsts[own]), as.double(firsts[own + 1]) - 1)
    })
  }
  # A day that a month lacks is its last. A weekend may give way to the day after it, or before.
  rolls <- list(numeric(7), c(1, 0, 0, 0, 0, 0, 2), c(-2, 0, 0, 0, 0, 0, -1))
  on_days <- function(numbers) {
    lapply(rolls, function(roll) {
      each_month(any(roll != 0) + 3 * (length(numbers) - 1), function(first, last) {
        own <- pmin(c(outer(first - 1, numbers, `+`)), last)
        own + roll[weekday_of(own) + 1]
      })
    })
  }
  usual <- commonest(dates$mday, 2)
  numbers <- unique(list(
    31,
    usual[1],
    max(dates$mday),
    min(dates$mday),
    1,
    usual,
    c(min(usual), 31)
  ))
  weekday <- commonest(weekday_of(days))
  week <- commonest((dates$mday - 1) %/% 7)
  c(
    do.call(c, lapply(numbers, on_days)),
    list(
      each_month(1, function(first, last) first + (weekday - weekday_of(first)) %% 7 + 7 * week),
      each_month(1, function(first, last) last - (weekday_of(last) - weekday) %% 7)
    )
  )
}

# NULL if the days keep to no calendar.
continue_days <- function(days, count) {
  days <- utils::tail(days, days_for_rhythm)
  last <- max(days)
  span <- last - days[1] + 1
  calendars <- c(if (stats::median(diff(days)) > 7) monthly_calendars(days), daily_calendars(days))
  own <- lapply(calendars, function(calendar) calendar$days(days[1], last))
  kept <- vapply(own, function(due) sum(days %in% due), 0)
  # What it takes to say which days were skipped, and which were added.
  exceptions <- function(count, among) ifelse(count > 0, log1p(among) + lchoose(among, count), 0)
  costs <- vapply(calendars, `[[`, 0, "cost") +
    exceptions(lengths(own) - kept, lengths(own)) +
    exceptions(length(days) - kept, span - lengths(own))
  # A calendar that most days miss, or that leaves most of its own empty, is not the series' rhythm.
  costs[kept < 0.8 * length(days) | kept < lengths(own) / 2] <- Inf
  if (all(is.infinite(costs))) {
    return(NULL)
  }
  best <- which.min(costs)
  step <- span / max(length(own[[best]]) - 1, 1)
  # A day that was moved forward or back has already stood for its own.
  from <- last + if (last %in% own[[best]]) 1 else ceiling(step / 2)
  utils::head(calendars[[best]]$days(from, from + ceiling(2 * step * (count + 7))), count)
}

# Times that come at the same hours of the clock, on the days of a calendar. NULL if they do not, or
# if they come so often that a change of the clocks cannot move them.
continue_clock <- function(times, count, zone) {
  clock <- read_clock(times, zone)
  seconds <- round(clock$seconds, 3)
  days <- unique(clock$days)
  slots <- sort(unique(seconds))
  counts <- tabulate(match(seconds, slots))
  is_usual <- counts >= max(counts) / 2 & counts > (length(days) - 2) / 2
  slots <- slots[is_usual]
  gaps <- diff(times)
  is_steady <- diff(range(gaps)) < 0.01 && abs(length(slots) * min(gaps[1], 86400) - 86400) > 1
  if (length(days) < 2 || is_steady || sum(counts[is_usual]) < 0.9 * length(times)) {
    return(NULL)
  }
  ahead <- c(max(days), continue_days(days, ceiling(count / length(slots)) + 2))
  is_unbroken <- max(diff(c(slots, slots[1] + 86400))) <= 3600 &&
    all(diff(ahead) == 1) &&
    all(diff(days) < 3)
  if (length(ahead) == 1 || is_unbroken) {
    return(NULL)
  }
  shown <- format(.POSIXct(c(outer(slots, 86400 * ahead, `+`)), "UTC"), "%F %T")
  found <- as.double(as.POSIXct(shown, zone, format = "%F %T")) + slots %% 1
  utils::head(sort(unique(found[found > max(times) + 0.01])), count)
}
