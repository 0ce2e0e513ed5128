# Responses as users have them, hard ones and impossible ones.

data <- withr::with_seed(1, {
  data <- data.frame(x = runif(90, 0, 4), u = rnorm(90), g = factor(c("p", "q", "r")))
  transform(data, y = rpois(90, exp(1 + sin(x))), is = runif(90) < plogis(x - 2))
})

test_that("two classes may be typed in any form", {
  want <- predict(blr(is ~ x, data, family = binomial()), data)
  forms <- expression(
    is + 0,
    factor(is, c(FALSE, TRUE, NA)),
    ifelse(is, "yes", "no"),
    cbind(is + 0, 1 - is)
  )
  for (form in forms) {
    fit <- blr(as.formula(call("~", form, quote(x))), data, family = "binomial")
    expect_close(predict(fit, data), want)
    expect_close(log_density(fit, data), log(ifelse(data$is, want, 1 - want)), 1e-6)
    expect_equal(as.integer(predict(fit, data, type = "class")), unname(1 + (want > 0.5)))
  }
  expect_close(predict(blr(!is ~ x, data, family = binomial()), data), 1 - want, 1e-4)
  expect_report(blr(is ~ x, data), "family = binomial")
  expect_silent(blr(is ~ x, data, family = gaussian()))
})

test_that("classes keep their names, and none is special", {
  fit <- blr(Species ~ Petal.Width, iris, family = family_categorical())
  new <- data.frame(Petal.Width = c(0.2, NA, 2.4))
  expect_equal(as.character(predict(fit, new, type = "class")), c("setosa", NA, "virginica"))
  turned <- update(fit, data = transform(iris, Species = factor(Species, rev(levels(Species)))))
  expect_equal(predict(turned, new)[, levels(iris$Species)], predict(fit, new), tolerance = 0.01)
  band <- predict(fit, new[-2, , drop = FALSE], interval = "credible")
  expect_true(all(band$lwr <= band$fit + 0.01 & band$fit <= band$upr + 0.01))
  expect_named(summary(cross_validate(fit))[2:4], c("log_density", "brier", "accuracy"))
  expect_equal(names(coef(fit))[3], "versicolor:(Intercept)")
  expect_refusal(
    log_density(fit, data.frame(Petal.Width = 1, Species = "rose")),
    "\"rose\" in row 1"
  )
  expect_close(deviance(fit), -2 * sum(log(predict(fit)[cbind(1:150, iris$Species)])), 0.1)
  ranks <- transform(data, rank = cut(x + u, c(-9, 1, 1.5, 3, 9), ordered_result = TRUE))
  up <- blr(rank ~ x, ranks, family = family_ordinal())
  down <- blr(ordered(rank, rev(levels(rank))) ~ x, ranks, family = family_ordinal())
  expect_close(predict(down)[, 4:1], predict(up), 1e-3)
})

test_that("a column that separates the outcomes is named, and every fit is finite", {
  data <- transform(data, zeros = y * (g != "r"), apart = x > 2, rare = seq_along(x) == 7)
  expect_report(blr(zeros ~ g + x, data, prior_flat(), family = poisson()), "^`gr` separates")
  expect_report(blr(apart ~ u + x, data, prior_flat(), family = binomial()), "^`x` separates")
  expect_report(held <- gpr(zeros ~ g + k_rbf(x), data, family = poisson()), "^`gr`.*weak prior")
  for (fit in list(held, expect_silent(blr(zeros ~ g, data, family = poisson())))) {
    expect_lt(max(fitted(fit)[data$g == "r"]), 0.2)
  }
  for (model in list(blr, gpr)) {
    probabilities <- fitted(expect_silent(model(apart ~ x + u, data, family = binomial())))
    expect_true(all(probabilities > 0 & probabilities <= 1 & (probabilities > 0.5) == data$apart))
    expect_lt(abs(log(90 * mean(fitted(model(rare ~ x + u, data, family = binomial()))))), 0.5)
  }
  skip_if_not_installed("survival")
  data$seen <- survival::Surv(
    ifelse(data$g == "r", -1, data$x + data$u),
    data$g != "r",
    type = "left"
  )
  expect_report(blr(seen ~ g + x, data, prior_flat()), "^`gr` separates")
  expect_lt(max(fitted(expect_silent(blr(seen ~ g + x, data)))[data$g == "r"]), -1)
})

test_that("overdispersion gets a hint, and its absence does no harm", {
  hint <- function(fit) any(grepl("family_negbin", summary(fit)$trouble))
  set.seed(1)
  wide <- transform(data, y = rnbinom(90, 1, mu = exp(2 + sin(x))))
  for (model in list(blr, gpr)) {
    expect_true(hint(model(y ~ x, wide, family = poisson())))
  }
  plain <- gpr(y ~ x, data, family = poisson())
  expect_false(hint(plain))
  expect_close(fitted(expect_silent(update(plain, family = family_negbin()))), fitted(plain), 0.03)
})

test_that("gross outliers are named, and move nothing", {
  clean <- transform(data, y = sin(x) + u / 10)
  fit <- gpr(
    y ~ x,
    transform(clean, y = replace(y, c(3, 50), c(1e6, -9))),
    family = family_student()
  )
  expect_equal(summary(fit)$outliers, c("3", "50"))
  expect_lt(max(abs(fitted(fit) - sin(data$x))), 0.1)
  scaled <- gpr(1e6 * y + 5 ~ x, clean, family = family_student())
  expect_close(sigma(scaled), 1e6 * sigma(gpr(y ~ x, clean, family = family_student())), 0.01)
})

test_that("a row with no exposure and no count is left out", {
  data$time <- replace(rep(1, 90), which(data$y == 0)[1], 0)
  fit <- blr(y ~ x + offset(log(time)), data, family = poisson())
  expect_close(coef(fit), coef(blr(y ~ x, data[data$time > 0, ], family = poisson())), 1e-4)
  expect_lt(predict(fit, data[data$time == 0, ]), 1e-100)
})

test_that("an impossible response is refused, with its column and row", {
  refused <- function(formula, family, pattern) {
    for (given in list(data, data_chunks(list(data)))) {
      expect_refusal(blr(formula, given, family = family), pattern)
    }
  }
  data <- transform(
    data,
    less = replace(y, 4, -1),
    half = replace(y, 5, 0.5),
    share = replace(x / 5, 6, 1)
  )
  refused(less ~ x, poisson(), "`less`.*negative.*-1 in row 4")
  refused(half ~ x, family_negbin(), "`half`.*whole.*0.5 in row 5")
  refused(share ~ x, family_beta(), "`share`.*strictly.*row 6")
  refused(share ~ x, binomial(), "`share`.*row 1")
  refused(cbind(y, less) ~ x, binomial(), "row 4")
  refused(-x ~ u, Gamma("log"), "`-x`.*positive.*row 1")
  refused(g ~ x, binomial(), "`g` must have two levels")
  refused(g ~ x, family_ordinal(), "`g` must be an ordered factor")
  refused(g ~ x, gaussian(), "`g`.*`family`")
  refused(y ~ offset(log(x * (y != 3))), poisson(), "no exposure in row")
  refused(y ~ x, quasipoisson(), "`family`.*overdispersion")
  expect_refusal(family_student(0), "`df`")
  expect_refusal(blr(y ~ x, data, noise_sd = ~x, family = poisson()), "`noise_sd`")
})
