# What every family must do, on every solver.

cases <- family_cases[
  if (requireNamespace("survival", quietly = TRUE)) TRUE else names(family_cases) != "censored"
]
smooth <- Filter(function(case) !is.null(case$density), cases)

# The average of `value(f)` under a normal, by a fine sum.
over_normal <- function(value, mean, sd) {
  z <- seq(-8, 8, length.out = 16001)
  sum(value(mean + sd * z) * dnorm(z)) * 0.001
}

for (name in names(smooth)) {
  case <- smooth[[name]]
  test_that(paste(name, "agrees with quadrature on R's own distribution"), {
    set.seed(1)
    for (sd in c(0.001, 0.2, 1, 4)) {
      for (mean in c(-2, 0.5)) {
        y <- as.double(case$drawn(mean + c(-1, 0, 1.5) * sd))
        y <- if (name == "beta") pmin(pmax(y, 1e-9), 1 - 1e-9) else y
        is_scale <- name == "student"
        at <- list(mean = rep(mean, 3), variance = rep(sd^2, 3))
        predictive <- new_predictive(at, name, if (is_scale) case$parameters^2 else 1, Inf)
        predictive$likelihood <- list(freedom = 4, classes = 4)
        predictive$likelihood$parameters <- if (!is_scale) cbind(case$parameters)
        want <- function(read) sapply(y, function(y) over_normal(function(f) read(y, f), mean, sd))
        outcomes <- list(response = y)
        expect_lt(
          max(abs(predictive_log_density(predictive, outcomes) - log(want(case$density)))),
          1e-4
        )
        expect_lt(
          max(abs(predictive_cumulative(predictive, outcomes) - want(case$cumulative))),
          1e-4
        )
      }
    }
  })

  test_that(paste(name, "has the posterior of a sum over a grid"), {
    data <- family_data(case, 40)
    fit <- blr(y ~ 0 + b, data, prior_normal(1), family = case$family, integrate = FALSE)
    fit$noise <- with_parameters(fit, as.double(case$parameters))
    fit$model$shifts <- NULL
    fit <- seal_fit(refit_to(fit, fit$rows, FALSE))
    grid <- seq(-4, 4, 0.002)
    logs <- sapply(grid, function(slope) sum(log(case$density(as.double(data$y), slope * data$b))))
    mass <- exp(logs - max(logs)) * dnorm(grid)
    want <- weighted_moments(grid, proportions(mass))
    # A site of Student's t cannot have the negative precision that an outlier asks for.
    slack <- if (name == "student") 0.35 else 0.01
    expect_lt(abs(coef(fit) - want$mean) / want$sd, slack)
    expect_lt(abs(log(sqrt(vcov(fit)) / want$sd)), slack)
    expect_lt(abs(logLik(fit) - max(logs) - log(0.002 * sum(mass))), slack)
  })
}

