counts <- withr::with_seed(1, {
  data <- data.frame(x = runif(60, 0, 4), g = factor(c("p", "q", "r")), time = runif(60, 0.5, 2))
  transform(data, y = rpois(60, time * exp(1 + sin(2 * x) + 0.4 * (g == "q"))))
})
new <- data.frame(x = c(0.5, 2.2, 6), g = c("p", "q", "r"), time = c(1, 2, 0.5), y = c(4, 0, 9))

# The average of `value(f)` under a normal, by a fine sum.
over_normal <- function(value, mean, sd) {
  z <- seq(-9, 9, 0.005)
  mapply(function(mean, sd) sum(value(mean + sd * z) * dnorm(z)) * 0.005, mean, sd)
}

test_that("the posterior and evidence are those of a sum over a grid", {
  few <- data.frame(x = 0:1, y = c(0, 6))
  prior <- dense_rbf(few$x, few$x, 1.5, 1)
  grid <- as.matrix(expand.grid(seq(-9, 6, 0.03), seq(-9, 6, 0.03)))
  mass <- dpois(0, exp(grid[, 1])) *
    dpois(6, exp(grid[, 2])) *
    0.03^2 *
    exp(-rowSums(grid %*% solve(prior) * grid) / 2) /
    sqrt(det(2 * pi * prior))
  means <- colSums(mass * grid) / sum(mass)
  sds <- sqrt(colSums(mass * grid^2) / sum(mass) - means^2)
  columns <- t(chol(prior))
  fits <- list(
    gpr(y ~ 0 + k_rbf(x, sd = 1.5, lengthscale = 1), few, family = poisson()),
    blr(columns, few$y, FALSE, prior = prior_normal(1), family = poisson()),
    blr(columns, few$y, FALSE, prior = prior_normal(1), family = poisson(), solver = "dual")
  )
  for (fit in fits) {
    at <- predict(fit, type = "link", se.fit = TRUE)
    expect_lt(max(abs(at$fit - means) / sds), 0.005)
    expect_close(at$se.fit, sds, 0.01)
    expect_close(logLik(fit), log(sum(mass)), 0.001)
    expect_equal(attr(logLik(fit), "kind"), "approximation")
  }
})

test_that("a flat prior gives glm(), with offsets and weights", {
  formula <- y ~ x + g + offset(log(time))
  fit <- blr(formula, counts, prior_flat(), weights = 1 + (x > 2), family = poisson)
  want <- glm(formula, poisson(), counts, weights = 1 + (x > 2), epsilon = 1e-12)
  expect_close(list(coef(fit), vcov(fit)), list(coef(want), vcov(want)), 1e-5)
  expect_close(predict(fit, new, type = "link"), predict(want, new), 1e-5)
  expect_equal(family(fit)[c("family", "link")], family(want)[c("family", "link")])
  expect_equal(nrow(hyperparameters(fit)), 0)
  expect_output(print(summary(fit)), "poisson, log link")
})

test_that("a linear kernel gives blr() in both forms, and the search finds the maximum", {
  linear <- blr(y ~ x + time, counts, family = "poisson", integrate = FALSE)
  want <- moments(linear, new)
  expect_close(moments(update(linear, solver = "dual"), new), want, 1e-4)
  sd <- hyperparameters(linear)$estimate
  kernel <- k_linear(sd = sd, standardize = TRUE)
  expect_close(moments(gpr(y ~ x + time, counts, kernel, family = poisson()), new), want, 1e-4)
  evidence <- function(at) {
    held <- k_matern(sd = exp(at[1]), lengthscale = exp(at[2]))
    c(logLik(gpr(y ~ x, counts, held, family = poisson())))
  }
  best <- log(hyperparameters(gpr(y ~ x, counts, family = poisson(), integrate = FALSE))$estimate)
  expect_lt(max(abs(finite_differences(evidence, best, 1e-3))), 0.005)
})

