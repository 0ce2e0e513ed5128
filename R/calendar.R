# Periods in words, and the local clock.

calendar_days <- c(
  hour = 1 / 24,
  day = 1,
  week = 7,
  month = 365.2425 / 12,
  quarter = 365.2425 / 4,
  year = 365.2425
)

# A period as it is, or its word as the calendar spells it.
period_word <- function(period) {
  if (!is.character(period)) {
    return(period)
  }
  check_choice(sub("(.)s$", "\\1", tolower(period)), names(calendar_days), "period")
}

# The days in one unit of a column like `prototype`, or NA if it is not a time.
days_in_unit <- function(prototype) {
  switch(
    if (is.object(prototype)) column_type(prototype) else "",
    dates = 1,
    months = ,
    quarters = calendar_days[["year"]],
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

# The periods that keep to the local clock.
clock_periods <- c("day", "week")

# The time zone of a column like `prototype`, or NULL if it has no clock that could change. The
# session's own zone is named, so that a saved fit means the same elsewhere.
clock_zone <- function(prototype) {
  if (!inherits(prototype, "POSIXct")) {
    return(NULL)
  }
  zone <- attr(prototype, "tzone")[1] %||% ""
  if (!nzchar(zone)) {
    zone <- Sys.getenv("TZ")
  }
  if (!nzchar(zone)) {
    zone <- suppressWarnings(Sys.timezone())
  }
  if (!zone %in% c(NA, "UTC", "GMT", "Etc/UTC")) zone
}

# The `days` since 1970, and the `seconds` since midnight, that the zone's clock shows.
read_clock <- function(times, zone) {
  clock <- as.POSIXlt(.POSIXct(times, zone))
  list(days = as.double(as.Date(clock)), seconds = 3600 * clock$hour + 60 * clock$min + clock$sec)
}

# Times in seconds, as the zone's clock shows them. To keep them apart and in order, a jump forward
# is spread over as long before it, and a jump back over both of the hours that it makes alike.
on_clock <- function(times, zone) {
  if (length(times) == 0) {
    return(times)
  }
  offset_at <- function(times) {
    clock <- read_clock(times, zone)
    86400 * clock$days + clock$seconds - times
  }
  days <- 86400 * unique(c(outer(unique(times %/% 86400), -1:2, `+`)))
  knots <- sort(days)
  offsets <- offset_at(knots)
  changes <- which(diff(offsets) != 0 & diff(knots) == 86400)
  # Clocks change on a quarter of an hour.
  quarters <- outer(900 * 1:96, knots[changes], `+`)
  at <- knots[changes] +
    900 * (1 + colSums(matrix(offset_at(c(quarters)), 96) == offsets[changes][col(quarters)]))
  jumps <- diff(offsets)[changes]
  starts <- at - abs(jumps)
  ends <- at + pmax(-jumps, 0)
  is_outside <- findInterval(knots, starts) == findInterval(knots, ends, left.open = TRUE)
  places <- c(knots[is_outside], starts, ends)
  shifts <- c(offsets[is_outside], offsets[changes], offsets[changes + 1])
  times + stats::approx(places, shifts, times, rule = 2, ties = mean)$y
}
