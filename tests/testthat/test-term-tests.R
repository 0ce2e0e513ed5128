plants <- transform(as.data.frame(CO2), Plant = factor(Plant, ordered = FALSE))[-c(1:3, 30), ]
p_values <- function(fit, ...) drop1(fit, ...)[["Pr(>F)"]]

test_that("degrees of freedom and tests are lmerTest's", {
  skip_if_not_installed("lmerTest")
  cases <- list(
    list(uptake ~ Type * Treatment + log(conc) + (1 | Plant), plants),
    list(Reaction ~ Days + (Days | Subject), lme4::sleepstudy),
    list(score ~ Machine + (1 | Worker / Machine), as.data.frame(nlme::Machines))
  )
  for (case in cases) {
    fit <- gpr(case[[1]], case[[2]], integrate = FALSE)
    theirs <- do.call(lmerTest::lmer, case)
    want <- coef(summary(theirs))
    expect_close(
      coef(summary(fit))[, c("df", "statistic")] / want[, 3:4],
      1 + 0 * want[, 3:4],
      0.02
    )
    expect_close(confint(fit)[, 2], want[, 1] + qt(0.975, want[, "df"]) * want[, 2], 2e-3)
    tests <- anova(theirs, type = 2)
    expect_close(anova(fit)[rownames(tests), 2:3] / tests[4:5], 1 + 0 * tests[4:5], 0.03)
  }
})

test_that("emmeans has the design's degrees of freedom, beside a smooth too", {
  skip_if_not_installed("emmeans")
  for (model in c(uptake ~ Type + log(conc) + (1 | Plant), uptake ~ Type + s(conc) + (1 | Plant))) {
    fit <- gpr(model, plants)
    contrast <- summary(pairs(emmeans::emmeans(fit, "Type")))
    expect_close(contrast$df, coef(summary(fit))[2, "df"], 0.01)
    expect_close(contrast$df, 10, 0.05)
  }
})

test_that("an integrated fit's p agrees with its interval", {
  data <- withr::with_seed(
    1,
    data.frame(g = gl(8, 6), x = rep(0:1, each = 24), y = rnorm(8)[gl(8, 6)] + rnorm(48) / 2)
  )
  table <- coef(summary(gpr(y ~ x + (1 | g), data)))
  reach <- qt(0.975, table[, "df"]) * table[, "estimate"] / table[, "statistic"]
  expect_close(reach / (table[, "upr"] - table[, "estimate"]), c(1, 1), 0.1)
})

test_that("no test depends on the contrasts, or on where a number has its zero", {
  model <- uptake ~ Type * Treatment * level + k_matern(conc, by = Type) + (1 | Plant)
  plants$level <- withr::with_seed(1, rnorm(nrow(plants)))
  other <- transform(plants, Type = relevel(Type, "Mississippi"), level = level + 10)
  contrasts(other$Treatment) <- contr.sum(2)
  tests <- function(data) as.matrix(anova(gpr(model, data, integrate = FALSE)))[, 1:3]
  expect_close(tests(other), tests(plants), 0.01)
})

test_that("a group's test is that of a balanced analysis of variance", {
  data <- withr::with_seed(
    2,
    data.frame(g = gl(7, 5), y = rnorm(7, sd = 0.6)[gl(7, 5)] + rnorm(35))
  )
  got <- anova(gpr(y ~ (1 | g), data, integrate = FALSE))
  want <- anova(lm(y ~ g, data))
  expect_close(got[-1], c(28, want[1, 4:5]), 1e-3)
  expect_close(got$Df, 6 * (1 - 1 / want[1, 4]), 1e-3)
  expect_equal(p_values(gpr(y ~ (1 | g), transform(data, y = y - ave(y, g)))), 1)
})

