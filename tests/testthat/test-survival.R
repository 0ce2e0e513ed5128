skip_if_not_installed("survival")
Surv <- survival::Surv # nolint: object_name_linter.
strata <- survival::strata
lung <- survival::lung
cox <- function(formula, data, ...) blr(formula, data, prior_flat(), ..., family = family_cox())

test_that("a flat Cox fit is coxph()'s, with ties, strata, offsets and late entry", {
  cases <- list(
    list(Surv(time, status) ~ age + sex, lung),
    list(Surv(time %/% 90, status) ~ age + strata(sex) + offset(time %% 2 / 4), lung),
    list(Surv(start, stop, event) ~ age * transplant + strata(surgery), survival::heart)
  )
  for (case in cases) {
    want <- survival::coxph(case[[1]], case[[2]], model = TRUE)
    fit <- cox(case[[1]], case[[2]])
    expect_close(coef(fit), coef(want), 1e-4)
    expect_close(vcov(fit), vcov(want), 1e-3)
    expect_close(c(logLik(fit), attr(logLik(fit), "df")), c(logLik(want), length(coef(want))))
  }
})

test_that("weights are coxph()'s", {
  data <- transform(lung, copies = rep_len(1:3, nrow(lung)))
  want <- survival::coxph(Surv(time, status) ~ age, data, copies)
  fit <- blr(Surv(time, status) ~ age, data, prior_flat(), weights = copies, family = "cox")
  expect_close(c(coef(fit), vcov(fit)), c(coef(want), vcov(want)), 1e-4)
})

test_that("survival curves, their bands and the residuals are survival's", {
  new <- data.frame(age = c(50, 70), sex = 1:2)
  times <- c(100, 400, 700)
  for (formula in c(Surv(time, status) ~ age + sex, Surv(time, status) ~ age + strata(sex))) {
    model <- survival::coxph(formula, lung, model = TRUE)
    want <- summary(survival::survfit(model, new, conf.type = "log-log"), times = times)
    fit <- cox(formula, lung)
    got <- predict(fit, new, type = "survival", times = times, interval = "credible")
    expect_close(lapply(got[c("fit", "lwr", "upr")], t), want[c("surv", "lower", "upper")], 0.01)
    expect_close(residuals(fit), residuals(model), 0.01)
  }
  expect_close(predict(fit, new, type = "survival", times = 0), c(1, 1))
})

test_that("a flat Weibull fit is survreg()'s, under any censoring and with strata", {
  responses <- expression(
    Surv(time, status),
    Surv(pmax(time, 100), time > 100, type = "left"),
    Surv(1 + time %/% 100, ifelse(status == 2, 2 + time %/% 100, NA), type = "interval2")
  )
  for (response in responses) {
    formula <- as.formula(call("~", response, quote(age + sex)))
    want <- survival::survreg(formula, lung)
    fit <- blr(formula, lung, prior_flat(), family = family_weibull())
    expect_close(c(coef(fit), logLik(fit)), c(coef(want), logLik(want)), 1e-5)
    expect_close(vcov(fit), vcov(want)[1:3, 1:3], 1e-2)
    expect_close(hyperparameters(fit)$estimate, 1 / want$scale, 1e-4)
  }
  want <- survival::survreg(Surv(time, status) ~ age + strata(sex), lung)
  fit <- blr(Surv(time, status) ~ age, lung, prior_flat(), family = family_weibull(~ factor(sex)))
  expect_close(c(coef(fit), logLik(fit)), c(coef(want), logLik(want)), 1e-5)
  curve <- predict(fit, data.frame(age = 60, sex = 2), type = "survival", times = 300)
  scale <- exp(sum(coef(want) * c(1, 60)))
  expect_close(curve, pweibull(300, 1 / want$scale[2], scale, FALSE), 0.01)
})

frail_times <- function(count = 1200) {
  withr::local_seed(1)
  data <- data.frame(x = runif(count), g = gl(60, 1, count), end = runif(count, 0, 3))
  data$f <- sinpi(2 * data$x) + rnorm(60, 0, 0.5)[data$g]
  data$time <- rexp(count, exp(data$f))
  transform(data, y = Surv(pmin(time, end), time < end))
}

