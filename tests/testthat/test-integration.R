curve <- example_data(12)
new <- data.frame(a = c(0.3, 2, 5), b = c(1, 0, -2), y = c(1, -0.5, 0))

# The posterior over a grid of log-normal priors with these 95% `ranges`, the noise's last.
# `kernel(x, z, values)` is the prior covariance.
by_quadrature <- function(kernel, ranges, data, step = 0.4) {
  scores <- as.matrix(expand.grid(rep(list(seq(-3.6, 3.6, step)), length(ranges))))
  logs <- log(do.call(cbind, ranges))
  values <- exp(colMeans(logs) + t(scores) * (logs[2, ] - logs[1, ]) / 3.92)
  noise <- values[length(ranges), ]^2
  each <- lapply(seq_along(noise), function(k) {
    own <- function(x, z) kernel(x, z, values[, k])
    covariance <- own(data, data) + diag(noise[k], nrow(data))
    dense_posterior(covariance, data$y, own(new, data), own(new, new))
  })
  logs <- vapply(each, `[[`, 0, "evidence") - rowSums(scores^2) / 2
  shares <- proportions(exp(logs - max(logs)))
  means <- vapply(each, `[[`, numeric(3), "mean")
  variances <- vapply(each, function(own) diag(own$cov), numeric(3)) + rep(noise, each = 3)
  mean <- c(means %*% shares)
  list(
    mean = mean,
    variance = c((variances + (means - mean)^2) %*% shares),
    log_density = log(c(dnorm(new$y, means, sqrt(variances)) %*% shares)),
    below = function(at) c(pnorm(at, means, sqrt(variances)) %*% shares),
    log_means = c(log(values) %*% shares)
  )
}

expect_quadrature <- function(fit, want) {
  got <- moments(fit, new)
  expect_lt(max(abs(got$mean - want$mean) / sqrt(want$variance)), 0.06)
  expect_lt(max(abs(log(got$variance / want$variance))), 0.15)
  expect_lt(max(abs(log_density(fit, new) - want$log_density)), 0.1)
  upper <- predict(fit, new, interval = "prediction")[, "upr"]
  expect_lt(max(abs(want$below(upper) - 0.975)), 0.01)
  expect_lt(max(abs(log(hyperparameters(fit)$estimate) - want$log_means)), 0.15)
}

ranges <- list(c(0.3, 3), c(0.3, 3), c(0.1, 1))
priors <- lapply(ranges, function(range) estimated(prior = range))

test_that("a process equals quadrature by every method, and added rows reweight it", {
  kernel <- function(x, z, values) dense_rbf(x$a, z$a, values[1], values[2])
  want <- by_quadrature(kernel, ranges, curve, 0.6)
  fit_to <- function(data, method = "auto") {
    gpr(y ~ a, data, k_rbf(sd = priors[[1]], lengthscale = priors[[2]]), priors[[3]], method)
  }
  for (method in limits(curve)) {
    expect_quadrature(fit_to(curve, method), want)
  }
  expect_quadrature(add_observations(fit_to(curve[-1, ]), curve[1, ]), want)
  left_out <- vapply(1:12, function(row) log_density(fit_to(curve[-row, ]), curve[row, ]), 0)
  expect_lt(abs(mean(cross_validate(fit_to(curve))$log_density - left_out)), 0.05)
  expect_close(cross_validate(fit_to(curve), folds = 12)[2:4], cross_validate(fit_to(curve))[2:4])
})

test_that("a linear model equals quadrature in each form", {
  kernel <- function(x, z, values) values[1]^2 * (outer(x$a, z$a) + outer(x$b, z$b))
  want <- by_quadrature(kernel, ranges[-1], curve)
  fit_to <- function(data, ...) {
    blr(y ~ a + b, data, prior_normal(priors[[2]], standardize = FALSE), priors[[3]], ...)
  }
  expect_quadrature(fit_to(curve), want)
  expect_quadrature(fit_to(curve, solver = "dual"), want)
  expect_quadrature(add_observations(fit_to(data_chunks(list(curve[-1, ]))), curve[1, ]), want)
})

test_that("an integral on held sites has the limits of one that sweeps them", {
  withr::local_seed(1)
  data <- data.frame(x = runif(1500), g = gl(6, 250))
  data$y <- rpois(1500, exp(data$x - 3 + rnorm(6, 0, 0.5)[data$g]))
  limits <- function(integrate) {
    fit <- gpr(y ~ x + (1 | g), data, family = poisson(), integrate = integrate)
    log(unlist(hyperparameters(fit)[c("lwr", "estimate", "upr")]))
  }
  expect_lt(max(abs(limits("auto") - limits(TRUE))), 0.25)
})

