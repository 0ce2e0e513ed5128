# Doubt that a plugged-in Gaussian approximation would leave out.

test_that("a weak term is integrated over at any number of rows, and a strong one is not", {
  data <- withr::with_seed(17, {
    data <- data.frame(x = runif(3000), z = runif(3000))
    transform(data, y = sin(12 * x) + 0.05 * z + rnorm(3000), count = rpois(3000, exp(sin(12 * x))))
  })
  ends <- data.frame(x = 0.5, z = c(0.05, 0.95))
  rise <- function(fit) {
    predict(fit, ends, type = "link", combine = t(c(-1, 1)), se.fit = TRUE)$se.fit
  }
  for (family in list(gaussian(), poisson())) {
    data$response <- if (family$family == "gaussian") data$y else data$count
    fit <- gpr(response ~ k_matern(x) + k_matern(z), data, family = family)
    expect_output(print(fit), "integrated over for k_matern(z)\n", fixed = TRUE)
    expect_close(rise(fit) / rise(update(fit, integrate = TRUE)), 1, 0.25)
    # Its components come from the sums of the rows, and must be as from the rows themselves.
    from_rows <- fit
    from_rows$model$mixture$holds_sites <- FALSE
    expect_close(rise(from_rows) / rise(fit), 1, 0.01)
    expect_output(print(update(fit, . ~ k_matern(x))), "plugged in")
  }
})

test_that("small binary groups have the SD and the errors that quadrature gives", {
  skip_if_not_installed("lme4")
  data <- withr::with_seed(1, {
    data <- data.frame(g = gl(1000, 2), x = rnorm(2000))
    transform(data, y = rbinom(2000, 1, plogis(x - 1 + rnorm(1000, 0, 3)[g])))
  })
  fit <- gpr(y ~ x + (1 | g), data, family = binomial())
  exact <- lme4::glmer(y ~ x + (1 | g), data, binomial(), nAGQ = 25)
  spread <- hyperparameters(fit)
  error <- sqrt(2 * solve(exact@optinfo$derivs$Hessian)[1, 1])
  expect_lt(abs(spread$estimate - lme4::getME(exact, "theta")), error / 2)
  expect_close((spread$upr - spread$lwr) / (3.92 * error), 1, 0.2)
  expect_close(sqrt(diag(vcov(fit)) / diag(as.matrix(vcov(exact)))), c(1, 1), 0.07)
})

test_that("the cut points' doubt is in an ordinal model's slopes and probabilities", {
  skip_if_not_installed("MASS")
  data <- withr::with_seed(1, {
    data <- data.frame(x = rnorm(1000), z = runif(1000))
    latent <- 3 * data$x + rlogis(1000)
    transform(data, y = cut(latent, c(-Inf, -2, 0.5, 2, Inf), ordered_result = TRUE))
  })
  exact <- MASS::polr(y ~ x, data, Hess = TRUE)
  probabilities <- function(values) diff(plogis(c(-Inf, values[-1], Inf) - values[1] * 0.2))
  at <- c(coef(exact), exact$zeta)
  slopes <- sapply(1:4, function(k) {
    (probabilities(at + 1e-5 * (1:4 == k)) - probabilities(at)) / 1e-5
  })
  errors <- sqrt(diag(slopes %*% vcov(exact) %*% t(slopes)))
  new <- data.frame(x = 0.2, z = 0.5)
  linear <- blr(y ~ x, data, prior_flat(), family = family_ordinal())
  process <- gpr(y ~ x + k_rbf(z, sd = 1e-3, lengthscale = 1), data, family = family_ordinal())
  for (fit in list(linear, process, add_observations(process, data[1, ]))) {
    got <- predict(fit, new, se.fit = TRUE, interval = "credible")
    expect_close(got$se.fit / errors, rep(1, 4), 0.07)
    expect_close((got$upr - got$lwr) / (3.92 * errors), rep(1, 4), 0.1)
    expect_close(sqrt(vcov(fit)[2, 2] / vcov(exact)[1, 1]), 1, 0.07)
    summed <- predict(fit, new, se.fit = TRUE, combine = ~1)
    expect_close(summed$se.fit / errors, rep(1, 4), 0.12)
  }
})

test_that("under a log link, every answer is that of a normal cut off above the data", {
  data <- withr::with_seed(1, data.frame(x = 1:60, y = rpois(60, exp(1 + 2 * sin(1:60 / 6)))))
  fit <- gpr(y ~ k_matern(x, sd = 4, lengthscale = 20), data, family = poisson())
  new <- data.frame(x = c(30, 70, 200), y = c(2, 30, 100))
  link <- predict(fit, new, type = "link", se.fit = TRUE)
  ceiling <- log(pmin(
    pmax(1000 * exp(link$fit), 10 * (max(data$y) + 0.5)),
    100 * (max(data$y) + 0.5)
  ))
  kept <- pnorm(ceiling, link$fit, link$se.fit)
  at_probability <- function(probability) qnorm(probability * kept, link$fit, link$se.fit)
  rates <- exp(sapply((1:40000 - 0.5) / 40000, at_probability))
  at <- moments(fit, new)
  expect_close(at$mean / rowMeans(rates), rep(1, 3), 0.02)
  expect_close(at$epistemic / apply(rates, 1, var), rep(1, 3), 0.1)
  expect_close(predict(fit, new, interval = "credible")[, "upr"], exp(at_probability(0.975)), 1e-4)
  expect_close(log_density(fit, new), log(kept * rowMeans(dpois(new$y, rates))), 0.02)
  limits <- predict(fit, new, interval = "prediction", level = 0.8)[, "upr"]
  expect_close(rowMeans(ppois(limits, rates))[3], 0.9, 0.02)
  draws <- as.matrix(simulate(fit, 8000, seed = 1, newdata = new, noise = FALSE))
  expect_true(all(draws <= exp(ceiling)))
  expect_close(rowMeans(draws) / at$mean, rep(1, 3), 0.15)

  rising <- data.frame(x = 1:30, y = round(exp(1:30 / 5)))
  expect_close(log(predict(blr(y ~ x, rising, family = poisson()), data.frame(x = 60))), 12, 0.02)
})