for (name in names(cases)) {
  case <- cases[[name]]
  data <- family_data(case, 90)
  new <- family_data(case, 5, seed = 2)
  is_class <- name %in% c("ordinal", "categorical")

  test_that(paste(name, "gives one posterior by every solver"), {
    fit <- function(kernel, ...) {
      gpr(y ~ x, data, kernel, ..., family = case$family, integrate = FALSE)
    }
    link <- function(fit) predict(fit, new, type = "link")
    held <- k_rbf(sd = 1, lengthscale = 1)
    want <- link(fit(held))
    expect_close(link(fit(held, method = inducing(data))), want, 0.02)
    expect_close(link(fit(held, method = vecchia(90))), want, 0.02)
    pieces <- data_chunks(split(data, data$g))
    expect_close(
      link(gpr(y ~ x, pieces, held, family = case$family, integrate = FALSE)),
      want,
      0.02
    )
    linear <- function(data, ...) blr(y ~ x + b, data, ..., family = case$family)
    expect_close(link(linear(data, solver = "dual")), link(linear(data)), 0.005)
    expect_close(link(linear(pieces)), link(linear(data)), 0.005)
  })

  test_that(paste(name, "recovers its parameters, and its residuals are standard normal"), {
    many <- family_data(case, 3000, curve = function(x) x / 2 - 1)
    fit <- blr(y ~ x + b + (1 | g), many, family = case$family)
    table <- tail(hyperparameters(fit), length(case$parameters))
    expect_true(all(abs(log(table$estimate / case$parameters)) < log(table$upr / table$lwr)))
    scores <- residuals(fit, "quantile")
    expect_identical(scores, residuals(fit, "quantile"))
    expect_gt(ks.test(scores, "pnorm")$p.value, 0.001)
  })

  test_that(paste(name, "draws what it predicts"), {
    fit <- blr(y ~ x + b, data[1:30, ], family = case$family)
    draws <- simulate(fit, 4000, seed = 1, newdata = new)
    at <- moments(fit, new)
    expect_close(at$variance, at$epistemic + at$aleatoric)
    if (is_class) {
      drawn <- t(apply(sapply(draws, as.integer), 1, tabulate, nlevels(data$y))) / 4000
      expect_lt(max(abs(drawn - predict(fit, new))), 0.03)
      expect_close(at$mean, predict(fit, new))
      return()
    }
    draws <- as.matrix(draws)
    expect_lt(max(abs(rowMeans(draws) - at$mean) / sqrt(at$variance / 4000)), 4)
    expect_lt(abs(log(mean(apply(draws, 1, var) / at$variance))), 0.3)
    band <- predict(fit, new, interval = "prediction", level = 0.8)
    expect_gt(min(rowMeans(draws <= band[, "upr"]), rowMeans(draws >= band[, "lwr"])), 0.88)
    expect_lt(max(rowMeans(draws < band[, "upr"]), rowMeans(draws > band[, "lwr"])), 0.92)
  })

  test_that(paste(name, "leaves rows out, takes new ones, and is plotted"), {
    fit <- gpr(
      y ~ x,
      data[1:40, ],
      k_rbf(sd = 1, lengthscale = 1),
      family = case$family,
      integrate = FALSE
    )
    left_out <- cross_validate(fit)
    expect_lt(mean(abs(left_out$log_density - cross_validate(fit, folds = 40)$log_density)), 0.03)
    whole <- add_observations(fit, new)
    expect_equal(nobs(whole), 45)
    expect_gt(mean(log_density(whole, new)), mean(log_density(fit, new)))
    withr::local_pdf(NULL)
    for (which in c("fit", "diagnostics", "calibration")) {
      expect_s3_class(expect_silent(plot(fit, which = which)), "data.frame")
    }
    expect_output(print(summary(fit)), "Family:")
  })
}

test_that("a flat prior gives maximum likelihood, with its errors", {
  skip_if_not_installed("MASS")
  skip_if_not_installed("survival")
  same <- function(fit, want, own = names(coef(want)), tolerance = 1e-4) {
    expect_close(coef(fit)[own], coef(want), tolerance)
    expect_close(vcov(fit)[own, own], vcov(want)[own, own], 10 * tolerance)
  }
  flat <- function(formula, data, family) blr(formula, data, prior_flat(), family = family)
  trials <- cbind(ncases, ncontrols) ~ agegp + tobgp
  for (family in list(binomial(), binomial("probit"))) {
    fit <- flat(trials, esoph, family)
    want <- glm(trials, family, esoph, epsilon = 1e-12)
    same(fit, want)
    expect_close(residuals(fit, "deviance"), residuals(want), 1e-4)
    expect_close(anova(fit)$Deviance[-1], anova(want)$Deviance[-1], 1e-4)
  }
  shares <- transform(esoph, size = ncases + ncontrols)
  same(
    blr(ncases / size ~ agegp + tobgp, shares, prior_flat(), weights = size, family = family),
    want
  )
  want <- MASS::glm.nb(Days ~ ., MASS::quine)
  fit <- flat(Days ~ ., MASS::quine, family_negbin())
  same(fit, want)
  expect_close(c(hyperparameters(fit)$estimate, deviance(fit)), c(want$theta, deviance(want)), 1e-4)
  want <- glm(Volume ~ Girth, Gamma("log"), trees)
  fit <- flat(Volume ~ Girth, trees, Gamma("log"))
  expect_close(
    c(coef(fit), hyperparameters(fit)$estimate),
    c(coef(want), MASS::gamma.shape(want)$alpha),
    1e-4
  )
  want <- MASS::polr(Sat ~ Infl + Cont, MASS::housing, Freq, Hess = TRUE)
  fit <- blr(
    Sat ~ Infl + Cont,
    MASS::housing,
    prior_flat(),
    weights = Freq,
    family = family_ordinal
  )
  same(fit, want)
  expect_close(summary(fit)$cut_points[, 1:2], tail(coef(summary(want)), 2)[, 1:2], 1e-4)
  responses <- expression(
    survival::Surv(pmax(mpg, 16), mpg > 16, type = "left"),
    survival::Surv(pmin(mpg, 24), mpg < 24),
    survival::Surv(4 * (mpg %/% 4), ifelse(mpg > 30, NA, 4 * (mpg %/% 4) + 4), type = "interval2")
  )
  for (response in responses) {
    formula <- as.formula(call("~", response, quote(wt)))
    want <- survival::survreg(formula, mtcars, dist = "gaussian")
    fit <- flat(formula, mtcars, gaussian())
    same(fit, want)
    expect_close(sigma(fit), want$scale, 1e-4)
  }
})

