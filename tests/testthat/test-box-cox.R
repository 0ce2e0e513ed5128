positive <- transform(example_data(80), y = (1 + 0.25 * (y + 2))^4)
new <- transform(example_data(4, 2), y = 1:4)

test_that("a held power is the transformed model, with its Jacobian", {
  for (power in c(0, 0.5, -0.5)) {
    for (fitter in list(blr, gpr)) {
      fit <- fitter(y ~ a + b, positive, family = family_box_cox(power), integrate = FALSE)
      to <- function(y) if (power == 0) log(y) else (y^power - 1) / power
      from <- function(z) if (power == 0) exp(z) else (1 + power * z)^(1 / power)
      plain <- fitter(y ~ a + b, transform(positive, y = to(y)), integrate = FALSE)
      expect_close(logLik(fit), logLik(plain) + (power - 1) * sum(log(positive$y)), 1e-6)
      expect_close(
        log_density(fit, new),
        log_density(plain, transform(new, y = to(y))) + (power - 1) * log(new$y),
        1e-5
      )
      expect_close(predict(fit, new, type = "link"), predict(plain, new), 1e-5)
      expect_close(predict(fit, new, type = "terms"), predict(plain, new, type = "terms"), 1e-5)
      limits <- predict(fit, new, interval = "prediction", level = 0.8)[, -1]
      expect_close(
        limits,
        from(predict(plain, new, interval = "prediction", level = 0.8)[, -1]),
        1e-5
      )
      expect_close(
        cross_validate(fit)$log_density,
        cross_validate(plain)$log_density + (power - 1) * log(positive$y),
        1e-5
      )
      expect_close(anova(fit)$`Pr(>F)`, anova(plain)$`Pr(>F)`, 1e-4)
      draws <- as.matrix(simulate(fit, 4000, seed = 1, newdata = new))
      expect_close(rowMeans(draws), predict(fit, new), 0.05)
    }
  }
  at <- moments(blr(log(y) ~ a + b, positive, integrate = FALSE), new)
  logs <- blr(y ~ a + b, positive, family = family_box_cox(0), integrate = FALSE)
  expect_close(predict(logs, new), exp(at$mean + at$variance / 2), 1e-5)
})

test_that("the power is learnt as by boxcox(), in any units", {
  skip_if_not_installed("MASS")
  profile <- MASS::boxcox(
    Volume ~ Girth + Height,
    data = trees,
    lambda = 0:600 / 1e3,
    plotit = FALSE
  )
  for (unit in c(1, 1e6)) {
    fit <- blr(I(unit * Volume) ~ Girth + Height, trees, prior_flat(), family = family_box_cox())
    row <- hyperparameters(fit)[2, ]
    expect_close(row$estimate, profile$x[which.max(profile$y)], 0.02)
    expect_close(row[c("lwr", "upr")], range(profile$x[profile$y > max(profile$y) - 1.92]), 0.15)
  }
  expect_equal(attr(logLik(fit), "df"), attr(logLik(update(fit, family = gaussian())), "df") + 1)
})

test_that("a fit with a learnt power answers on the response's scale throughout", {
  fit <- gpr(y ~ b + k_matern(a) + (1 | g), positive, family = family_box_cox())
  expect_lt(abs(fit$design$power$value - 0.25), 0.25)
  expect_gt(logLik(fit), logLik(update(fit, family = gaussian())) + 10)
  expect_close(fitted(fit) + residuals(fit), positive$y)
  expect_close(model.frame(fit)$y, positive$y)
  expect_close(sd(residuals(fit, "quantile")), 1, 0.2)
  expect_close(sd(residuals(fit, "pearson")), sigma(fit), 0.2)
  expect_close(predict(fit, new, combine = rbind(rep(1, 4))), sum(predict(fit, new)))
  limit <- predict(fit, new, interval = "prediction")[, "upr"]
  above <- predict(fit, new, type = "exceedance", threshold = limit, noise = TRUE)
  expect_close(above, rep(0.025, 4), 0.02)
  expect_equal(dim(parameter_draws(fit, 5)), c(6, 5))
  expect_true(all(is.finite(residuals(update(fit, weights = c(0, rep(1, 79)))))))
  expect_equal(nobs(add_observations(fit, new)), 84)
  held <- cross_validate(fit, update(fit, family = gaussian()), folds = 3, refit = TRUE)
  expect_equal(which.max(summary(held)$log_density), 1)
  expect_output(print(summary(fit)), "Box-Cox, power 0")
  withr::local_pdf(NULL)
  for (which in c("terms", "qq")) {
    expect_silent(plot(fit, which = which))
  }
  expect_silent(plot(fit))
})

test_that("what has no power is refused", {
  zero <- replace(positive, "y", list(replace(positive$y, 7, 0)))
  expect_refusal(gpr(y ~ a, zero, family = family_box_cox()), "positive, but is 0 in row 7")
  fit <- blr(y ~ a, positive, family = "box_cox")
  expect_refusal(add_observations(fit, zero), "positive")
  expect_refusal(log_density(fit, zero), "positive")
  expect_refusal(predict(fit, new, deriv = "a"), "link")
  expect_refusal(blr(cbind(y, w) ~ a, positive, family = family_box_cox()), "one response")
  expect_refusal(blr(y ~ a, data_chunks(list(positive)), family = family_box_cox()), "memory")
  expect_refusal(family_box_cox(9), "power")
})

test_that("summary() names a changing spread or a serial correlation, and is otherwise quiet", {
  notes <- function(fit) paste(summary(fit)$trouble, collapse = " ")
  set.seed(1)
  d <- data.frame(day = 1:200, x = runif(200), z = runif(200))
  expect_match(notes(blr(exp(3 * x + rnorm(200, 0, 0.3)) ~ exp(3 * x) + z, d)), "family_box_cox")
  expect_match(notes(blr(x + rnorm(200) * z ~ x + z, d)), "with `z`. Try `noise_sd = ~z`")
  d$y <- d$x + c(arima.sim(list(ar = 0.7), 200))
  expect_match(notes(blr(y ~ x + day, d)), "k_matern\\(day, nu = 1/2\\)")
  expect_equal(notes(gpr(y ~ x + k_matern(day, nu = 1 / 2), d)), "")
  said <- replicate(60, grepl("residuals", notes(blr(y ~ ., transform(d, y = x + rt(200, 5))))))
  expect_lte(sum(said), 4)
})
