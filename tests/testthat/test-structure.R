# The solvers that use a model's structure, and the automatic choice between them.

series <- withr::with_seed(1, {
  data <- example_data(700)
  # Shuffled times, some tied and some far away.
  data$t <- c(round(runif(690, 0, 60), 2), 1e4 + 1:10)
  data$id <- factor(rep_len(1:70, 700))
  transform(data, y = y + sin(t) + 0.3 * sin(t / 9 + as.integer(id)))
})
later <- transform(
  example_data(6, seed = 2),
  t = c(-3, 7.77, 30, series$t[1], 70, 2e4),
  id = factor(66:71)
)

exact_models <- list(
  `state-space` = y ~ b + k_matern(t, name = "f"),
  `state-space` = y ~ k_matern(t, nu = 3 / 2, by = g, name = "f") + k_linear(t) + k_group(id),
  `state-space` = y ~ k_matern(t, name = "f", sd = 1, lengthscale = 3) *
    k_periodic(t, period = 6, lengthscale = 8) +
    k_matern(t, nu = 1 / 2),
  `block for each group` = y ~ g + k_rbf(a, b, by = id, name = "f"),
  `block for each group, with shared` = y ~ k_rbf(a, name = "f") + k_rq(t, by = id)
)

for (k in seq_along(exact_models)) {
  test_that(paste("structured model", k, "gives the dense solver's answers"), {
    fit <- gpr(exact_models[[k]], series, method = "exact", weights = w, integrate = FALSE)
    expect_output(print(fit), names(exact_models)[k])
    answers <- function(fit) {
      list(
        logLik(fit),
        vcov(fit),
        moments(fit, later),
        predict(fit, later, type = "joint"),
        predict(fit, later, type = "terms", se.fit = TRUE)[1:2],
        moments(fit, later, terms = "f", deriv = if (k > 3) "a" else "t"),
        cross_validate(fit)[2:4],
        moments(add_observations(fit, later), series[1:3, ])
      )
    }
    Map(expect_close, answers(fit), answers(made_dense(fit)), 1e-4)
    joint <- predict(fit, later, type = "joint")
    draws <- t(simulate(fit, 3000, seed = 1, newdata = later, noise = FALSE))
    expect_lt(max(abs(cov(draws) - joint$cov) / sqrt(outer(diag(joint$cov), diag(joint$cov)))), 0.1)
  })
}

test_that("a series has the dense formulas' evidence, with any noise", {
  kernel <- k_matern(nu = 3 / 2, sd = 1, lengthscale = 0.05)
  distinct <- series[!duplicated(series$t), ]
  prior <- function(x, z) dense_matern(x$t, z$t, 1, 0.05, 1.5)
  for (noise in c(0, 0.3)) {
    fit <- gpr(y ~ t, distinct, kernel = kernel, noise_sd = noise, weights = w)
    expect_s3_class(fit$model$method, "woodbury_series")
    covariance <- prior(distinct, distinct) + diag(noise^2 / distinct$w)
    want <- dense_posterior(covariance, distinct$y, prior(later, distinct), prior(later, later))
    expect_close(logLik(fit), want$evidence, 1e-7)
    expect_close(predict(fit, later, type = "joint"), want[1:2], 1e-6)
  }
})

test_that("changing noise and counts work on a series", {
  fits <- list(
    gpr(y ~ t, series, noise_sd = ~g, integrate = FALSE),
    gpr(round(exp(y)) ~ t, series, family = poisson(), integrate = FALSE)
  )
  for (fit in fits) {
    expect_s3_class(fit$model$method, "woodbury_series")
    dense <- made_dense(fit)
    expect_close(
      list(logLik(fit), moments(fit, later)),
      list(logLik(dense), moments(dense, later)),
      1e-4
    )
  }
})

large <- example_data(4100)
new <- example_data(30, seed = 2)

test_that("smooth terms go on a grid, which takes added rows and data in pieces", {
  skip_on_cran()
  formula <- y ~ g + k_matern(a, name = "a") + k_rbf(b)
  fit <- expect_silent(gpr(formula, large))
  expect_output(print(fit), "splines on a grid")
  dense <- made_dense(fit)
  expect_near(moments(fit, new), moments(dense, new), 0.05)
  expect_near(moments(fit, new, terms = "a"), moments(dense, new, terms = "a"), 0.05)
  beyond <- transform(new, a = a / 4 + 4)
  expect_near(
    moments(add_observations(fit, beyond), beyond),
    moments(add_observations(dense, beyond), beyond),
    0.05
  )
  many <- example_data(60000)
  whole <- gpr(formula, many)
  in_pieces <- gpr(formula, data_chunks(split(many, many$a %/% 1)))
  expect_output(print(in_pieces), "splines on a grid")
  expect_near(moments(in_pieces, new), moments(whole, new), 0.1)
})

test_that("a rough field under large noise keeps the exact bands", {
  skip_on_cran()
  withr::local_seed(1)
  large$y <- sin(9 * large$a) * cos(14 * large$w) + 0.4 * (large$g == "q") + rnorm(4100)
  fit <- expect_silent(gpr(
    y ~ k_matern(a, w, nu = 1 / 2, sd = 1, lengthscale = 2, name = "field") + (1 | g),
    large,
    integrate = FALSE
  ))
  expect_output(print(fit), "Vecchia")
  dense <- made_dense(fit)
  expect_near(moments(fit, new), moments(dense, new), 0.25)
  expect_near(moments(fit, new, terms = "field"), moments(dense, new, terms = "field"), 0.25)
})

test_that("structure finer than any grid goes to the exact series", {
  withr::local_seed(1)
  x <- sort(runif(4500))
  y <- cumsum(rnorm(4500, sd = sqrt(diff(c(0, x))))) + rnorm(4500, sd = 0.005)
  rough <- gpr(x, y, kernel = k_matern(nu = 1 / 2))
  expect_output(print(rough), "state-space")
  expect_close(sigma(rough) / 0.005, 1, 0.15)
  withr::local_options(woodbury.memory_limit = 1e-4)
  expect_refusal(update(rough), "GB")
})
