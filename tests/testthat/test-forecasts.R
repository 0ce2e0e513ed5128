skip_if_not_installed("generics")
forecast <- generics::forecast

shops <- withr::with_seed(1, {
  d <- expand.grid(date = as.Date("2024-01-01") + 0:59, shop = c("north", "south"))
  d$sale <- runif(120) < 0.2
  d$area <- c(3, 5)[d$shop]
  transform(d, y = area + sin(as.double(date) / 5) + 2 * sale + rnorm(120, 0, 0.2))
})

test_that("a forecast with regressors is the prediction at the times that follow", {
  fit <- gpr(y ~ sale + k_matern(date), shops[1:60, ])
  future <- data.frame(date = as.Date("2024-03-01") + 0:2, sale = c(TRUE, FALSE, TRUE))
  band <- forecast(fit, newdata = future["sale"], level = c(80, 95))
  expect_named(band, c("time", "fit", "lwr_80", "upr_80", "lwr_95", "upr_95"))
  expect_equal(band$time, future$date)
  expect_close(band[2:4], predict(fit, future, interval = "prediction", level = 0.8))
  expect_equal(forecast(fit, 3, c(0.8, 0.95), future), band)
  expect_refusal(forecast(fit, 3), "future values of `sale`")
  expect_refusal(forecast(fit, 4, newdata = future), "`h` = 4 rows, not 3")
  expect_refusal(forecast(fit, newdata = data.frame(sale = c(TRUE, NA))), "`sale`, but row 2")
  expect_equal(max(cross_validate(fit, horizon = 5)$row), 60)
  skip_if_not_installed("forecast")
  scores <- generics::accuracy(band, 1:3)
  expect_close(
    scores["Test set", c("ME", "RMSE")],
    c(mean(1:3 - band$fit), sqrt(mean((1:3 - band$fit)^2)))
  )
  expect_refusal(generics::accuracy(band, 1:2), "3 numbers")
})

test_that("a long table has a forecast for each series, with what is constant in it", {
  fit <- gpr(y ~ sale + area + k_matern(date) + k_matern(date, by = shop), shops)
  shared <- forecast(fit, newdata = data.frame(sale = c(TRUE, FALSE)))
  future <- data.frame(
    date = shared$time,
    shop = shared$series,
    sale = c(TRUE, FALSE),
    area = c(3, 3, 5, 5)
  )
  expect_equal(as.character(shared$series), rep(c("north", "south"), each = 2))
  expect_close(shared[3:5], predict(fit, future, interval = "prediction"))
  own <- forecast(fit, newdata = future[c(3, 1, 4, 2), c("shop", "sale")])
  expect_close(own$fit, shared$fit[c(3, 1, 4, 2)])
  expect_refusal(forecast(fit, newdata = data.frame(shop = "west", sale = TRUE)), "west")
  withr::local_pdf(NULL)
  expect_silent(plot(shared))
  skip_if_not_installed("ggplot2")
  expect_equal(nrow(ggplot2::ggplot_build(ggplot2::autoplot(shared))$layout$layout), 2)
})

test_that("the columns of an mts are series, in any units, whose sums have joint intervals", {
  deaths <- window(cbind(men = mdeaths, `wo men` = fdeaths - 500), end = c(1978, 12))
  deaths[, 2] <- deaths[, 2] / 1000
  fit <- gpr(deaths)
  band <- forecast(fit, 12)
  later <- c(tail(c(mdeaths), 12), (tail(c(fdeaths), 12) - 500) / 1000)
  expect_gte(mean(later > band$lwr & later < band$upr), 0.85)
  expect_lt(max((band$upr - band$lwr)[band$series == "wo men"]), 0.5)
  yearly <- predict(fit, band[c("series", "time")], combine = ~series, interval = "prediction")
  expect_close(yearly[, "fit"], tapply(band$fit, band$series, mean))
})

test_that("a ts gets a power only if its swings grow, and a typed logarithm can be undone", {
  expect_lt(gpr(UKgas)$design$power$value, 0.5)
  expect_null(gpr(UKgas, family = gaussian())$design$power)
  expect_null(gpr(ts(100 + sinpi(1:60 / 2) + cos(1:60), frequency = 4) - 100)$design$power)
  fit <- gpr(log(window(UKgas, end = 1975)))
  expect_close(forecast(fit, 2, scale = "original")$upr, exp(forecast(fit, 2)$upr))
  expect_refusal(forecast(gpr(diff(log(UKgas))), 2, scale = "original"), "no original scale")
})

test_that("cycles that nest are forecast together", {
  set.seed(1)
  pattern <- rep(c(outer(sinpi(1:6 / 3), c(1, 1, 1, 1, 1, 0.2, 0.2))), 9)
  series <- ts(pattern[1:336] + rnorm(336, 0, 0.1), frequency = 42)
  band <- forecast(gpr(structure(series, msts = c(6, 42))), 42)
  expect_lt(sqrt(mean((band$fit - pattern[1:42])^2)), 0.07)
})

test_that("cycles that nest are forecast on top of a trend", {
  set.seed(2)
  steps <- seq_len(882)
  truth <- steps / 30 + 4 * sinpi(steps / 3) + 2 * (steps %/% 6 %% 7 > 4)
  series <- ts((truth + arima.sim(list(ar = 0.6), 882, sd = 0.3))[1:840], frequency = 42)
  band <- forecast(gpr(structure(series, msts = c(6, 42)), family = gaussian()), 42)
  expect_lt(sqrt(mean((band$fit - truth[841:882])^2)), 0.3)
})

test_that("data are not called free of noise when a rough term has taken it", {
  d <- data.frame(t = 1:100, y = sin(1:100 / 8))
  said <- function(formula) any(grepl("free of noise", capture.output(print(gpr(formula, d)))))
  expect_true(said(y ~ k_rbf(t)))
  expect_false(said(y ~ k_rbf(t) + k_matern(t, nu = 1 / 2)))
})

test_that("k_auto() draws in skewed inputs, and shares a length scale in a wide table", {
  skip_on_cran()
  set.seed(1)
  for (width in c(4, 12)) {
    logs <- matrix(rnorm(400 * width, 0, 1.5), 400)
    d <- data.frame(exp(logs), y = sin(rowSums(logs) / sqrt(width) / 2) + rnorm(400, 0, 0.1))
    fit <- gpr(y ~ ., d[1:200, ], k_auto())
    expect_match(deparse1(formula(fit)), "asinh")
    expect_equal(grepl("ard = FALSE", deparse1(formula(fit))), width > 8)
    error <- function(fit) sd((predict(fit, d) - d$y)[-(1:200)])
    expect_lt(error(fit), 0.8 * error(gpr(y ~ ., d[1:200, ])))
    expect_close(predict(gpr(formula(fit), d[1:200, ]), d), predict(fit, d), 1e-6)
  }
})