test_that("passes over pieces reach the fit in memory", {
  skip_on_cran()
  for (case in cases[c("negbin", "ordinal")]) {
    data <- family_data(case, most_learning_rows + 5000, curve = function(x) x / 2 - 1)
    pieces <- data_chunks(split(data, data$g))
    want <- blr(y ~ x + b, data, prior_flat(), family = case$family)
    fit <- blr(y ~ x + b, pieces, prior_flat(), family = case$family)
    expect_lt(max(abs(coef(fit) - coef(want)) / sqrt(diag(vcov(want)))), 0.02)
    expect_close(vcov(fit), vcov(want), 0.01)
    curved <- gpr(y ~ x + b, pieces, family = case$family, method = inducing(20))
    expect_equal(nobs(curved), nrow(data))
    expect_close(log_density(curved, data[1:50, ]), log_density(want, data[1:50, ]), 0.02)
  }
})

test_that("many rows go to splines, which agree with inducing points", {
  skip_on_cran()
  for (case in cases[c("binomial", "student")]) {
    data <- family_data(case, 6000)
    link <- function(fit) predict(fit, data[1:200, ], type = "link", se.fit = TRUE)
    fit <- gpr(y ~ b + k_rbf(x), data, family = case$family)
    # So many points leave nothing of so smooth a curve.
    exact <- link(update(fit, method = inducing(60)))
    expect_match(format(fit$model$method), "splines")
    expect_lt(sqrt(mean(((link(fit)$fit - exact$fit) / exact$se.fit)^2)), 0.2)
  }
})

test_that("the integral over a linear prior is that of the settled evidence", {
  apart <- data.frame(x = c(-5:-1, 1:15) / 5)
  fit <- function(...) blr(x > 0 ~ x, apart, ..., family = binomial())
  sds <- exp(seq(-4, 5.5, 0.1))
  evidence <- sapply(sds, function(sd) logLik(fit(prior_normal(sd, standardize = TRUE))))
  mass <- exp(evidence - (sds / 50)^2 / 2) * dlogis(log(sds^2 / 3))
  want <- approx((cumsum(mass) - mass / 2) / sum(mass), sds, c(0.5, 0.025, 0.975), ties = min)$y
  expect_lt(max(abs(log(unlist(hyperparameters(fit())[4:6]) / want))), 0.15)
})

test_that("each hyperparameter keeps its own limits when only some are integrated over", {
  cars <- transform(mtcars, share = mpg / 40)
  for (family in list(Gamma("log"), family_beta(), family_student())) {
    for (prior in list(prior_normal(), prior_ard())) {
      plugged <- hyperparameters(blr(share ~ wt, cars, prior, family = family, integrate = FALSE))
      fit <- blr(share ~ wt, cars, prior, family = family)
      for (table in list(hyperparameters(fit), hyperparameters(add_observations(fit, cars[1, ])))) {
        expect_lt(max(abs(log(table$estimate / plugged$estimate))), 1)
      }
    }
  }
})

test_that("a few counts among zeros do not pass for a huge mean", {
  data <- data.frame(x = sin(1:20), y = c(5, numeric(19)))
  for (fitter in list(blr, gpr)) {
    fit <- fitter(y ~ x, data, family = family_negbin())
    expect_lt(predict(fit, data.frame(x = 0)), 50)
  }
  lone <- blr(y ~ 1, data.frame(y = c(300, numeric(59))), prior_flat(), family = family_negbin())
  expect_output(print(lone), "size ended on its lower bound, 0.033")
})

test_that("a mean that overflows has an infinite variance, and limits", {
  data <- withr::with_seed(1, data.frame(x = runif(30), y = 1 + rnbinom(30, 2, mu = 4)))
  far <- data.frame(x = seq(-1e4, 1e4, length.out = 6))
  for (family in list(poisson(), family_negbin(), Gamma("log"))) {
    fit <- blr(y ~ x, data, family = family)
    at <- moments(fit, far)
    expect_false(anyNA(at))
    expect_equal(at$variance[which.max(at$mean)], Inf)
    expect_false(anyNA(predict(fit, far, interval = "prediction")))
  }
})

test_that("a share has limits however wide the function's posterior is", {
  data <- withr::with_seed(1, data.frame(x = runif(30), y = rbeta(30, 4, 6)))
  fit <- blr(y ~ x, data, family = family_beta())
  band <- predict(fit, data.frame(x = c(30, 100, 300)), interval = "prediction")
  expect_true(all(band[, "lwr"] >= 0 & band[, "lwr"] < band[, "upr"] & band[, "upr"] <= 1))
})
