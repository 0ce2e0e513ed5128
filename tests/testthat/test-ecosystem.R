data <- example_data()
flat <- blr(y ~ a + g, data, prior = prior_flat())
classical <- lm(y ~ a + g, data)
curved <- gpr(y ~ a + b, data)

test_that("tidy(), glance() and augment() agree with broom on lm()", {
  skip_if_not_installed("broom")
  ours <- broom::tidy(flat, conf.int = TRUE)
  expect_equal(ours, broom::tidy(classical, conf.int = TRUE)[names(ours)])
  expect_equal(
    broom::glance(flat)[c("sigma", "nobs")],
    broom::glance(classical)[c("sigma", "nobs")]
  )
  ours <- broom::augment(flat, newdata = data, se_fit = TRUE, interval = "prediction")
  expect_equal(
    ours,
    broom::augment(classical, newdata = data, se_fit = TRUE, interval = "prediction")[names(ours)],
    ignore_attr = TRUE
  )
  expect_close(broom::tidy(curved)$estimate, c(coef(curved), hyperparameters(curved)$estimate))
  expect_close(broom::augment(ppca(iris[1:4]), iris)[c(".dim1", ".dim2")], predict(ppca(iris[1:4])))
  expect_close(broom::tidy(ppca(iris[1:4]))$value, coef(ppca(iris[1:4])))
  for (action in c(na.omit, na.exclude)) {
    fit <- blr(Ozone ~ Wind, airquality, na.action = action)
    for (frame in list(broom::augment(fit), broom::augment(fit, airquality))) {
      expect_close(frame$.fitted + frame$.resid, frame$Ozone)
    }
  }
})

test_that("ggplot2 draws the package's own bands", {
  skip_if_not_installed("ggplot2")
  plot <- ggplot2::ggplot(data, ggplot2::aes(a, y)) +
    ggplot2::geom_smooth(method = gpr, formula = y ~ x)
  band <- ggplot2::layer_data(plot)
  fit <- gpr(y ~ a, data)
  expect_close(
    band[c("y", "ymin", "ymax")],
    predict(fit, list(a = band$x), interval = "credible"),
    1e-6
  )
  band <- ggplot2::layer_data(ggplot2::autoplot(fit), 2)
  expect_close(band$ymax, predict(fit, list(a = band$x), interval = "credible")[, "upr"])
  expect_equal(nlevels(ggplot2::layer_data(ggplot2::autoplot(curved))$PANEL), 2)
  expect_close(ggplot2::layer_data(ggplot2::autoplot(flat), 2)$x, coef(flat)[-1])
  expect_close(
    ggplot2::layer_data(ggplot2::autoplot(ppca(iris[1:4]), colour = iris$Species))[c("x", "y")],
    predict(ppca(iris[1:4]))
  )
})

test_that("emmeans agrees with lm()", {
  skip_if_not_installed("emmeans")
  formula <- log(mpg) ~ poly(wt, 2) + factor(cyl) * am + offset(log(gear))
  means <- lapply(
    list(blr(formula, mtcars, prior_flat()), do.call(lm, list(formula, mtcars))),
    function(fit) {
      as.data.frame(suppressMessages(emmeans::emmeans(fit, ~cyl, type = "response")))
    }
  )
  expect_close(means[[1]], means[[2]])
  expect_close(
    as.data.frame(pairs(emmeans::emmeans(flat, "g")))[-1],
    as.data.frame(pairs(emmeans::emmeans(classical, "g")))[-1]
  )
})

test_that("posterior gets draws of coefficients and of function values", {
  skip_if_not_installed("posterior")
  for (fit in list(flat, blr(y ~ a + g, data, solver = "dual"))) {
    draws <- posterior::as_draws(fit, ndraws = 4000, seed = 1)
    expect_equal(posterior::variables(draws)[1:4], names(coef(fit)))
    expect_close(t(apply(draws[, 1:4], 2, quantile, c(0.025, 0.975))), confint(fit), 0.05)
  }
  values <- posterior::as_draws(curved, newdata = data[1:2, ], seed = 1)
  expect_close(posterior::summarise_draws(values, "mean")$mean, predict(curved, data[1:2, ]), 0.02)
  expect_equal(posterior::ndraws(posterior::as_draws_df(flat)), 1000)
})

