# Each remedy in the search has data here on which the search fails without it. Where it can be
# done, the oracle is the same model started at the truth.

expect_as_good <- function(fit, steered, slack = 0.5) {
  testthat::expect_gt(c(logLik(fit)), c(logLik(steered)) - slack)
}

test_that("a period is found when its overtone is the stronger line", {
  set.seed(3)
  wave <- data.frame(t = runif(150, 0, 100))
  angle <- 2 * pi * wave$t / 7.3
  wave$y <- sin(2 * angle) + 0.3 * (sin(angle) + sin(3 * angle)) + rnorm(150, 0, 0.1)
  table <- hyperparameters(gpr(y ~ k_periodic(t), wave))
  expect_close(table$estimate[table$parameter == "period"], 7.3, 0.005)
})

test_that("a wave a few rows long is not taken for noise", {
  for (seed in 2:3) {
    set.seed(seed)
    wave <- data.frame(x = runif(200))
    wave$y <- sin(160 * wave$x) + rnorm(200, 0, 0.2)
    expect_lt(sigma(gpr(y ~ x, wave, k_rbf())), 0.3)
  }
})

test_that("detail finer than a subset's spacing is found", {
  set.seed(1)
  wave <- data.frame(x = runif(1200))
  wave$y <- sin(6 * wave$x) + 0.5 * sin(1200 * wave$x) + rnorm(1200, 0, 0.05)
  for (method in c("exact", "vecchia")) {
    expect_lt(sigma(gpr(y ~ x, wave, k_rbf(), method = method)), 0.08)
  }
})

test_that("a field that is finer than the first splines is found beside many group terms", {
  skip_on_cran()
  withr::local_seed(1)
  count <- 6000
  data <- data.frame(east = runif(count), north = runif(count), day = runif(count, 0, 400))
  data[c("g", "h", "i", "j")] <- lapply(c(9, 30, 20, 2), sample, size = count, replace = TRUE)
  field <- with(data, 7 * (east - 0.5) * (north - 0.5) * sinpi(day / 20))
  data$y <- field + rnorm(30, 0, 0.3)[data$h] + rnorm(count)
  fit <- gpr(
    y ~ k_matern(east, north, ard = FALSE, name = "field") *
      k_matern(day, nu = 1 / 2) +
      (1 | g) +
      (1 | h) +
      (1 | i / j),
    data,
    integrate = FALSE
  )
  expect_gt(cor(c(predict(fit, type = "terms", terms = "field")), field), 0.6)
})

test_that("inputs too weak for a subset to see are tried again on more rows", {
  set.seed(3)
  x <- matrix(runif(5400), 900)
  y <- sin(5 * x[, 1]) + x[, 2] + 0.35 * sin(9 * x[, 3]) * sin(7 * x[, 4]) + rnorm(900, 0, 0.3)
  steered <- k_matern(lengthscale = estimated(upper = c(Inf, Inf, 0.8, 0.8, Inf, Inf)))
  expect_as_good(gpr(x, y), gpr(x, y, kernel = steered))
})

test_that("a maximum that is second on a subset can win on all the rows", {
  set.seed(2)
  wave <- data.frame(t = runif(1100, 0, 100))
  truth <- c(size = runif(1, 0.05, 0.3), period = runif(1, 2, 8))
  wave$y <- sin(wave$t / 9) +
    truth[1] * sin(2 * pi * wave$t / truth[2]) +
    runif(1, 0, 0.3) * sin(wave$t * runif(1, 0.3, 3)) +
    rnorm(1100, 0, 0.4)
  steered <- k_rbf(t, lengthscale = estimated(1)) + k_periodic(t, period = estimated(truth[[2]]))
  fit <- gpr(y ~ k_rbf(t) + k_periodic(t), wave)
  expect_as_good(fit, gpr(y ~ steered, wave))
})

test_that("inducing points are picked again once the length scales are better known", {
  set.seed(3)
  x <- matrix(runif(15000), 3000)
  y <- sin(5 * x[, 1]) + x[, 2] + 0.5 * sin(12 * x[, 3]) * sin(7 * x[, 4]) + rnorm(3000, 0, 0.1)
  fit <- gpr(x, y, method = inducing(40))
  learnt <- hyperparameters(fit)$estimate
  held <- k_matern(sd = learnt[1], lengthscale = learnt[2:6])
  expect_as_good(fit, gpr(x, y, kernel = held, method = inducing(40)), slack = 5)
})

untangled <- function(seeds, make) {
  vapply(seeds, function(seed) sigma(gplvm(withr::with_seed(seed, make()), 1)) < 0.08, NA)
}

test_that("rows on the wrong part of a GP-LVM's map jump to the right one", {
  skip_on_cran()
  loop <- function(angle = runif(60, 0, 2 * pi)) {
    cbind(cos(angle), sin(angle), cos(2 * angle)) + rnorm(180, 0, 0.05)
  }
  expect_true(all(untangled(1:10, loop)))
})

test_that("smoothed steps let a GP-LVM's map unfold", {
  skip_on_cran()
  along <- seq(0, 1, length.out = 80)
  curve <- function() outer(along, 1:8, function(t, j) sin(3 * j * t + j)) + rnorm(640, 0, 0.05)
  expect_true(all(untangled(1:10, curve)))
})

# What Newton's method would still gain from a fit, by differences of fits that hold everything.
gain_left <- function(fit, refit) {
  logs <- log(hyperparameters(fit)$estimate)
  loss <- function(at) -c(logLik(refit(exp(at))))
  steps <- diag(0.01, length(logs))
  slopes <- apply(steps, 1, function(step) loss(logs + step) - loss(logs - step)) / 0.02
  curvature <- stats::optimHess(logs, loss, control = list(ndeps = diag(steps)))
  sum(slopes * solve(curvature, slopes)) / 2
}

test_that("sketched first steps lead to the exact maximum, in any order of the rows", {
  set.seed(1)
  hills <- data.frame(a = runif(1000), b = runif(1000))
  hills$y <- sin(9 * hills$a) * cos(7 * hills$b) + rnorm(1000, 0, 0.2)
  fit <- function(data, sd = NULL, lengthscale = NULL, noise_sd = NULL) {
    kernel <- k_rbf(sd = sd, lengthscale = lengthscale, ard = FALSE)
    gpr(y ~ a + b, data, kernel, noise_sd, "exact", integrate = FALSE)
  }
  found <- fit(hills)
  reversed <- fit(hills[1000:1, ])
  expect_close(hyperparameters(reversed)$estimate, hyperparameters(found)$estimate, 1e-6)
  expect_lt(gain_left(found, function(at) fit(hills, at[1], at[2], at[3])), 0.01)
})

test_that("a long smooth curve has the exact maximum, though only a grid is searched", {
  set.seed(1)
  curve <- data.frame(x = runif(25000))
  curve$y <- sin(12 * curve$x) + rnorm(25000, 0, 0.5)
  fit <- function(sd = NULL, lengthscale = NULL, noise_sd = NULL) {
    gpr(y ~ x, curve, k_matern(sd = sd, lengthscale = lengthscale), noise_sd, integrate = FALSE)
  }
  expect_lt(gain_left(fit(), function(at) fit(at[1], at[2], at[3])), 0.1)
})