models <- c(regressions[c("blr, primal", "blr, dual", "blr, flat", "blr, ARD", "gpr, exact")])
for (name in names(models)) {
  fit <- models[[name]](
    y ~ x + g + offset(log(time)),
    counts,
    family = poisson(),
    integrate = FALSE
  )
  link <- predict(fit, new, type = "link", se.fit = TRUE)
  # The ceiling has a test of its own.
  fit$design$largest <- Inf

  test_that(paste(name, "predicts counts from its normal function"), {
    over <- function(value) over_normal(value, link$fit, link$se.fit)
    mean <- over(exp)
    at <- moments(fit, new)
    expect_close(at[-2], list(mean, over(function(f) exp(2 * f)) - mean^2, mean), 1e-6)
    expect_close(predict(fit, transform(new, time = 3 * time)), 3 * mean, 1e-6)
    expect_close(
      predict(fit, new, interval = "credible")[, "upr"],
      exp(link$fit + qnorm(0.975) * link$se.fit)
    )
    probabilities <- sapply(0:150, function(count) over(function(f) dpois(count, exp(f))))
    expect_close(log_density(fit, new), log(probabilities[cbind(1:3, new$y + 1)]), 1e-6)
    limits <- t(apply(probabilities, 1, function(own) {
      colSums(outer(cumsum(own), c(0.05, 0.95), `<`))
    }))
    expect_close(predict(fit, new, interval = "prediction", level = 0.9)[, -1], limits)
    draws <- as.matrix(simulate(fit, 4000, seed = 1, newdata = new))
    expect_equal(draws, round(draws))
    expect_lt(max(abs(rowMeans(draws) - mean) / sqrt(at$variance / 4000)), 4)
    expect_close(residuals(fit, "pearson"), (counts$y - fitted(fit)) / sqrt(fitted(fit)))
  })

  test_that(paste(name, "leaves counts out, and takes new ones"), {
    left_out <- cross_validate(fit)
    refitted <- cross_validate(fit, folds = 60)
    expect_lt(mean(abs(left_out$log_density - refitted$log_density)), 0.02)
    expect_true(is.na(summary(left_out)$crps[1]))
    whole <- add_observations(fit, new)
    expect_close(
      moments(add_observations(add_observations(fit, new[1, ]), new[-1, ]), new),
      moments(whole, new),
      1e-4
    )
    expect_gt(log_density(whole, new)[3], log_density(fit, new)[3])
    withr::local_pdf(NULL)
    expect_gte(min(plot(fit, which = "fit")$lwr), 0)
    expect_silent(plot(fit, which = "diagnostics"))
  })
}

test_that("counts from none to a million are fitted", {
  set.seed(1)
  wide <- data.frame(x = 1:80, y = rpois(80, exp(seq(-4, 14, length.out = 80))))
  for (model in list(blr, gpr)) {
    fit <- expect_silent(model(y ~ x, wide, family = poisson()))
    expect_close(predict(fit, wide[80, ]), exp(14), 0.005)
    expect_close(fitted(model(y ~ x, transform(wide, y = 3), family = poisson())), rep(3, 80), 0.01)
  }
})

test_that("a mixture's moments, limits and density are those of its components together", {
  at <- list(mean = cbind(c(0, 1), c(2, 1.5)), variance = cbind(c(1, 0.2), c(0.3, 0.1)))
  shares <- c(0.3, 0.7)
  mixed <- function(values) c(matrix(values, 2) %*% shares)
  normal <- new_predictive(at, "gaussian", 0.5, Inf, shares)
  centre <- mixed(at$mean)
  expect_close(
    predictive_moments(normal)[-2],
    list(centre, mixed(at$variance + at$mean^2) - centre^2, c(0.5, 0.5))
  )
  sds <- sqrt(at$variance + 0.5)
  expect_close(
    predictive_log_density(normal, list(response = 1:2)),
    log(mixed(dnorm(1:2, at$mean, sds)))
  )
  expect_close(
    mixed(pnorm(predictive_limits(normal, 0.8, TRUE)[, "upr"], at$mean, sds)),
    c(0.9, 0.9)
  )
  upper <- predictive_limits(new_predictive(at, "poisson", 1, Inf, shares), 0.8, TRUE)[1, "upr"]
  below <- function(count) {
    sum(
      shares * over_normal(function(f) ppois(count, exp(f)), at$mean[1, ], sqrt(at$variance[1, ]))
    )
  }
  expect_true(below(upper) >= 0.9 && below(upper - 1) < 0.9)
})

test_that("log_density() of a Gaussian fit is normal, a row at a time", {
  data <- example_data()
  for (model in regressions) {
    fit <- model(y ~ a + b, data, integrate = FALSE)
    at <- moments(fit, data[1:4, ], weights = ~w)
    want <- dnorm(data$y[1:4], at$mean, sqrt(at$variance), log = TRUE)
    gappy <- transform(data[1:4, ], y = replace(y, 2, NA))
    expect_close(log_density(fit, gappy, weights = ~w), replace(want, 2, NA))
  }
  expect_refusal(log_density(fit, data["a"]), "`b`")
  expect_refusal(log_density(fit, data[c("a", "b")]), "`y`")
})
