# Sites by times, against the dense solver and dense formulas.

panel_data <- function(sites = 12, days = 70, seed = 1) {
  withr::local_seed(seed)
  at <- data.frame(site = factor(1:sites), east = runif(sites), north = runif(sites))
  data <- merge(at, data.frame(day = cumsum(runif(days, 0.2, 2))))
  # Gaps, and some readings twice.
  data <- data[sample(nrow(data), 0.9 * nrow(data), TRUE), ]
  data <- transform(data, u = runif(nrow(data)), w = runif(nrow(data), 0.5, 2))
  data$f <- sin(3 * data$east + data$day / 3) * cos(2 * data$north - data$day / 5)
  cbind(data, y = data$f + rnorm(nrow(data), 0, 0.3))
}
data <- panel_data()
# Known and new sites, on known days, between them and beyond.
new <- transform(
  data[1:8, ],
  east = east + c(0, 0.05),
  day = day + c(0, 0, 0.3, 0.3, 90, 90, -90, 0)
)

as_panel <- function(fit, local) {
  fit$model$method <- new_method("panel", local = local, slack = 1e-9, knots = 500)
  seal_fit(condition_on_rows(fit, active_rows(fit$rows)))
}

for (nu in c(0.5, 1.5, 2.5)) {
  test_that(paste("a panel has the dense formulas' posterior, for nu =", nu), {
    kernel <- k_matern(east, north, sd = 1.2, lengthscale = 0.4) *
      k_matern(day, nu = nu, sd = 1, lengthscale = 6)
    fit <- gpr(y ~ east + north + day, data, kernel, noise_sd = 0.3, weights = w)
    expect_output(print(fit), "Kalman filter over the sites")
    prior <- function(a, b) {
      dense_matern(a[2:3], b[2:3], 1.2, 0.4) * dense_matern(a$day, b$day, 1, 6, nu)
    }
    covariance <- prior(data, data) + diag(0.09 / data$w)
    want <- dense_posterior(covariance, data$y, prior(new, data), prior(new, new))
    joint <- predict(fit, new, type = "joint")
    expect_close(c(joint$mean, joint$cov, logLik(fit)), want[c("mean", "cov", "evidence")], 1e-6)
    expect_close(moments(fit, new)$epistemic, diag(want$cov), 1e-6)
    draws <- t(simulate(fit, 5000, seed = 1, newdata = new, noise = FALSE))
    expect_close(apply(draws, 2, var) / diag(want$cov), rep(1, 8), 0.05)
    expect_lt(max(abs(cor(draws) - cov2cor(want$cov))), 0.06)
  })
}

test_that("several products, with terms on top, answer as the dense solver does", {
  fit <- gpr(
    y ~ k_rbf(east, north, sd = 1, lengthscale = 0.5) *
      k_matern(day, nu = 3 / 2, lengthscale = 5) +
      k_matern(day, sd = 0.5, lengthscale = 9) +
      k_matern(day, nu = 3 / 2, by = site, sd = 0.2, lengthscale = 2) +
      k_rbf(u, sd = 1, lengthscale = 1),
    data,
    noise_sd = 0.3
  )
  answers <- function(fit) {
    list(
      moments(fit, new),
      predict(fit, new, type = "terms", se.fit = TRUE)[1:2],
      predict(fit, new, combine = ~site, se.fit = TRUE)[1:2],
      predict(fit, new, deriv = "day", se.fit = TRUE)[1:2],
      predict(fit, new, deriv = "east", type = "joint")$cov,
      cross_validate(fit)$log_density
    )
  }
  Map(expect_close, answers(as_panel(fit, c(1, 1, 1, 0))), answers(made_dense(fit)), 1e-4)
})

test_that("a panel's gradient and information are the dense solver's", {
  few <- panel_data(5, 12)
  line <- list(2, c(1, 3), c(2, 4), c(3, 5), 4)
  formulas <- c(
    y ~ k_matern(east, north) * k_matern(day, nu = 1 / 2) + k_matern(day, nu = 3 / 2),
    y ~ k_graph(site, line) * k_matern(day) + k_matern(day, nu = 1 / 2, by = site)
  )
  for (formula in formulas) {
    fit <- gpr(formula, few, integrate = FALSE)
    fit$model$covariance$values[] <- seq(0.5, 2, length.out = length(fit$model$covariance$values))
    free <- seq_along(fit$model$covariance$values)
    score <- function(fit) score_of(fit, free)[c("value", "gradient", "information")]
    expect_close(score(as_panel(fit, c(1, 1))), score(made_dense(fit)), 1e-6)
  }
})