test_that("effective degrees of freedom are the trace of a term's part of the hat matrix", {
  data <- example_data()
  fit <- gpr(y ~ k_rbf(a, sd = 1, lengthscale = 0.7) + k_group(g, sd = 0.4), data, noise_sd = 0.5)
  parts <- list(dense_rbf(data$a, data$a, 1, 0.7), 0.16 * outer(data$g, data$g, `==`))
  inverse <- solve(parts[[1]] + parts[[2]] + diag(0.25, nrow(data)))
  projected <- inverse - tcrossprod(rowSums(inverse)) / sum(inverse)
  expect_close(anova(fit)$Df, vapply(parts, function(own) sum(own * projected), 0), 1e-6)
  expect_close(summary(fit)$terms$edf, anova(fit)$Df)
})

test_that("a smooth's test has its size, and finds broad and fine shapes", {
  draw <- function(seed, shape, family = gaussian()) {
    data <- withr::with_seed(seed, {
      data <- data.frame(x = runif(120), z = runif(120))
      f <- sinpi(2 * data$x) + shape(data$z)
      transform(data, y = if (family$family == "poisson") rpois(120, exp(f)) else f + rnorm(120))
    })
    p_values(gpr(y ~ s(x) + s(z), data, family = family), "k_matern(z)")
  }
  absent <- c(vapply(1:40, draw, 0, function(z) 0), vapply(1:20, draw, 0, function(z) 0, poisson()))
  expect_gt(ks.test(absent, "punif")$p.value, 0.01)
  expect_lt(draw(1, function(z) 2 * z), 1e-4)
  expect_lt(draw(1, function(z) 1.5 * sinpi(14 * z)), 1e-4)
})

test_that("a kernel in many inputs is tested by its evidence", {
  x <- withr::with_seed(1, matrix(runif(2400), 300))
  noise <- withr::with_seed(2, rnorm(300))
  kernel <- k_matern(nu = 1 / 2, ard = FALSE)
  expect_lt(p_values(gpr(x, 3 * x[, 1] * x[, 2] + noise, kernel = kernel)), 1e-4)
  expect_gt(p_values(gpr(x, noise, kernel = kernel)), 0.05)
})

test_that("a test that cannot be made is NA, with its reason", {
  data <- transform(example_data(), one = 1, twin = g)
  reason <- function(...) {
    table <- suppressWarnings(anova(gpr(...)))
    expect_true(anyNA(table[["Pr(>F)"]]))
    paste(attr(table, "heading"), collapse = " ")
  }
  expect_match(reason(y ~ one + k_rbf(a), data), "`one` has no test: it is constant")
  expect_match(reason(y ~ k_rbf(a) + k_group(g, sd = 1), data), "SD is held")
  expect_match(reason(y ~ g + (1 | twin), data), "leave nothing")
  expect_match(reason(y ~ g + k_rbf(as.integer(g)), data), "leave nothing")
  expect_match(reason(y ~ b + k_rbf(a), data_chunks(split(data, data$g))), "does not keep")
  expect_match(reason(y ~ k_matern(a), data, noise_sd = 0), "no noise")
})

test_that("drop1() takes a scope, and is lm()'s under a flat prior", {
  fit <- gpr(uptake ~ Type + k_matern(conc) + (1 | Plant), plants)
  expect_equal(drop1(fit, ~ Type + (1 | Plant)), anova(fit)[c(1, 3), ], ignore_attr = TRUE)
  expect_refusal(drop1(fit, "conc"), "among the terms")
  expect_refusal(drop1(fit, test = "Chisq"), "`test`")
  expect_close(
    drop1(blr(mpg ~ wt + hp, mtcars, prior_flat())),
    drop1(lm(mpg ~ wt + hp, mtcars), test = "F")
  )
})

test_that("summary() names smooths that can hardly be told apart", {
  data <- withr::with_seed(
    1,
    data.frame(x = runif(200), z = runif(200), jitter = rnorm(200), noise = rnorm(200))
  )
  data <- transform(data, near = x^2 + jitter / 100, y = sinpi(x) + noise / 3)
  notes <- summary(gpr(y ~ s(x) + s(near) + s(z), data))$trouble
  expect_length(notes, 1)
  expect_match(notes, "`k_matern(x)` and `k_matern(near)`", fixed = TRUE)
})