test_that("limits are the quantiles of the draws, for responses and for coefficients", {
  for (fit in list(gpr(y ~ b + k_rbf(a), curve), blr(y ~ a + b, curve, prior_ard()))) {
    draws <- as.matrix(simulate(fit, 20000, seed = 1, newdata = new))
    band <- predict(fit, new, interval = "prediction", level = 0.9)
    expect_lt(max(abs(rowMeans(draws < band[, "upr"]) - 0.95)), 0.007)
    slopes <- withr::with_seed(1, parameter_draws(fit, 20000))[names(coef(fit)), ]
    expect_close(apply(slopes, 1, sd), sqrt(diag(vcov(fit))), 0.05)
    expect_close(rowMeans(slopes <= confint(fit, level = 0.9)[, 2])[["b"]], 0.95, 0.01)
  }
})

test_that("the automatic choice fades out with more rows, and says what it did", {
  many <- example_data(160)
  gap <- function(count) {
    fits <- lapply(list("auto", FALSE), function(how) gpr(y ~ a, many[1:count, ], integrate = how))
    expect_close(logLik(fits[[1]]), logLik(fits[[2]]))
    max(abs(log(moments(fits[[1]], new)$variance / moments(fits[[2]], new)$variance)))
  }
  expect_gt(gap(20), 0.1)
  expect_lt(gap(149), 0.05)
  expect_identical(gap(160), 0)
  expect_output(print(gpr(y ~ a, many)), "plugged in")
  expect_output(print(gpr(y ~ a, many, integrate = TRUE)), "integrated over")
  expect_output(print(gpr(y ~ (1 | g), example_data(3000))), "integrated over")
})

test_that("components stay within the bounds, and a saved fit holds no factors", {
  bounded <- k_rbf(lengthscale = estimated(lower = 5, upper = 5.1))
  table <- hyperparameters(expect_silent(gpr(y ~ a + b + w, curve, bounded)))
  expect_true(all(table$lwr[2:4] >= 5 & table$upr[2:4] <= 5.1))
  size <- function(how) length(serialize(gpr(y ~ a + b, example_data(90), integrate = how), NULL))
  expect_lt(size(TRUE), 1.2 * size(FALSE))
})

test_that("more length scales than rows are tied, in each input's own units", {
  withr::local_seed(1)
  x <- matrix(rnorm(20 * 40), 20) * rep(1:40, each = 20)
  for (how in list("auto", FALSE)) {
    scales <- hyperparameters(gpr(x, x[, 1] + rnorm(20), integrate = how))$estimate[2:41]
    expect_lt(sd(log(scales / apply(x, 2, sd))), 1e-6)
  }
})

test_that("a sparse prior keeps its doubt, and knows a constant column", {
  withr::local_seed(1)
  x <- cbind(matrix(rnorm(40 * 6), 40), 1)
  fit <- blr(x, 2 * x[, 1] + rnorm(40), prior = prior_ard())
  expect_true(all(diag(vcov(fit))[2:7] > 0))
  expect_equal(which(hyperparameters(fit)$lwr[1:7] > 0), 1)
  added <- stats::setNames(data.frame(matrix(2, 1, 8)), c(names(coef(fit))[-1], "y"))
  expect_report(add_observations(fit, added), "constant")
})

test_that("PPCA with few rows integrates over its loadings", {
  whole <- latent_data(8, 120)
  gaps <- (row(whole) + 2 * col(whole)) %% 4 == 0 & col(whole) > 5
  scores <- function(how) {
    fit <- suppressWarnings(ppca(replace(whole, gaps, NA), 3, integrate = how))
    filled <- predict(fit, type = "imputed", se.fit = TRUE)
    errors <- (filled$fit - whole)[gaps]
    c(sqrt(mean(errors^2)), mean(abs(errors) < 1.96 * filled$se.fit[gaps]), logLik(fit))
  }
  integrated <- scores("auto")
  plugged <- scores(FALSE)
  expect_lt(integrated[1], plugged[1])
  expect_gt(integrated[2], 0.88)
  expect_equal(integrated[3], plugged[3])
  many <- latent_data(2000)
  expect_close(coef(ppca(many, integrate = TRUE)), coef(ppca(many)), 0.01)
})

test_that("limits of hyperparameters go on widening with their level", {
  data <- example_data(20)
  levels <- c(0.95, 0.995, 0.9999, 1 - 1e-7)
  for (fit in list(gpr(y ~ a, data), blr(y ~ a + b, data))) {
    tables <- lapply(levels, hyperparameter_limits, fit = fit)
    expect_true(all(diff(t(sapply(tables, `[[`, "upr"))) > 0))
    expect_true(all(diff(t(sapply(tables, `[[`, "lwr"))) < 0))
  }
})

test_that("the cache of components counts their bytes, and goes with its fit", {
  data <- transform(example_data(200), h = gl(8, 25))
  fit <- gpr(y ~ b + (1 | g) + (1 | h), data, integrate = TRUE)
  predict(fit, data, se.fit = TRUE)
  slot <- cache_of(fit)$slots[[1]]
  posteriors <- lapply(slot$parts, function(part) part$model$posterior)
  expect_gte(slot$bytes, 0.9 * as.double(object.size(posteriors)))
  is_gone <- FALSE
  reg.finalizer(cache_of(fit), function(cache) is_gone <<- TRUE)
  rm(fit, slot)
  replicate(3, gc())
  expect_true(is_gone)
})
