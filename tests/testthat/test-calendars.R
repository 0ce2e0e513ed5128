# Clocks that change, and the times that a forecast goes on to.

test_that("a daily cycle keeps to the clock through both of its changes", {
  for (start in c("2021-03-15", "2021-10-18")) {
    hours <- data.frame(t = as.POSIXct(start, "Europe/Berlin") + 3600 * seq(0, 470, by = 2))
    clock <- as.POSIXlt(hours$t)
    hours$clock <- 86400 * clock$yday + 3600 * clock$hour
    hours$y <- exp(cospi((clock$hour - 8) / 12)) + withr::with_seed(1, rnorm(236, sd = 0.1))
    # In the hours about a change, the clock is smoothed.
    hours <- hours[!format(hours$t, "%m-%d") %in% c("03-28", "10-31"), ]
    held <- function(model) gpr(model, hours[1:200, ], noise_sd = 0.1)
    expect_close(
      moments(held(y ~ k_periodic(t, period = "day", sd = 1, lengthscale = 1)), hours),
      moments(held(y ~ k_periodic(clock, period = 86400, sd = 1, lengthscale = 1)), hours),
      1e-6
    )
  }
})

test_that("the clock keeps times apart and in order", {
  for (zone in c("America/New_York", "Australia/Lord_Howe")) {
    times <- as.double(as.POSIXct("2021-01-01", zone)) + 900 * 0:35000
    shown <- on_clock(times, zone)
    expect_true(all(diff(shown) > 0))
    read <- as.double(as.POSIXct(format(.POSIXct(times, zone), "%F %T"), "UTC"))
    expect_lte(sum(shown != read), 12)
  }
})

test_that("k_auto() tells a cycle of the clock from one of the sun", {
  t <- as.POSIXct("2021-03-14", "Europe/Berlin") + 7200 * 0:330
  noise <- withr::with_seed(1, rnorm(331, sd = 0.2))
  found <- function(hour) {
    deparse1(formula(gpr(y ~ k_auto(t), data.frame(t, y = 5 * cospi(hour / 12) + noise))))
  }
  expect_match(found(as.POSIXlt(t)$hour), "period = \"day\"")
  expect_match(found(as.POSIXlt(t, "UTC")$hour), "period = 86400")
})

test_that("forecast times keep to their series' calendar", {
  days <- seq(as.Date("2017-01-02"), as.Date("2021-12-31"), "day")
  dates <- as.POSIXlt(days)
  is_working <- dates$wday %in% 1:5
  month <- format(days, "%Y-%m")
  each_month <- function(chosen, pick) days[tapply(which(chosen), month[chosen], pick)]
  ends <- each_month(days > 0, max)
  office <- function(days) {
    as.POSIXct(paste(rep(days, each = 9), sprintf("%d:00", 9:17)), "Europe/London")
  }
  calendars <- list(
    working_days = days[is_working][1:60],
    with_a_holiday = days[is_working][1:70][-23],
    six_days = days[dates$wday != 0][1:60],
    weekly = days[dates$wday == 3][1:40],
    month_ends = ends,
    quarter_ends = ends[seq(3, 60, 3)],
    thirtieths = each_month(dates$mday <= 30, max),
    last_working_days = each_month(is_working, max),
    first_working_days = each_month(is_working, min),
    third_fridays = each_month(dates$wday == 5, function(own) own[3]),
    twice_a_month = days[dates$mday %in% c(1, 15)],
    office_hours = office(days[is_working][1:61]),
    noon = as.POSIXct(paste(days[1:88], "12:00"), "Europe/London"),
    hourly = as.POSIXct("2021-03-20", "Europe/London") + 3600 * 0:200
  )
  for (name in names(calendars)) {
    times <- calendars[[name]]
    expect_equal(continue_times(head(times, -12), 12), tail(times, 12), label = name)
  }
})

test_that("zoo's months and quarters are times with a year in them", {
  skip_if_not_installed("zoo")
  skip_if_not_installed("generics")
  for (steps in c(12, 4)) {
    as_time <- if (steps == 12) zoo::as.yearmon else zoo::as.yearqtr
    years <- 2000 + 0:47 / steps
    series <- data.frame(t = as_time(years), years, y = sinpi(2 * years) + sin(1:48) / 9)
    fit <- gpr(y ~ k_periodic(t, period = "year"), series)
    expect_close(fitted(fit), fitted(gpr(y ~ k_periodic(years, period = 1), series)), 1e-5)
    expect_equal(generics::forecast(fit, h = 3)$time, as_time(2000 + 48:50 / steps))
  }
})
