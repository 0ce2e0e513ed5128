# Likelihoods with several functions: extra zeros, parameters with formulas, and unordered classes.

flat <- function(formula, data, family, ...) blr(formula, data, prior_flat(), family = family, ...)

joint_example <- function(count, draw, seed = 1) {
  withr::local_seed(seed)
  data <- data.frame(x = runif(count, -1, 1), z = rnorm(count), g = gl(10, 1, count), trials = 12)
  data$y <- draw(0.5 + data$x, -0.5 + 0.7 * data$z)
  data
}

kept <- function(second) runif(length(second)) > plogis(second)

hurdled <- function(y, second, density) {
  ifelse(y == 0, plogis(second), plogis(-second) * density)
}

# For each: a response that is `drawn` given the two functions, and its `density` and `mean`.
joint_cases <- list(
  `zero-inflated Poisson` = list(
    family = family_zero_inflated(poisson(), ~z),
    parameter = "zeros",
    drawn = function(f, s) rpois(length(f), exp(f)) * kept(s),
    density = function(y, f, s) plogis(s) * (y == 0) + plogis(-s) * dpois(y, exp(f)),
    mean = function(f, s) plogis(-s) * exp(f)
  ),
  `hurdle Poisson` = list(
    family = family_hurdle(poisson(), ~z),
    parameter = "zeros",
    drawn = function(f, s) qpois(runif(length(f), exp(-exp(f))), exp(f)) * kept(s),
    density = function(y, f, s) hurdled(y, s, dpois(y, exp(f)) / -expm1(-exp(f))),
    mean = function(f, s) plogis(-s) * exp(f) / -expm1(-exp(f))
  ),
  `hurdle beta` = list(
    family = family_hurdle(family_beta(8), ~z),
    parameter = "zeros",
    drawn = function(f, s) rbeta(length(f), 8 * plogis(f), 8 * plogis(-f)) * kept(s),
    density = function(y, f, s) hurdled(y, s, dbeta(y, 8 * plogis(f), 8 * plogis(-f))),
    mean = function(f, s) plogis(-s) * plogis(f)
  ),
  `negative binomial` = list(
    family = family_negbin(~z),
    parameter = "size",
    drawn = function(f, s) rnbinom(length(f), exp(s), mu = exp(f)),
    density = function(y, f, s) dnbinom(y, exp(s), mu = exp(f)),
    mean = function(f, s) exp(f)
  )
)

for (name in names(joint_cases)) {
  case <- joint_cases[[name]]
  data <- joint_example(300, case$drawn)
  new <- data[1:4, ]
  log_likelihood <- function(at) {
    sum(log(case$density(data$y, at[1] + at[2] * data$x, at[3] + at[4] * data$z)))
  }
  best <- optim(
    c(0.5, 1, -0.5, 0.7),
    log_likelihood,
    method = "BFGS",
    control = list(fnscale = -1, reltol = 1e-14),
    hessian = TRUE
  )
  both <- function(read, fit) c(read(fit), read(fit, parameter = case$parameter))
  errors <- function(...) sqrt(diag(vcov(...)))

  test_that(paste("a flat", name, "fit is the likelihood's maximum, with its curvature"), {
    fit <- flat(y ~ x, data, case$family)
    expect_close(c(logLik(fit), attr(logLik(fit), "df")), c(best$value, 4), 1e-7)
    expect_close(both(coef, fit), best$par, 1e-3)
    expect_close(both(errors, fit), sqrt(diag(solve(-best$hessian))), 2e-3)
    at <- best$par
    expect_close(predict(fit, new), case$mean(at[1] + at[2] * new$x, at[3] + at[4] * new$z), 1e-3)
  })

  test_that(paste("a", name, "fit has the posterior of an importance sample"), {
    withr::local_seed(1)
    normals <- matrix(rnorm(16000), 4)
    draws <- best$par + 1.3 * t(chol(solve(-best$hessian))) %*% normals
    logs <- apply(draws, 2, log_likelihood) + colSums(normals^2) / 2
    weights <- proportions(exp(logs - max(logs)))
    # So faint a group term leaves the coefficients' prior flat, but not their posterior a mode.
    family <- case$family
    family$constants$formulas[[1]] <- quote(z + k_group(g, sd = 1e-3))
    fit <- gpr(y ~ x + k_group(g, sd = 1e-3), data, family = family)
    first <- cbind(1, new$x) %*% draws[1:2, ]
    second <- cbind(1, new$z) %*% draws[3:4, ]
    want <- apply(case$mean(first, second), 1, function(own) unlist(weighted_moments(own, weights)))
    got <- predict(fit, new, se.fit = TRUE)
    expect_lt(max(abs(got$fit - want[1, ]) / want[2, ]), 0.2)
    expect_lt(max(abs(log(got$se.fit / want[2, ]))), 0.15)
    densities <- case$density(matrix(new$y, 4, 4000), first, second) %*% weights
    expect_lt(max(abs(log_density(fit, new) - log(densities))), 0.1)
  })

  test_that(paste("a", name, "fit draws what it predicts, and has every tool"), {
    fit <- blr(y ~ x + (1 | g), data, family = case$family)
    draws <- as.matrix(simulate(fit, 4000, seed = 1, newdata = new))
    at <- moments(fit, new)
    expect_lt(max(abs(rowMeans(draws) - at$mean) / sqrt(at$variance / 4000)), 4)
    band <- predict(fit, new, interval = "prediction", level = 0.8)
    expect_gt(min(rowMeans(draws <= band[, "upr"]), rowMeans(draws >= band[, "lwr"])), 0.88)
    expect_gt(ks.test(residuals(fit, "quantile"), "pnorm")$p.value, 0.001)
    left_out <- cross_validate(fit)$log_density
    expect_lt(mean(abs(left_out - cross_validate(fit, folds = 13)$log_density)), 0.05)
    expect_lt(max(anova(fit)[c("x", paste0(case$parameter, ": z")), "Pr(>F)"]), 0.01)
    expect_gt(mean(log_density(add_observations(fit, new), new)), mean(log_density(fit, new)))
    expect_output(print(summary(fit)), case$parameter)
    withr::local_pdf(NULL)
    expect_s3_class(expect_silent(plot(fit, parameter = case$parameter)), "data.frame")
  })
}

