# Other packages' documented arguments: each gives what it gives for a classical fit, or is refused.

data <- transform(
  example_data(90),
  h = gl(9, 10),
  k = gl(2, 1, 90),
  cyl = rep(c(4, 6, 8), each = 30)
)
data$y <- data$y + sin(1:9)[data$h]
data$count <- withr::with_seed(1, rpois(90, exp(data$y)))
ours <- blr(y ~ a + b + g, data, prior_flat())
theirs <- lm(y ~ a + b + g, data)
mixed <- gpr(y ~ b + (1 | h), data, integrate = FALSE)
population <- predict(mixed, data, exclude = "(1 | h)", se.fit = TRUE)
counts <- blr(count ~ b, data, prior_flat(), family = poisson())
several <- blr(cbind(y, w) ~ log(a), data, prior_flat())

both <- function(ask, tolerance = 1e-6) expect_close(ask(ours), ask(theirs), tolerance)

test_that("marginaleffects: slopes, hypotheses and the population", {
  local_marginaleffects()
  lake <- data.frame(year = c(time(LakeHuron)), level = c(LakeHuron))
  fit <- gpr(level ~ k_rbf(year), lake, integrate = FALSE)
  expect_close(
    marginaleffects::avg_slopes(fit, newdata = lake)$std.error /
      predict(fit, lake, deriv = "year", combine = ~1, se.fit = TRUE)$se.fit,
    1,
    0.02
  )
  both(function(fit) marginaleffects::hypotheses(fit, "a = b")[c("estimate", "std.error")], 1e-4)
  expect_close(
    marginaleffects::hypotheses(mixed, "b = 0")$std.error,
    sqrt(vcov(mixed)["b", "b"]),
    1e-4
  )
  asked <- suppressWarnings(marginaleffects::predictions(mixed, newdata = data, re.form = NA))
  expect_close(asked[c("estimate", "std.error")], population[1:2], 1e-3)
  expect_refusal(suppressWarnings(marginaleffects::predictions(mixed, dpar = "sigma")), "dpar")
})

test_that("emmeans: nuisance factors, joint tests, modes and responses", {
  skip_if_not_installed("emmeans")
  means <- function(fit, ...) summary(emmeans::emmeans(fit, "g", ...))[c("emmean", "SE")]
  curved <- gpr(y ~ g + k + k_matern(a), data, integrate = FALSE)
  expect_close(means(curved, nuisance = "k"), means(curved), 1e-6)

  tests <- function(fit) as.data.frame(emmeans::joint_tests(fit))
  classical <- tests(lm(y ~ g * k, data))
  flat_curve <- y ~ g * k + k_rbf(a, sd = 1e-6, lengthscale = 1)
  for (fit in list(blr(y ~ g * k, data, prior_flat()), gpr(flat_curve, data, integrate = FALSE))) {
    own <- tests(fit)
    expect_close(own$F.ratio[match(classical[[1]], own[[1]])], classical$F.ratio, 1e-3)
  }

  ordinal <- blr(ordered(count %% 3) ~ g, data, family = family_ordinal())
  expect_refusal(emmeans::emmeans(ordinal, "g", mode = "prob"), "mode")
  expect_close(
    summary(emmeans::emmeans(several, "rep.meas", type = "response"))[[2]],
    predict(several, data.frame(a = mean(data$a)))
  )
  skip_if_not_installed("survival")
  logged <- blr(survival::Surv(log(w), a > 1) ~ g, data)
  expect_close(
    summary(emmeans::emmeans(logged, "g", type = "response"))[[2]],
    exp(predict(logged, data[1:3, ]))
  )
})

test_that("insight: the data, new rows and the population", {
  skip_if_not_installed("insight", "1.0.0")
  weighted <- blr(y ~ b + factor(cyl), data, prior_flat(), weights = w)
  classical <- lm(y ~ b + factor(cyl), data, weights = w)
  expect_equal(insight::get_data(weighted), insight::get_data(classical), ignore_attr = TRUE)
  expect_close(insight::get_weights(weighted), data$w)
  expect_named(insight::get_data(mixed, effects = "random"), "h")
  both(function(fit) c(insight::get_predicted(fit, newdata = data[1:3, ])))
  expect_close(c(insight::get_predicted(mixed, include_random = FALSE)), population$fit)
  expect_close(c(insight::get_predicted(mixed, data["b"])), population$fit)
  expect_refusal(insight::get_predicted(ours, vcov = "HC3"), "vcov")
  expect_true(insight::model_info(several)$is_linear)
})

