series <- withr::with_seed(1, data.frame(t = 1:400, y = sin(1:400 / 9) + rnorm(400, sd = 0.2)))
kernel <- k_rbf(sd = 1, lengthscale = 12)

test_that("inducing points follow the rows that are added", {
  want <- moments(gpr(y ~ t, series, kernel, 0.2), series)
  early <- series[1:250, ]
  for (data in list(early, data_chunks(split(early, 1:2)))) {
    fit <- gpr(y ~ t, data, kernel, 0.2, inducing(40))
    at_once <- add_observations(fit, series[251:400, ])
    in_steps <- Reduce(add_observations, split(series[251:400, ], rep(1:50, each = 3)), fit)
    for (grown in list(at_once, in_steps)) {
      got <- moments(grown, series)
      expect_lt(max(abs(got$mean - want$mean) / sqrt(want$epistemic)), 0.5)
      expect_close(got$epistemic, want$epistemic, 0.1)
    }
  }
  given <- gpr(y ~ t, early, kernel, 0.2, inducing(early[1:25 * 10, ]))
  expect_report(add_observations(given, series[350, ]), "beyond the inducing points")
})

test_that("a new group gets inducing points of its own", {
  data <- example_data()
  formula <- y ~ k_rbf(a, by = g, sd = 1, lengthscale = 1)
  fit <- gpr(formula, data[data$g != "r", ], noise_sd = 0.3, method = inducing(30))
  expect_close(
    moments(add_observations(fit, data[data$g == "r", ]), data),
    moments(gpr(formula, data, noise_sd = 0.3), data),
    0.01
  )
})

test_that("added rows are weighted as the fit's were", {
  data <- example_data()
  fit <- blr(y ~ a, data[1:50, ], weights = w / mean(w))
  expect_close(weights(add_observations(fit, data[51:60, ])), data$w / mean(data$w[1:50]))
  expect_refusal(add_observations(fit, data[51, c("a", "y")]), "`w` for its weights")
  outside <- data$w[1:50]
  expect_report(add_observations(update(fit, weights = outside), data[51, ]), "not from columns")
})

test_that("a column that was constant is reported when it starts to vary", {
  data <- transform(example_data(), b = c(rep(2, 59), 3))
  for (fitter in list(blr, gpr)) {
    fit <- fitter(y ~ a + b, data[1:50, ])
    expect_silent(add_observations(fit, data[51:59, ]))
    expect_report(add_observations(fit, data[60, ]), "`b` was constant")
  }
})
