data <- example_data()
with_a <- function(value) replace(data, "a", list(value))
hours <- with_a(as.difftime(data$a, units = "hours"))

unit_fitters <- list(
  function(data) blr(y ~ a + b, data),
  function(data) gpr(y ~ a + b, data),
  function(data) ppca(data[c("a", "b", "y")], 1),
  function(data) dual_ppca(~ a + b + y, data, 1),
  function(data) gplvm(data[1:20, c("a", "b", "y")], 1)
)

test_that("other units are converted in every model, or refused", {
  skip_if_not_installed("units")
  skip_if_not_installed("hms")
  metres <- with_a(units::set_units(data$a, "m"))
  clock <- with_a(hms::hms(hours = data$a))
  days <- with_a(as.Date("2020-01-01") + round(9 * data$a))
  for (fitter in unit_fitters) {
    expect_same <- function(trained, new) {
      fit <- fitter(trained)
      expect_close(predict(fit, new), predict(fit, trained), 1e-4)
    }
    expect_same(metres, with_a(units::set_units(metres$a, "km")))
    expect_same(metres, data)
    expect_same(hours, clock)
    expect_same(clock, hours)
    expect_same(hours, with_a(as.difftime(60 * data$a, units = "mins")))
    expect_refusal(predict(fitter(metres), with_a(units::set_units(data$a, "kg"))), "convert")
    expect_refusal(predict(fitter(data), metres), "must hold numbers, as")
    expect_refusal(predict(fitter(days), with_a(as.POSIXct(days$a))), "must hold dates")
  }
  expect_refusal(k_rbf(a, lengthscale = metres$a[1]), "lengthscale")
  fit <- gpr(y ~ a, metres)
  expect_close(
    predict(fit, metres, deriv = "a"),
    predict(gpr(y ~ a, data), data, deriv = "a"),
    1e-6
  )
  withr::local_pdf(NULL)
  expect_silent(plot(fit))
})

test_that("lubridate's periods and durations count in seconds", {
  withr::local_envvar(TZ = "UTC")
  skip_if_not_installed("lubridate")
  seconds <- with_a(3600 * data$a)
  plain <- gpr(y ~ a, seconds)
  withr::local_pdf(NULL)
  for (convert in list(lubridate::seconds_to_period, lubridate::dseconds)) {
    timed <- with_a(convert(seconds$a))
    fit <- add_observations(gpr(y ~ a, timed), timed[1:2, ])
    want <- add_observations(plain, seconds[1:2, ])
    expect_close(predict(fit, timed), predict(want, seconds), 1e-6)
    expect_close(predict(fit, timed, deriv = "a"), predict(want, seconds, deriv = "a"), 1e-5)
    expect_close(sigma(ppca(timed[c("a", "b")], 1)), sigma(ppca(seconds[c("a", "b")], 1)))
    expect_close(variance_shares(fit, 64)[-1], variance_shares(want, 64)[-1], 1e-6)
    expect_silent(plot(fit))
    expect_refusal(predict(fit, hours), "lubridate")
  }
})

test_that("a difference of times keeps its training units", {
  data$start <- as.POSIXct("2020-01-01", "UTC")
  data$end <- data$start + 86400 * (data$a + 0.05)
  fit <- blr(y ~ I(end - start), data)
  late <- data$a > 2
  expect_close(predict(fit, data[late, ]), fitted(fit)[late])
})

test_that("a step has no derivative, and a jump gives no spike", {
  data$day <- as.Date("2020-01-01") + 1:60
  for (formula in c(y ~ floor(a), y ~ round(a) + b, y ~ findInterval(a, 1:3))) {
    expect_refusal(predict(blr(formula, data), list(a = 1:2, b = 0:1), deriv = "a"), "steps")
  }
  seasonal <- gpr(y ~ k_rbf(as.POSIXlt(day)$yday), data)
  expect_refusal(predict(seasonal, data[5, ], deriv = "day"), "steps")
  at <- list(a = c(0.5, 1, 2))
  for (formula in c(y ~ a + floor(a), y ~ a + cut(a, c(0, 1, 2, 5)))) {
    fit <- blr(formula, data)
    expect_report(slopes <- predict(fit, at, deriv = "a"), "leaves out")
    expect_close(slopes, rep(coef(fit)[2], 3), 1e-6)
  }
  wrapped <- blr(y ~ I(a %% 1), data)
  expect_close(predict(wrapped, at, deriv = "a"), rep(coef(wrapped)[2], 3), 1e-6)
  hinged <- blr(y ~ pmax(a - 3, 0), data)
  expect_close(expect_silent(predict(hinged, at, deriv = "a")), numeric(3))
})