test_that("each function takes its own kernel, by every method", {
  data <- joint_example(150, joint_cases[[1]]$drawn)
  family <- family_zero_inflated(poisson(), ~ k_rbf(z, sd = 1, lengthscale = 2))
  answers <- function(...) {
    fit <- gpr(y ~ k_rbf(x, sd = 1, lengthscale = 1), data, family = family, ...)
    c(predict(fit, data[1:5, ]), predict(fit, data[1:5, ], parameter = "zeros"))
  }
  want <- answers(method = "exact")
  expect_close(answers(), want, 0.02)
  expect_close(answers(method = inducing(data)), want, 0.02)
})

test_that("groups that are absent are not found beside loosely known zeros", {
  family <- family_zero_inflated(family_negbin(), ~z)
  probabilities <- sapply(1:8, function(seed) {
    data <- joint_example(70, joint_cases[[1]]$drawn, seed)
    anova(gpr(y ~ x + (1 | g), data, family = family))["(1 | g)", "Pr(>F)"]
  })
  expect_gt(min(probabilities), 1e-3)
  expect_gt(median(probabilities), 0.2)
})

test_that("other packages read each function", {
  skip_if_not_installed("emmeans")
  skip_if_not_installed("generics")
  data <- joint_example(200, joint_cases[[1]]$drawn)
  fit <- flat(y ~ x, data, joint_cases[[1]]$family)
  zeros <- coef(fit, parameter = "zeros")
  grid <- summary(emmeans::emmeans(fit, ~z, at = list(z = 1), parameter = "zeros"))
  expect_close(grid$emmean, sum(zeros))
  expect_close(generics::tidy(fit)$estimate, c(coef(fit), zeros))
  local_marginaleffects()
  rows <- marginaleffects::predictions(fit, newdata = data[1:3, ])
  expect_close(
    rows[c("estimate", "std.error")],
    predict(fit, data[1:3, ], se.fit = TRUE)[1:2],
    0.05
  )
})

test_that("data with no zeros, and with nothing else, give finite answers", {
  data <- joint_example(80, function(f, s) 1 + rpois(length(f), 8))
  for (family in list(family_zero_inflated(poisson(), ~z), family_hurdle(family_negbin()))) {
    for (fitter in list(blr, gpr, preset("blr", prior = prior_flat()))) {
      fit <- suppressWarnings(fitter(y ~ x, data, family = family))
      expect_lt(mean(predict(fit, data, parameter = "zeros")), 0.04)
      expect_close(mean(fitted(fit)), mean(data$y), 0.05)
      expect_true(all(is.finite(predict(fit, data, interval = "credible"))))
      empty <- suppressWarnings(fitter(I(0 * y) ~ x, data, family = family))
      expect_lt(max(fitted(empty)), 0.2)
    }
  }
})

test_that("what these families cannot have is refused by name", {
  data <- joint_example(30, joint_cases[[1]]$drawn)
  data$y[7] <- -2
  expect_refusal(blr(y ~ x, data, family = family_hurdle(poisson())), "not negative.*row 7")
  expect_refusal(blr(y ~ x, data, family = family_tweedie()), "not negative.*row 7")
  expect_refusal(family_zero_inflated(Gamma("log")), "takes a `family` among")
  expect_refusal(family_negbin(y ~ z), "one-sided")
  expect_refusal(family_tweedie(power = 2), "between 1 and 2")
  expect_refusal(blr(abs(y) ~ x, data, family = family_negbin(~absent)), "absent")
  fit <- blr(abs(y) ~ x, data, family = family_negbin(~z))
  expect_refusal(coef(fit, parameter = "zeros"), "size")
  expect_refusal(coef(blr(abs(y) ~ x, data), parameter = "zeros"), "needs a family")
})