test_that("ggeffects: conditions, groups and factors made in the formula", {
  skip_if_not_installed("ggeffects", "2.0.0")
  grid <- function(fit, ...) {
    as.data.frame(ggeffects::ggpredict(fit, ...))[c("predicted", "conf.low")]
  }
  both(function(fit) grid(fit, "b [-1, 1]", condition = c(g = "r", a = 3)))
  model <- y ~ b + factor(cyl)
  expect_close(grid(blr(model, data, prior_flat()), "cyl"), grid(lm(model, data), "cyl"))
  expect_close(grid(mixed, "b [0]")$predicted, coef(mixed)[[1]])
  expect_close(
    grid(mixed, "b [0]", condition = c(h = "2"))$predicted,
    predict(mixed, data.frame(b = 0, h = "2"))
  )
  expect_error(ggeffects::ggpredict(ours, "b", vcov = "HC3"), "vcov")
})

test_that("parameters and modelsummary: other errors, and standardised coefficients", {
  skip_if_not_installed("parameters", "0.24.0")
  table <- function(fit, ...) {
    as.data.frame(parameters::model_parameters(fit, ...))[c("Coefficient", "SE", "CI_low", "p")]
  }
  both(function(fit) table(fit, standardize = "refit"))
  both(function(fit) table(fit, vcov = 4 * vcov(fit), p_adjust = "holm"))
  both(function(fit) table(fit, keep = "^g", drop = "r$"))
  expect_refusal(parameters::model_parameters(ours, bootstrap = TRUE), "bootstrap")
  expect_refusal(parameters::model_parameters(ours, vcov = "HC3"), "vcov")
  skip_on_cran()
  skip_if_not_installed("modelsummary")
  shown <- function(fit) {
    modelsummary::modelsummary(fit, "data.frame", vcov = list(4 * vcov(fit)), gof_map = NA)[[4]]
  }
  expect_equal(shown(ours), shown(theirs))
})

test_that("performance compares fits", {
  skip_if_not_installed("performance", "0.13.0")
  smaller <- update(ours, . ~ . - g)
  table <- suppressWarnings(performance::compare_performance(ours, smaller))
  expect_equal(table$Name, c("ours", "smaller"))
  expect_close(table$R2, c(summary(theirs)$r.squared, summary(lm(y ~ a + b, data))$r.squared))
  expect_refusal(performance::model_performance(ours, metrics = "ICC"), "metrics")
})

test_that("lmtest: a given noise SD is held, and limits are confint()'s", {
  skip_if_not_installed("lmtest")
  held <- update(ours, noise_sd = 2)
  gain <- (deviance(lm(y ~ a + b, data)) - deviance(theirs)) / 4
  expect_close(lmtest::lrtest(held, "g")$Chisq[2], gain)
  expect_close(lmtest::waldtest(held, "g", test = "Chisq")$Chisq[2], gain)
  for (fit in list(mixed, gpr(y ~ b + k_rbf(a), data[1:20, ]), counts)) {
    expect_equal(lmtest::coefci(fit, level = 0.9), confint(fit, level = 0.9))
  }
})

test_that("broom: the link, its residuals, and the population", {
  skip_if_not_installed("broom")
  columns <- function(fit) broom::augment(fit, type.predict = "link")[c(".fitted", ".resid")]
  expect_close(columns(counts), columns(glm(count ~ b, poisson(), data)), 1e-5)
  expect_close(broom::augment(mixed, re.form = NA)$.fitted, population$fit)
  expect_refusal(broom::augment(ours, type.predict = "terms"), "type.predict")
})

test_that("parsnip: its own arguments, several responses and errors", {
  skip_on_cran()
  skip_if_not_installed("parsnip")
  engine <- function(model) parsnip::set_engine(model, "woodbury", prior = prior_flat())
  expect_error(parsnip::fit(engine(parsnip::linear_reg(penalty = 1)), y ~ a, data), "penalty")
  fit <- parsnip::fit(engine(parsnip::linear_reg()), cbind(y, w) ~ log(a), data)
  expect_named(predict(fit, data), c(".pred_y", ".pred_w"))
  limits <- predict(fit, data, "conf_int", std_error = TRUE)
  classical <- predict(lm(w ~ log(a), data), data, se.fit = TRUE, interval = "confidence")
  expect_close(
    limits[c(".pred_lower_w", ".std_error_w")],
    list(classical$fit[, 2], classical$se.fit)
  )
})

test_that("mice pools as it does for lm()", {
  skip_if_not_installed("mice")
  copies <- lapply(1:3, function(copy) transform(data, b = replace(b, 1:9, sin(copy * 1:9))))
  both(function(fit) {
    fits <- lapply(copies, function(copy) update(fit, data = copy))
    summary(mice::pool(fits))[c("estimate", "std.error", "df")]
  })
})

test_that("other models' arguments to R's own generics are refused", {
  expect_refusal(fitted(mixed, re.form = NA), "re.form")
  expect_refusal(residuals(mixed, scaled = TRUE), "scaled")
  expect_refusal(logLik(mixed, REML = FALSE), "REML")
})