test_that("loo compares fits by their closed-form leave-one-out", {
  skip_if_not_installed("loo")
  table <- loo::loo_compare(list(curved = loo::loo(curved), flat = loo::loo(flat)))
  gaps <- cross_validate(flat)$log_density - cross_validate(curved)$log_density
  expect_close(table[2, c("elpd_diff", "se_diff")], c(sum(gaps), sqrt(60) * sd(gaps)))
  expect_output(print(loo::loo(flat)), "elpd_loo")
})

test_that("parsnip fits and predicts with the engine", {
  skip_if_not_installed("parsnip")
  fit <- parsnip::fit(
    parsnip::set_engine(parsnip::linear_reg(), "woodbury", prior = prior_flat()),
    y ~ a + g,
    data
  )
  expect_close(predict(fit, data)$.pred, fitted(classical))
  expect_close(
    predict(fit, data, type = "pred_int", level = 0.8),
    predict(classical, data, interval = "prediction", level = 0.8)[, -1]
  )
  expect_close(
    predict(fit, data, type = "conf_int"),
    predict(classical, data, interval = "confidence")[, -1]
  )
  from_columns <- parsnip::fit_xy(
    parsnip::linear_reg(engine = "woodbury"),
    data[c("a", "g")],
    data$y
  )
  expect_close(predict(from_columns, data)$.pred, fitted(blr(y ~ a + g, data)))
})

test_that("attaching the package masks nothing in R's own packages", {
  for (package in c(
    "base",
    "stats",
    "graphics",
    "grDevices",
    "utils",
    "methods",
    "MASS",
    "ggplot2",
    "tibble"
  )) {
    if (requireNamespace(package, quietly = TRUE)) {
      expect_length(intersect(getNamespaceExports("woodbury"), getNamespaceExports(package)), 0)
    }
  }
})

test_that("emmeans follows lm() in empty cells, weights, vcov., dates and offsets", {
  skip_if_not_installed("emmeans")
  cars <- transform(mtcars, am = factor(am), w = carb^2, day = as.Date("2020-01-01") + hp)
  gap <- subset(warpbreaks, !(wool == "B" & tension == "H"))
  expect_same <- function(ours, theirs, ...) {
    means <- function(fit) {
      suppressMessages(summary(emmeans::emmeans(fit, ...)))[c("emmean", "SE", "df")]
    }
    expect_close(means(ours), means(theirs))
  }
  expect_report(ours <- blr(breaks ~ wool * tension, gap, prior_flat()), "constant")
  expect_same(ours, lm(breaks ~ wool * tension, gap), ~wool)
  for (formula in c(mpg ~ factor(cyl) + am + day, mpg ~ am + wt + offset(log(hp)))) {
    ours <- blr(formula, cars, prior_flat(), weights = w)
    theirs <- do.call(lm, list(formula, cars, weights = cars$w))
    expect_same(ours, theirs, ~am, weights = "cells")
    expect_same(ours, theirs, ~am, weights = "proportional", data = cars)
    expect_same(ours, theirs, ~am, vcov. = 4 * vcov(theirs))
    expect_same(ours, theirs, ~am, offset = 0)
  }
})

test_that("each form of draws takes its arguments", {
  skip_if_not_installed("posterior")
  fit <- gpr(dist ~ speed, cars)
  want <- t(as.matrix(simulate(fit, 7, 1, cars[1:2, ], noise = TRUE)))
  for (form in c("array", "df", "list", "matrix", "rvars")) {
    convert <- getExportedValue("posterior", paste0("as_draws_", form))
    draws <- convert(fit, newdata = cars[1:2, ], ndraws = 7, seed = 1, noise = TRUE)
    expect_s3_class(draws, paste0("draws_", form))
    expect_close(unclass(posterior::as_draws_matrix(draws)), want)
    expect_refusal(convert(fit, n_draws = 7), "n_draws")
  }
})

test_that("loo knows the response, and weighs models", {
  skip_if_not_installed("loo")
  first <- blr(mpg ~ wt, mtcars)
  second <- gpr(mpg ~ hp, mtcars)
  loos <- list(first = loo::loo(first), second = loo::loo(second))
  expect_silent(loo::loo_compare(loos))
  expect_warning(loo::loo_compare(loos$first, loo::loo(blr(log(mpg) ~ wt, mtcars))), "same y")
  want <- loo::stacking_weights(sapply(list(first, second), \(x) cross_validate(x)$log_density))
  expect_close(loo::loo_model_weights(loos), want)
  expect_close(loo::loo_model_weights(first, second, method = "stacking"), want)
})