test_that("classes are the multinomial logit, whatever their order", {
  skip_if_not_installed("MASS")
  data <- transform(MASS::housing, Sat = factor(Sat, ordered = FALSE))
  fit <- flat(Sat ~ Infl + Cont, data[rep(seq_len(72), data$Freq), ], family_categorical())
  # The log-linear model with a margin for each cell has the same probabilities.
  counts <- glm(Freq ~ Infl * Type * Cont + Sat * (Infl + Cont), poisson(), data)
  want <- fitted(counts) / ave(fitted(counts), data$Infl, data$Type, data$Cont, FUN = sum)
  expect_close(predict(fit, data)[cbind(1:72, data$Sat)], want, 1e-4)
  expect_close(logLik(fit), sum(data$Freq * log(want)))
  expect_close(rowSums(matrix(coef(fit), 4)), numeric(4))
  turned <- transform(iris, Species = factor(Species, rev(levels(Species))))
  for (fitter in list(blr, gpr)) {
    probabilities <- function(data) {
      predict(fitter(Species ~ Sepal.Length, data, family = "categorical"), iris[c(1, 60, 120), ])
    }
    expect_close(probabilities(turned)[, 3:1], probabilities(iris), 0.01)
  }
})

test_that("many classes are fitted apart, and their likelihood counts each row once", {
  withr::local_seed(1)
  data <- data.frame(x = runif(600))
  odds <- exp(-outer(data$x, ppoints(14), `-`)^2 / 0.02)
  data$y <- factor(max.col(odds / rexp(length(odds))))
  known <- log(proportions(odds, 1)[cbind(1:600, data$y)])
  for (given in list(data, data_chunks(split(data, 1:2)))) {
    fit <- gpr(y ~ x, given, family = "categorical", integrate = FALSE)
    expect_output(print(fit), "against the others")
    expect_lt(abs(mean(log_density(fit, data) - known)), 0.05)
    # Each class pays a few log units for its curve.
    expect_lt(abs(sum(known) - 14 * 5 - logLik(fit)), 14 * 4)
  }
})

test_that("a class with one row fits", {
  data <- iris[c(1:101), ]
  for (fitter in list(blr, gpr)) {
    probabilities <- predict(fitter(Species ~ Sepal.Width, data, family = "categorical"), data)
    expect_close(colSums(probabilities), c(50, 50, 1), 0.05)
  }
})

test_that("each of glm()'s links gives its estimates", {
  cases <- list(
    list(am ~ wt, binomial("cloglog")),
    list(vs ~ mpg, binomial("cauchit")),
    list(cbind(carb, 20 - carb) ~ wt, binomial("log")),
    list(carb ~ hp, poisson("sqrt")),
    list(round(mpg) ~ wt, poisson("identity")),
    list(mpg ~ wt, Gamma()),
    list(mpg ~ wt, Gamma("identity")),
    list(mpg ~ wt, gaussian("log")),
    list(mpg ~ wt, gaussian("inverse"))
  )
  for (case in cases) {
    want <- glm(case[[1]], case[[2]], mtcars, epsilon = 1e-12, maxit = 100)
    fit <- flat(case[[1]], mtcars, case[[2]])
    expect_lt(max(abs(coef(fit) - coef(want)) / sqrt(diag(vcov(want)))), 0.01)
    expect_close(fitted(gpr(case[[1]], mtcars, family = case[[2]])), fitted(want), 0.25)
  }
  skip_if_not_installed("MASS")
  for (link in c("probit", "cloglog")) {
    want <- MASS::polr(Sat ~ Infl, MASS::housing, Freq, method = link)
    fit <- blr(
      Sat ~ Infl,
      MASS::housing,
      prior_flat(),
      weights = Freq,
      family = family_ordinal(link)
    )
    expect_close(c(coef(fit)[-1], logLik(fit)), c(coef(want), logLik(want)), 1e-4)
  }
})

test_that("the Tweedie and the beta-binomial have their own densities' maxima", {
  skip_if_not_installed("mgcv")
  data <- joint_example(300, function(f, s) mgcv::rTweedie(exp(f), 1.4, 2))
  fit <- flat(y ~ x, data, family_tweedie())
  own <- hyperparameters(fit)$estimate
  at <- function(power) {
    sum(mgcv::ldTweedie(data$y, exp(predict(fit, type = "link")), power, own[1])[, 1])
  }
  expect_close(logLik(fit), at(own[2]), 1e-5)
  expect_close(optimize(at, c(1.1, 1.9), maximum = TRUE)$maximum, own[2], 1e-3)
  data <- joint_example(300, function(f, s) {
    rbinom(300, 12, rbeta(300, 5 * plogis(f), 5 * plogis(-f)))
  })
  fit <- flat(cbind(y, trials - y) ~ x, data, family_betabinomial())
  at <- function(precision) {
    shapes <- precision * plogis(outer(predict(fit, type = "link"), c(1, -1)))
    with(data, {
      after <- lbeta(shapes[, 1] + y, shapes[, 2] + trials - y)
      sum(lchoose(trials, y) + after - lbeta(shapes[, 1], shapes[, 2]))
    })
  }
  best <- optimize(at, c(1, 30), maximum = TRUE)
  expect_close(c(hyperparameters(fit)$estimate, logLik(fit)), best, 1e-4)
})
