# Ordinary data that leave part of a model undetermined, and requests for nothing or for too much.

test_that("counts that are nearly or wholly zero give small forecasts", {
  skip_if_not_installed("generics")
  for (family in list(poisson(), family_negbin())) {
    for (y in list(c(0, 0, 0, 0, 0, 3, 0), c(1, numeric(9)), numeric(12))) {
      ahead <- generics::forecast(suppressWarnings(gpr(ts(y), family = family)), h = 3)
      expect_true(all(ahead$fit > 0 & ahead$fit < 3 & ahead$lwr == 0))
    }
  }
  none <- data.frame(x = 1:40, y = 0)
  for (fitter in list(blr, gpr)) {
    for (family in list(poisson(), binomial())) {
      expect_report(fit <- fitter(y ~ x, none, family = family), "no bound")
      # By the rule of three, a rate above 3 in 40 is ruled out.
      expect_lt(mean(fitted(fit)), 3 / 40)
    }
  }
})

cells <- subset(warpbreaks, !(wool == "A" & tension == "L"))
classical <- lm(breaks ~ wool * tension, cells)
aliased <- function(fit) {
  expect_report(value <- fit, "woolB:tensionH")
  value
}

test_that("an interaction with an empty cell is fitted as by lm()", {
  for (given in list(cells, data_chunks(split(cells, 1:3)))) {
    fit <- aliased(blr(breaks ~ wool * tension, given, prior_flat()))
    expect_close(list(coef(fit), sigma(fit)), list(coef(classical), sigma(classical)))
    expect_close(
      predict(fit, cells, interval = "prediction"),
      suppressWarnings(predict(classical, cells, interval = "prediction"))
    )
  }
  expect_report(predict(fit, warpbreaks[1, ]), "no data")
  expect_close(
    coef(expect_no_warning(add_observations(fit, cells[c(1, 40), ]))),
    coef(update(classical, data = cells[c(1:45, 1, 40), ]))
  )
  expect_refusal(add_observations(fit, warpbreaks[1, ]), "no data")
  expect_close(
    coef(aliased(blr(breaks ~ wool * tension, cells, prior_flat(), family = poisson()))),
    coef(glm(breaks ~ wool * tension, poisson(), cells)),
    1e-6
  )
  expect_close(
    predict(aliased(blr(
      cbind(breaks, root = sqrt(breaks)) ~ wool * tension,
      cells,
      prior_flat()
    )))[, 1],
    fitted(classical)
  )
  expect_refusal(blr(breaks ~ wool + I(wool == "A"), cells, prior_flat()), "collinear")
})

test_that("a process beside such an interaction is that beside its cells", {
  cells$x <- seq_len(nrow(cells)) %% 7
  fit <- aliased(gpr(breaks ~ wool * tension + k_rbf(x), cells, integrate = FALSE))
  cells$cell <- interaction(cells$wool, cells$tension, drop = TRUE)
  plain <- gpr(breaks ~ cell + k_rbf(x), cells, integrate = FALSE)
  expect_close(moments(fit, cells), moments(plain, cells), 1e-4)
  expect_close(cross_validate(fit, folds = 3)$mean, cross_validate(plain, folds = 3)$mean, 1e-4)
  skip_if_not_installed("emmeans")
  means <- function(fit) summary(emmeans::emmeans(fit, ~ wool * tension))$emmean
  expect_close(means(aliased(blr(breaks ~ wool * tension, cells, prior_flat()))), means(classical))
  expect_equal(is.na(means(fit)), is.na(means(classical)))
})

test_that("a level with only zeros is predicted as by glm()", {
  years <- data.frame(year = gl(4, 20), n = withr::with_seed(1, c(rpois(60, 2), numeric(20))))
  new <- data.frame(year = gl(4, 1))
  for (case in list(list(n ~ year, poisson()), list(n > 1 ~ year, binomial()))) {
    expect_report(fit <- blr(case[[1]], years, prior_flat(), family = case[[2]]), "year4")
    theirs <- predict(glm(case[[1]], case[[2]], years), new, type = "response")
    expect_lt(max(abs(predict(fit, new) - theirs)), 0.05)
    expect_true(all(simulate(fit, 50, seed = 1, newdata = new)[4, ] == 0))
    expect_true(all(is.finite(cross_validate(fit)$log_density)))
  }
})

test_that("a lone event near the end of an input leaves the means on the data's scale", {
  lone <- data.frame(x = c(1:58, 59.99, 60, 60.02), y = c(numeric(59), 1, 0), g = 1:61 %% 5)
  expect_report(fit <- gpr(y ~ x + (1 | g), lone, family = poisson()), "or nearly")
  expect_lt(max(fitted(fit)), 1)
  expect_report(fit <- blr(y ~ x, lone, prior_flat(), family = poisson()), "or nearly")
  expect_lt(max(fitted(fit)), 1)
})

test_that("ordered classes that an input separates are held by a weak prior", {
  for (seed in 1:6) {
    classes <- 3 + seed %% 3
    ranked <- data.frame(x = withr::with_seed(seed, rnorm(40 * seed)), g = 1:10)
    ranked$y <- cut(rank(ranked$x), classes, ordered_result = TRUE)
    expect_report(fit <- gpr(y ~ x + (1 | g), ranked, family = family_ordinal()), "separates")
    expect_report(blr(y ~ x, ranked, prior_flat(), family = family_ordinal()), "separates")
    expect_true(coef(fit)[["x"]] > 3 && coef(fit)[["x"]] < 200)
    expect_gt(mean(predict(fit, type = "class") == ranked$y), 0.9)
  }
  expect_output(print(summary(fit)), "Cut points")
})

test_that("every family draws at no rows, and at incomplete ones", {
  for (case in family_cases) {
    data <- family_data(case, 60)
    for (fitter in list(blr, preset("gpr", integrate = FALSE))) {
      fit <- fitter(y ~ x, data, family = case$family)
      expect_equal(dim(simulate(fit, 2, newdata = data[0, ])), c(0, 2))
      expect_true(all(is.na(simulate(fit, 2, newdata = data.frame(x = c(NA_real_, NA))))))
    }
  }
})

test_that("classes are drawn in blocks with the right chances, or refused", {
  data <- family_data(family_cases$ordinal)
  fit <- blr(y ~ x + b, data, family = family_ordinal())
  draws <- simulate(fit, 400, seed = 1, newdata = data[rep(1, 2000), ])
  expect_close(table(unlist(draws)) / 8e5, predict(fit, data[1, ]), 0.03)
  withr::local_options(woodbury.memory_limit = 0.001)
  expect_refusal(simulate(fit, 1, newdata = data[rep(1, 20000), ]), "memory|GB|MB")
})

test_that("an identifier is no response", {
  many <- data.frame(x = sin(1:3000), id = factor(1:3000))
  expect_refusal(gpr(id ~ x, many, family = family_categorical()), "identifier")
  expect_refusal(blr(ordered(id) ~ x, many, family = family_ordinal()), "identifier")
  expect_refusal(blr(id ~ x, many[1:80, ], family = family_categorical()), "identifier")
})
