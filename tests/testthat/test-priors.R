# The median and the 95% limits of a density that is known on a grid.
grid_limits <- function(grid, logs) {
  mass <- cumsum(exp(logs - max(logs)))
  grid[findInterval(c(0.5, 0.025, 0.975) * max(mass), mass)]
}
limits_in <- function(fit, row) unlist(hyperparameters(fit)[row, c("estimate", "lwr", "upr")])

test_that("a group's SD under any density has the posterior of quadrature", {
  data <- withr::with_seed(1, data.frame(g = gl(10, 1), y = rnorm(10, sd = 2)))
  grid <- seq(0.002, 20, 0.002)
  evidence <- -(9 * log(1 + grid^2) + 9 * var(data$y) / (1 + grid^2)) / 2
  priors <- list(
    function(sd) dcauchy(sd, log = TRUE),
    function(sd) dexp(sd, 3, log = TRUE),
    function(sd) if (sd > 0.5 && sd < 1.5) 0 else -Inf
  )
  for (prior in priors) {
    fit <- gpr(y ~ k_group(g, sd = estimated(prior = prior)), data, noise_sd = 1)
    want <- grid_limits(grid, evidence + vapply(grid, prior, 0))
    expect_lt(max(abs(limits_in(fit, 1) - want)), 0.1 * (want[3] - want[2]))
    expect_close(fitted(update(fit)), fitted(fit))
  }
})

test_that("a density serves every kind of hyperparameter as two numbers do", {
  data <- transform(example_data(25), count = rep(c(0, 1, 9, 3, 20), 5))
  fitters <- list(
    function(given) gpr(y ~ k_rbf(a, b, lengthscale = given), data),
    function(given) gpr(y ~ a, data, noise_sd = given),
    function(given) blr(y ~ a + b, data, prior_normal(given)),
    function(given) blr(y ~ a + b, data, noise_sd = given),
    function(given) blr(y ~ a + b, data, prior_ard(), noise_sd = given),
    function(given) gpr(count ~ a, data, family = family_negbin(given))
  )
  density <- function(x) dlnorm(x, 0, log(2) / qnorm(0.975), log = TRUE)
  for (fitter in fitters) {
    got <- fitter(estimated(prior = density))
    want <- fitter(estimated(prior = c(0.5, 2)))
    expect_close(moments(got, data), moments(want, data), 0.03)
  }
})

test_that("a density that is none is refused", {
  fit_with <- function(...) gpr(dist ~ k_rbf(speed, sd = estimated(...)), cars)
  expect_refusal(fit_with(prior = function(sd) 0), "finite mass, or else `upper`")
  expect_lt(hyperparameters(fit_with(upper = 30, prior = function(sd) 0))$upr[1], 30.001)
  expect_refusal(fit_with(prior = function(sd) -Inf), "finite somewhere")
  expect_refusal(fit_with(prior = function(sd) c(1, 2)), "one log density")
  expect_refusal(fit_with(prior = function(sd) stop("planted")), "planted")
})

test_that("prior_ard() keeps or drops a factor whole, whichever level is first", {
  data <- transform(example_data(80), idle = gl(4, 1, 80), h = gl(8, 10))
  data$y <- data$y + (data$g == "q") - ave(data$y + (data$g == "q"), data$idle)
  other <- transform(data, g = relevel(g, "r"), idle = relevel(idle, "3"))
  for (model in c(y ~ a * g + idle, y ~ a * g + idle + (1 | h))) {
    for (integrate in c(TRUE, FALSE)) {
      answers <- function(own) moments(blr(model, own, prior_ard(), integrate = integrate), own)
      expect_close(answers(other), answers(data), 2e-3)
    }
  }
  fit <- blr(y ~ g + idle, data, prior_ard(), integrate = FALSE)
  expect_equal(unname(coef(fit)[4:6]), numeric(3))
  # The prior is the same for each level's departure from their mean.
  evidence <- function(size) {
    covariance <- size * outer(data$g, data$g, `==`) + diag(sigma(fit)^2, 80)
    dense_posterior(covariance, data$y, matrix(0, 1, 80), 0)$evidence
  }
  expect_close(
    logLik(fit),
    optimise(evidence, c(0, 10), maximum = TRUE, tol = 1e-8)$objective,
    1e-6
  )
})
