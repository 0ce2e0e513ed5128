# Periods, k_auto() and forecasts.

period_of <- function(fit) subset(hyperparameters(fit), parameter == "period")$estimate

test_that("a period is found at sparse times, beside others, and under weights", {
  set.seed(1)
  plugged <- preset("gpr", integrate = FALSE)
  for (period in c(2.9, 17, 140)) {
    data <- transform(
      data.frame(t = runif(120, 0, 1000)),
      y = cospi(2 * t / period) + rnorm(120, sd = 0.3)
    )
    expect_close(period_of(plugged(y ~ k_periodic(t), data)), period, 0.01)
  }
  data <- data.frame(t = 1:300, x = runif(300), w = c(1, 1e-4))
  wave <- function(period) sinpi(2 * data$t / period)
  data$y <- wave(11.3) + rnorm(300, sd = 0.2 / sqrt(data$w))
  expect_close(
    period_of(plugged(y ~ k_periodic(t, period = estimated(lower = 3)), data, weights = w)),
    11.3,
    0.01
  )
  data$y <- 20 * wave(70) + 0.5 * wave(6.1) + 30 * data$x^2 + rnorm(300, sd = 0.2)
  expect_close(
    period_of(plugged(y ~ k_periodic(t) + k_periodic(t) + k_rbf(x), data)),
    c(70, 6.1),
    0.01
  )
  data$y <- 0.3 * wave(24) + wave(12) + rnorm(300, sd = 0.2)
  expect_close(period_of(plugged(y ~ k_periodic(t), data)), 24, 0.01)
})

test_that("a period in words follows its column's units", {
  data <- data.frame(
    hours = as.difftime(0:59, units = "hours"),
    y = sinpi(0:59 / 12) + cos(0:59 * 7) / 9
  )
  expect_equal(period_of(gpr(y ~ k_periodic(hours, period = "day"), data)), 24)
  expect_report(gpr(y ~ k_periodic(hours, period = "year"), data), "too short")
  expect_refusal(gpr(dist ~ k_periodic(speed, period = "week"), cars), "`speed` has plain numbers")
})

test_that("k_auto() names the calendar's cycle, and its formula fits the same again", {
  set.seed(1)
  data <- data.frame(day = as.Date("2021-03-01") + 0:119)
  data$y <- 0:119 / 40 + 2 * (0:119 %% 7 > 4) + rnorm(120, sd = 0.3)
  fit <- gpr(y ~ k_auto(day), data, integrate = FALSE)
  expect_equal(colnames(predict(fit, type = "terms")), c("line", "trend", "week", "fast"))
  expect_close(fitted(gpr(formula(fit), data, integrate = FALSE)), fitted(fit))
  expect_output(print(gpr(y ~ day, data)), "cycle of about 7")
  counts <- gpr(rpois(120, exp(y / 2)) ~ k_auto(day), data, family = poisson(), integrate = FALSE)
  expect_equal(period_of(counts), 7)
  expect_refusal(kernel_matrix(k_auto(), 1:3), "outside `gpr")
})

test_that("k_auto() finds roughness and rotation, and leaves a smooth curve alone", {
  set.seed(1)
  data <- data.frame(a = runif(300), b = runif(300))
  chosen <- function(y, formula) {
    deparse1(formula(gpr(formula, cbind(data, y), k_auto(), integrate = FALSE)))
  }
  noise <- rnorm(300, sd = 0.03)
  rough <- simulate(gp_prior(k_matern(nu = 1 / 2, lengthscale = 0.3), data), seed = 1)[[1]] + noise
  expect_match(chosen(rough, y ~ a + b), "nu = 0.5")
  expect_output(print(gpr(rough ~ a + b, data)), "too smooth")
  expect_match(chosen(sin(15 * (data$a + data$b)) + noise, y ~ a + b), "rotate = TRUE")
  expect_false(grepl("+", chosen(exp(-9 * data$a) + noise, y ~ a), fixed = TRUE))
  expect_length(summary(gpr(dist ~ speed, cars))$trouble, 0)
})