test_that("a frailty of a known SD gives the penalised partial likelihood's answer", {
  data <- frail_times()
  want <- survival::coxph(y ~ x + survival::frailty.gaussian(g, theta = 0.25, sparse = FALSE), data)
  fit <- gpr(y ~ x + k_group(g, sd = 0.5), data, family = family_cox())
  error <- sqrt(vcov(want)[1, 1])
  expect_lt(abs(coef(fit) - coef(want)[1]) / error, 0.2)
  expect_close(sqrt(vcov(fit)), error, 0.02)
})

test_that("both models find a curve and frailties, and have every tool", {
  data <- frail_times()
  for (family in c("cox", "weibull")) {
    fit <- gpr(y ~ k_matern(x) + (1 | g), data, family = family)
    terms <- predict(fit, type = "terms", se.fit = TRUE)
    truth <- (sinpi(2 * data$x) - mean(sinpi(2 * data$x))) * if (family == "cox") 1 else -1
    expect_gt(mean(abs(terms$fit[, 1] - truth) < 2 * terms$se.fit[, 1]), 0.85)
    expect_lt(max(anova(fit)[["Pr(>F)"]]), 0.001)
    expect_gt(ks.test(residuals(fit, "quantile"), "pnorm")$p.value, 0.001)
    lasted <- rowMeans(simulate(fit, 3000, seed = 1, newdata = data[1:4, ]) > 0.5)
    expect_lt(max(abs(lasted - predict(fit, data[1:4, ], type = "survival", times = 0.5))), 0.025)
    known <- with(data, y[, 2] * f - y[, 1] * exp(f))
    expect_lt(abs(mean(cross_validate(fit)$log_density - known)), 0.05)
    withr::local_pdf(NULL)
    expect_false(anyNA(unlist(expect_silent(plot(fit)))))
  }
})

test_that("a curve that is nearly a line leaves its level free, and survival where it was", {
  for (seed in 1:6) {
    withr::local_seed(seed)
    data <- data.frame(x = runif(40 * seed))
    data$y <- Surv(rexp(nrow(data), exp(3 * data$x - 1.5)))
    fit <- expect_silent(gpr(y ~ x, data, family = "cox"))
    line <- predict(cox(y ~ x, data), data, type = "survival", times = 0.5)
    expect_lt(mean(abs(predict(fit, data, type = "survival", times = 0.5) - line)), 0.05)
    expect_lt(abs(mean(residuals(fit))), 0.1)
  }
})

test_that("a stratum with no event changes nothing, and survives", {
  data <- rbind(lung, transform(lung[1:5, ], sex = 3, status = 1))
  formula <- Surv(time, status) ~ age + strata(sex)
  fit <- cox(formula, data)
  expect_close(coef(fit), coef(cox(formula, lung)), 1e-6)
  new <- data.frame(age = 60, sex = 3)
  expect_close(predict(fit, new, type = "survival", times = 500), 1)
  expect_true(all(is.finite(fitted(gpr(formula, data, family = "cox")))))
})

test_that("impossible times and requests are refused by name", {
  data <- data.frame(start = 0, stop = c(3, 1, 4, 1, 5, 9), event = 1, x = c(2, 7, 1, 8, 2, 8))
  backwards <- transform(data, start = replace(start, 3, 6))
  expect_refusal(suppressWarnings(cox(Surv(start, stop, event) ~ x, backwards)), "row 3")
  expect_refusal(blr(Surv(stop - 1, event) ~ x, data, family = "weibull"), "positive.*row 2")
  expect_refusal(cox(stop ~ x, data), "Surv")
  expect_refusal(cox(Surv(stop, 0 * event) ~ x, data), "event")
  expect_refusal(cox(Surv(time, status) ~ sex + strata(sex), lung), "constant within each stratum")
  fit <- cox(Surv(time, status) ~ age + strata(sex), lung)
  expect_refusal(predict(fit, lung, type = "survival"), "`times`")
  expect_refusal(
    predict(fit, data.frame(age = 1, sex = 3), type = "survival", times = 1),
    "stratum"
  )
})