test_that("broom exponentiates, and refuses data that are not the fit's", {
  skip_if_not_installed("broom")
  fit <- blr(log(mpg) ~ wt, mtcars, prior_flat())
  columns <- c("estimate", "std.error", "conf.low", "conf.high")
  expect_close(
    broom::tidy(fit, conf.int = TRUE, exponentiate = TRUE)[columns],
    broom::tidy(glm(log(mpg) ~ wt, data = mtcars), exponentiate = TRUE)[columns[1:2]] |>
      cbind(exp(confint(lm(log(mpg) ~ wt, mtcars))))
  )
  expect_refusal(broom::tidy(fit, effects = "ran_pars", exponentiate = TRUE), "coefficients")
  expect_refusal(broom::augment(fit, data = mtcars[32:1, ]), "the data that were fitted")
})

test_that("parsnip gives standard errors", {
  skip_if_not_installed("parsnip")
  model <- parsnip::set_engine(parsnip::linear_reg(), "woodbury", prior = prior_flat())
  fit <- parsnip::fit(model, mpg ~ wt, mtcars)
  want <- predict(lm(mpg ~ wt, mtcars), mtcars[1:3, ], se.fit = TRUE)
  errors <- function(type) predict(fit, mtcars[1:3, ], type, std_error = TRUE)$.std_error
  expect_close(errors("conf_int"), want$se.fit)
  expect_close(errors("pred_int"), sqrt(want$se.fit^2 + want$residual.scale^2))
})

test_that("lmtest gives what it does for lm(), and agrees with confint() otherwise", {
  skip_if_not_installed("lmtest")
  ours <- blr(mpg ~ wt + factor(cyl), mtcars, prior_flat(), weights = carb)
  theirs <- lm(mpg ~ wt + factor(cyl), mtcars, weights = carb)
  for (test in list(lmtest::coeftest, lmtest::coefci, lmtest::lrtest, lmtest::waldtest)) {
    expect_close(test(ours), test(theirs))
  }
  expect_close(lmtest::waldtest(ours, "wt"), lmtest::waldtest(theirs, "wt"))
  expect_close(lmtest::bptest(ours)$p.value, lmtest::bptest(theirs)$p.value)
  shrunk <- blr(mpg ~ wt + hp, mtcars, integrate = FALSE)
  expect_close(lmtest::coefci(shrunk), confint(shrunk))
  expect_refusal(lmtest::lrtest(shrunk), "prior_flat")
})

test_that("classes reach parsnip, emmeans, broom and geom_smooth()", {
  for (package in c("parsnip", "emmeans", "generics", "ggplot2")) {
    skip_if_not_installed(package)
  }
  cars <- transform(mtcars, am = factor(am, labels = c("automatic", "manual")), vs = factor(vs))
  own <- blr(am ~ wt, cars, family = binomial())
  two <- parsnip::fit(parsnip::logistic_reg(engine = "woodbury"), am ~ wt, cars)
  expect_close(predict(two, cars, type = "prob")$.pred_manual, predict(own, cars))
  expect_equal(predict(two, cars)$.pred_class, unname(predict(own, cars, type = "class")))
  expect_close(
    predict(two, cars, type = "conf_int")$.pred_upper_manual,
    predict(own, cars, interval = "credible")[, "upr"]
  )
  several <- parsnip::fit(parsnip::multinom_reg(engine = "woodbury"), Species ~ ., iris)
  expect_close(predict(several, iris, type = "prob"), predict(several$fit, iris))
  expect_equal(generics::augment(several$fit)$.fitted, predict(several, iris)$.pred_class)
  means <- function(fit) summary(emmeans::emmeans(fit, ~vs, type = "response"))[c("prob", "SE")]
  expect_close(
    means(blr(am ~ vs, cars, prior_flat(), family = binomial())),
    means(glm(am ~ vs, binomial(), cars)),
    1e-4
  )
  smooth <- ggplot2::geom_smooth(
    method = blr,
    formula = y ~ x,
    method.args = list(family = binomial())
  )
  drawn <- ggplot2::layer_data(ggplot2::ggplot(mtcars, ggplot2::aes(wt, am)) + smooth)
  expect_close(
    drawn[c("y", "ymin", "ymax")],
    predict(own, list(wt = drawn$x), interval = "credible")
  )
})