test_that("counts at stations are learnt and forecast with honest bands", {
  skip_on_cran()
  many <- panel_data(30, 200)
  many$y <- withr::with_seed(1, rpois(nrow(many), exp(1 + many$f)))
  formula <- y ~ k_matern(east, north) * k_matern(day, nu = 3 / 2)
  fit <- gpr(formula, many[-(1:500), ], family = poisson())
  band <- predict(fit, many[1:500, ], type = "link", interval = "credible")
  expect_gt(mean(band[, "lwr"] < 1 + many$f[1:500] & band[, "upr"] > 1 + many$f[1:500]), 0.9)
  expect_lt(sd(band[, "fit"] - many$f[1:500]), sd(many$f) / 2)
})

on_sites_by_times <- function(fit, time, columns) {
  inputs <- kernel_inputs(fit$model$covariance, fit$rows)
  grid <- list(
    sites = inputs[1, , drop = FALSE],
    times = inputs[1, time],
    columns = columns,
    time = time
  )
  forms <- c(list(grid), rep(list(list()), length(fit$model$covariance$products) - 1))
  grown <- core(core_grow_forms, fit$model$covariance, forms, inputs)
  fit$model$method <- as_method_value(c(name = "terms", grown))
  seal_fit(condition_on_rows(fit, fit$rows))
}

test_that("a chain of sites in the sparse solver answers as the dense solver does", {
  few <- transform(panel_data(6, 25), g = factor(seq_along(y) %% 7))
  later <- transform(
    few[1:8, ],
    east = east + c(0, 0.05),
    day = day + c(0, 0, 0.3, 0.3, 9, 9, -9, 0)
  )
  formulas <- c(
    y ~ k_matern(day, nu = 1 / 2) * k_matern(east, north) + (1 | g),
    y ~ k_matern(day, nu = 1 / 2) * k_rbf(east, north) * k_linear(u, w) + (u | g)
  )
  for (formula in formulas) {
    fit <- gpr(formula, few, method = "exact", integrate = FALSE)
    free <- which(fit$model$covariance$free)
    fit$model$covariance$values[free] <- seq(1.5, 0.4, length.out = length(free))
    fit <- on_sites_by_times(fit, 1, 2:3)
    expect_output(print(fit), "exact, a Markov chain of 6 sites by 25 times")
    answers <- function(fit) {
      list(
        score_of(fit, free)[c("value", "gradient", "information")],
        moments(fit, later),
        predict(fit, later, type = "joint")$cov,
        predict(fit, later, type = "terms", se.fit = TRUE)[1:2],
        predict(fit, later, deriv = "east", type = "joint")$cov,
        predict(fit, later, deriv = "east"),
        predict(fit, later, combine = ~site, se.fit = TRUE)[1:2],
        cross_validate(fit)$log_density
      )
    }
    Map(expect_close, answers(fit), answers(made_dense(fit)), 1e-5)
    draws <- simulate(fit, 5000, seed = 1, newdata = later, noise = FALSE)
    expect_close(apply(draws, 1, var) / moments(fit, later)$epistemic, rep(1, 8), 0.06)
  }
})

test_that("counts at stations beside a curve get that chain, and show a quick cycle", {
  withr::local_seed(2)
  counts <- panel_data(10, 300)
  counts$f <- 0.6 * sin(4 * counts$east) * sin(counts$day)
  counts$y <- rpois(nrow(counts), exp(counts$f + sin(5 * counts$u)))
  fit <- gpr(
    y ~ k_matern(east, north) * k_matern(day, nu = 1 / 2) + k_rbf(u),
    counts,
    family = poisson
  )
  expect_output(print(fit), "a Markov chain of 10 sites")
  bands <- predict(fit, type = "terms", interval = "credible")
  truth <- counts$f - mean(counts$f)
  expect_gt(mean(truth > bands$lwr[, 1] & truth < bands$upr[, 1]), 0.9)
  expect_gt(cor(bands$fit[, 1], truth), 0.5)
  more <- add_observations(fit, transform(counts[1:3, ], east = 0.5, day = day + 0.1))
  expect_equal(nobs(more), nrow(counts) + 3)
  expect_close(predict(more, counts[4:9, ]), predict(fit, counts[4:9, ]), 0.1)
})