test_that("a factor beside its own curves has the coefficients of its levels' averages", {
  data <- withr::with_seed(1, {
    data <- data.frame(g = gl(3, 60), x = runif(180))
    transform(data, y = 2 * as.integer(g) + sinpi(as.integer(g) * x) + rnorm(180))
  })
  fit <- gpr(y ~ g + k_matern(x, by = g), data)
  averages <- t(model.matrix(~ 0 + g, data)) / 60
  contrasts <- rbind(averages[1, ], averages[2:3, ] - averages[c(1, 1), ])
  want <- predict(fit, data, type = "joint", combine = contrasts)
  expect_close(coef(fit), want$mean)
  expect_close(vcov(fit), want$cov)
})

test_that("the noise has its own narrow limits beside a term that stands in for a line", {
  fit <- gpr(y ~ k_matern(a) + k_rbf(b) + g, example_data(20000), integrate = FALSE)
  noise <- tail(hyperparameters(fit), 1)
  expect_close(log(noise$upr / noise$lwr) / (3.92 / sqrt(2 * 20000)), 1, 0.05)
})

test_that("an ordinal fit to pieces takes more rows", {
  data <- withr::with_seed(1, {
    data <- data.frame(x = runif(900))
    latent <- sin(6 * data$x) + rlogis(900)
    transform(data, y = cut(latent, c(-Inf, -1, 0, 1, Inf), ordered_result = TRUE))
  })
  first <- data[1:800, ]
  for (method in list("auto", inducing(20))) {
    fit <- gpr(y ~ x, data_chunks(split(first, 1:2)), method = method, family = family_ordinal())
    whole <- add_observations(update(fit, data = first), data[801:900, ])
    grown <- add_observations(fit, data[801:900, ])
    expect_close(predict(grown, data[1:5, ]), predict(whole, data[1:5, ]), 0.005)
  }
})

test_that("rare counts leave a negative binomial's size and the kernel on the data's scale", {
  data <- withr::with_seed(3, data.frame(x = runif(4000), z = runif(4000)))
  data$y <- withr::with_seed(4, rnbinom(4000, 4, mu = exp(1.5 * sinpi(2 * data$x) - 4.5)))
  fit <- gpr(y ~ k_matern(x) + k_matern(z), data, family = family_negbin())
  expect_lt(sd(predict(fit, data, type = "link") - 1.5 * sinpi(2 * data$x)), 0.6)
})

test_that("a few binary rows do not make the function hundreds of units wide", {
  data <- withr::with_seed(
    1,
    data.frame(g = gl(15, 4), x = runif(60), z = runif(60), w = runif(60))
  )
  data$y <- as.integer(1:60 %in% c(1, 2, 30))
  fit <- gpr(y ~ x + z + w + (1 | g), data, family = binomial())
  expect_lt(hyperparameters(fit)$estimate, 6)
})

test_that("a factor beside its curves is centred on all of many rows", {
  data <- withr::with_seed(1, data.frame(z = runif(20000), x = runif(20000), g = gl(2, 1, 20000)))
  f <- 10 * sinpi(3 * data$x * as.integer(data$g))
  data$y <- f + withr::with_seed(2, rnorm(20000))
  fit <- gpr(y ~ g + k_matern(z) + k_matern(x, by = g), data)
  expect_lt(abs(coef(fit)[["g2"]] - diff(tapply(f, data$g, mean))), 3 * 2 / sqrt(20000))
})

test_that("rows that move the hyperparameters beyond the components bring a new fit", {
  data <- withr::with_seed(1, data.frame(x = runif(300), noise = rnorm(300)))
  data$y <- sinpi(12 * data$x) + data$noise / 10
  grown <- add_observations(gpr(y ~ x, data[1:8, ]), data[-(1:8), ])
  expect_close(moments(grown, data[1:5, ]), moments(gpr(y ~ x, data), data[1:5, ]), 1e-3)
})

test_that("an SD that is integrated over alone is known no better than its groups allow", {
  formula <- log(weight) ~ Diet * Time + k_matern(Time) + (Time | Chick)
  fit <- gpr(update(formula, . ~ . + k_matern(Time, by = Chick, nu = 3 / 2)), ChickWeight)
  slope <- subset(hyperparameters(fit), term == "(Time | Chick)" & input == "Time")
  expect_gt(log(slope$upr / slope$lwr), 2 * qnorm(0.975) / sqrt(2 * 49))
})
