test_that("a Matern kernel of any smoothness equals its formula", {
  r <- c(1e-7, 1e-3, 0.1, 0.7, 2, 6, 30)
  for (nu in c(0.05, 0.3, 1, 1.7, 4, 40)) {
    t <- sqrt(2 * nu) * r
    want <- exp((1 - nu) * log(2) + nu * log(t) + log(besselK(t, nu, TRUE)) - t - lgamma(nu))
    got <- c(kernel_matrix(k_matern(nu = nu), 0, r))
    expect_lt(max(abs(got - want)[is.finite(want)]), 1e-8)
  }
  expect_close(kernel_matrix(k_matern(nu = 1e12), 0, r), exp(-r^2 / 2))
})

test_that("an interpolated kernel has the derivatives of its closed form", {
  data <- example_data()
  held <- list(sd = 1, lengthscale = 1.3)
  slope <- function(constructor, ...) {
    fit <- gpr(y ~ a, data, do.call(constructor, c(held, list(...))), noise_sd = 0.5)
    predict(fit, data[1:5, ], deriv = "a", se.fit = TRUE)[1:2]
  }
  expect_close(slope(k_matern, nu = 2.5 + 1e-9), slope(k_matern), 1e-6)
  expect_close(slope(k_custom, correlation = function(r) exp(-r^2 / 2)), slope(k_rbf), 1e-4)
  expect_refusal(slope(k_matern, nu = 0.9), "rough")
  expect_refusal(slope(k_custom, correlation = function(r) exp(-r)), "rough")
})

test_that("a custom function that is no correlation is refused", {
  refused <- function(correlation, pattern) {
    expect_refusal(gpr(dist ~ speed, cars, k_custom(correlation = correlation)), pattern)
  }
  refused(function(r) stop("no"), "`correlation` failed")
  refused(function(r) sin(r) / r, "NaN at 0")
  refused(function(r) 2 * exp(-r), "1 at a distance of 0")
  refused(function(r) exp(-r^3), "positive definite")
  refused(function(r) 1, "a number for each")
  refused(cos, "k_periodic")
})

test_that("a rotated kernel finds its axis, in any units", {
  set.seed(1)
  data <- transform(
    data.frame(a = runif(150), b = runif(150)),
    y = sin(9 * (a - b)) + rnorm(150, sd = 0.1)
  )
  fit <- gpr(y ~ k_rbf(a, b, rotate = TRUE), data, integrate = FALSE)
  table <- hyperparameters(fit)
  expect_lt(table$estimate[table$parameter == "tilt"], -0.99)
  expect_close(fitted(update(fit, data = transform(data, a = 1e4 * a + 1e7))), fitted(fit), 1e-3)
  expect_refusal(gpr(len ~ k_rbf(dose, supp, rotate = TRUE), ToothGrowth), "`supp`")
})

test_that("a known covariance is matched by name, and can be typed again", {
  data <- data.frame(id = c(30, 10, 10), y = c(1, -1, 0))
  kin <- `dimnames<-`(kinship, rep(list(c(10, 20, 30)), 2))
  fit <- gpr(y ~ 0 + k_known(id, kin, sd = 1), data, noise_sd = 1)
  want <- kin[2, c(3, 1, 1)] %*% solve(kin[c(3, 1, 1), c(3, 1, 1)] + diag(3), data$y)
  expect_close(predict(fit, list(id = 20)), want)
  expect_close(predict(fit, list(x = 1), exclude = 1), mean(fitted(fit)))
  expect_match(deparse1(formula(fit)), "cov = kin,")
  expect_refusal(predict(fit, list(id = 1)), "lacks \"1\"")
  expect_refusal(k_known(id, unname(kin)), "dimnames")
  expect_refusal(k_known(id, replace(kin, 2, 0)), "symmetric.*\"10\", \"20\"")
  expect_refusal(k_known(id, kin - diag(3)), "semi-definite")
  rm(kin)
  expect_close(logLik(update(fit)), logLik(fit))
})

test_that("a change that is held is a step, and one that is learnt is found", {
  x <- c(1, 2, 3, 5)
  want <- outer(x < 3, x < 3) * dense_rbf(x, x, 1, 1) + 4 * outer(x >= 3, x >= 3)
  expect_close(kernel_matrix(k_change(x, k_rbf(x), k_constant(sd = 2), at = 3), list(x = x)), want)
  set.seed(1)
  data <- data.frame(day = as.Date("2020-01-01") + 0:799)
  data$y <- ifelse(1:800 <= 560, sin(1:800 / 90), sin(1:800 / 5)) + rnorm(800, sd = 0.1)
  place <- function(fit) subset(hyperparameters(fit), parameter == "at")$estimate
  expect_lt(
    abs(
      place(gpr(y ~ k_change(day, k_matern(day), k_matern(day)), data)) - as.double(data$day[560])
    ),
    10
  )
  held <- gpr(y ~ k_change(day, k_matern(day), k_matern(day), at = data$day[561]), data)
  expect_close(place(held), data$day[561])
  expect_close(logLik(update(held)), logLik(held))
})