test_that("times go on as the calendar does", {
  following <- function(times) format(continue_times(times, 2))
  expect_equal(
    following(as.Date(c("2023-11-30", "2023-12-31", "2024-01-31"))),
    c("2024-02-29", "2024-03-31")
  )
  expect_equal(
    following(as.Date(c("2023-04-01", "2023-07-01", "2023-10-01"))),
    c("2024-01-01", "2024-04-01")
  )
  days <- as.Date("2024-01-01") + 0:18
  expect_equal(following(days[as.POSIXlt(days)$wday %in% 1:5]), c("2024-01-22", "2024-01-23"))
  noons <- as.POSIXct(paste0("2024-03-", 27:29, " 12:00"), tz = "Europe/London")
  expect_equal(following(noons), c("2024-03-30 12:00:00", "2024-03-31 12:00:00"))
  expect_equal(continue_times(c(2, 0.5, 1, 1.5, 3), 2), c(3.5, 4))
})

test_that("a ts is forecast, and scored from rolling origins", {
  skip_if_not_installed("generics")
  fit <- gpr(window(USAccDeaths, end = c(1977, 12)), integrate = FALSE)
  ahead <- generics::forecast(fit, h = 12, level = 90)
  expect_close(ahead$time, tail(time(USAccDeaths), 12))
  expect_close(ahead[-1], predict(fit, ahead, interval = "prediction", level = 0.9))
  expect_lt(mean(abs(ahead$fit - tail(USAccDeaths, 12))), sd(USAccDeaths) / 2)
  withr::local_pdf(NULL)
  expect_silent(plot(ahead))
  by_hand <- lapply(c(48, 54), function(last) list(train = 1:last, test = last + 1:6))
  expect_close(
    cross_validate(fit, folds = 2, horizon = 6)[1:4],
    cross_validate(fit, folds = by_hand)[1:4]
  )
  expect_report(gpr(window(USAccDeaths, end = c(1973, 10))), "shorter than its period")
  expect_refusal(generics::forecast(gpr(Volume ~ ., trees)), "one input that is a time")
})

test_that("targets among a few of the rows get what they would among targets everywhere", {
  set.seed(4)
  n <- 1500
  d <- data.frame(
    t = sort(round(runif(n, 0, 900), 1)),
    x = rnorm(n),
    g = gl(3, 1, n),
    h = gl(100, 15)
  )
  d$y <- sin(d$t / 20) + d$x + rnorm(3)[d$g] + rnorm(n, 0, 0.3)
  formulas <- c(
    y ~ x + k_matern(t, sd = 1, lengthscale = 300),
    y ~ k_matern(t, nu = 1 / 2, sd = 1, lengthscale = 30) +
      k_matern(t, nu = 3 / 2, by = g, sd = 1, lengthscale = 90) +
      k_rbf(x, sd = 1, lengthscale = 3),
    y ~ k_matern(t, sd = 1, lengthscale = 50) * k_periodic(t, period = 9, lengthscale = 2, sd = 1),
    y ~ x + k_rbf(x, t, by = h, sd = 1, lengthscale = 5)
  )
  for (formula in formulas) {
    fit <- gpr(formula, d, noise_sd = 0.3, method = "exact")
    expect_match(fit$model$method$name, "series|blocks")
    # At each end, on both sides of a checkpoint, at rows' own times, and in a new group.
    for (rows in list(1:2, 127:130, 700:705, 1408:1409, n - 1:0)) {
      for (shift in c(0, -0.05, 3)) {
        new <- transform(d[rows, ], t = t + shift)
        if (shift == 3 && rows[1] == 700) {
          new$g <- "new"
        }
        joint <- predict(fit, new, type = "joint")
        spread <- predict(fit, rbind(d[c(1, n), ], new), type = "joint")
        expect_equal(unname(joint$mean), unname(spread$mean[-(1:2)]), tolerance = 1e-8)
        expect_equal(unname(joint$cov), unname(spread$cov[-(1:2), -(1:2)]), tolerance = 1e-7)
      }
    }
    expect_length(cache_of(fit)$checkpoints, 1)
    more <- add_observations(fit, transform(d[701, ], y = 10))
    expect_equal(predict(more, d[700, ]), predict(more, d[c(700, 1, n), ])[1], tolerance = 1e-8)
  }
})
