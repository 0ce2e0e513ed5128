# Periods in words, and times that go on from those of a fit.

calendar_days <- c(
  hour = 1 / 24,
  day = 1,
  week = 7,
  month = 365.2425 / 12,
  quarter = 365.2425 / 4,
  year = 365.2425
)

# The days in one unit of a column like `prototype`, or NA if it is not a time.
days_in_unit <- function(prototype) {
  switch(
    if (is.object(prototype)) column_type(prototype) else "",
    dates = 1,
    durations = as.double(.difftime(1, attr(prototype, "units")), "days"),
    `date-times` = ,
    `lubridate periods` = ,
    `lubridate durations` = 1 / 86400,
    NA_real_
  )
}

variable_prototype <- function(design, label) {
  design$variables[[label]]$prototype %||% design$prototypes[[label]]
}

# A period in words, for some `columns` of a layout.
period_in_units <- function(word, layout, columns) {
  days <- vapply(layout$owner[columns], function(label) days_in_unit(layout$prototypes[[label]]), 0)
  if (anyNA(days)) {
    abort(
      "`period = \"",
      word,
      "\"` needs dates or times, but ",
      ticked(unique(layout$owner[columns][is.na(days)])),
      " has plain numbers. Give the period as a number."
    )
  }
  unname(calendar_days[[word]] / days)
}

# A point on one of a layout's columns, as a number.
in_units_of <- function(point, layout, column, name) {
  if (is.object(point)) {
    point <- conform_units(
      clean_column(point, name),
      layout$prototypes[[layout$owner[column]]],
      name
    )
  }
  as_numbers(point)
}

# The `count` times after the last, at the spacing of the others.
continue_times <- function(times, count) {
  times <- sort(unique(times))
  if (length(times) < 2) {
    abort("A forecast needs at least two distinct times, for their spacing.")
  }
  by_calendar <- if (inherits(times, c("Date", "POSIXct"))) {
    continue_calendar(utils::tail(times, 400), count)
  }
  numbers <- as_numbers(times)
  step <- stats::median(diff(numbers))
  # Rounding in each gap would add up over the forecast.
  steps <- diff(range(numbers)) / step
  if (abs(steps - round(steps)) < 0.01) {
    step <- diff(range(numbers)) / round(steps)
  }
  by_calendar %||% with_units_of(max(numbers) + step * seq_len(count), times[0])
}

# Months and years differ in length, days do where clocks change, and some series skip weekends.
# NULL if the times keep no such rhythm.
continue_calendar <- function(times, count) {
  clock <- as.POSIXlt(times)
  if (length(unique(3600 * clock$hour + 60 * clock$min + clock$sec)) > 1) {
    return(NULL)
  }
  dates <- as.Date(format(clock, "%Y-%m-%d"))
  last <- max(dates)
  step <- function(values) min(diff(values))
  months <- 12 * clock$year + clock$mon
  is_month_end <- all(as.POSIXlt(dates + 1)$mday == 1)
  ahead <- if (step(months) > 0 && (is_month_end || length(unique(clock$mday)) == 1)) {
    seq(last + is_month_end, by = paste(step(months), "months"), length.out = count + 1)[-1] -
      is_month_end
  } else if (step(as.double(dates)) == 1 && diff(range(as.double(dates))) >= 14) {
    days <- last + seq_len(7 * count)
    utils::head(days[as.POSIXlt(days)$wday %in% clock$wday], count)
  } else {
    last + round(stats::median(diff(as.double(dates)))) * seq_len(count)
  }
  if (inherits(times, "Date")) {
    return(ahead)
  }
  as.POSIXct(paste(ahead, format(clock[1], "%H:%M:%S")), tz = attr(times, "tzone")[1] %||% "")
}
