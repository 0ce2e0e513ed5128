# Sums of rows, and the original scale.

data <- example_data(120)
new <- example_data(90, 2)
long <- transform(example_data(700), id = factor(rep(1:35, 20)))
new$id <- factor(rep_len(c(1:4, 99), 90))

fits <- c(
  lapply(regressions, function(fitter) fitter(y ~ a + b + offset(w), data)),
  list(
    sparse = gpr(y ~ a + (a | id), long),
    series = gpr(y ~ k_matern(a) + k_rbf(b), long),
    blocks = gpr(y ~ k_rbf(a) + k_rbf(b, by = factor(id)), long)
  )
)

for (name in names(fits)) {
  test_that(paste("sums equal those of the joint posterior under", name), {
    fit <- fits[[name]]
    weights <- rbind(t(proportions(model.matrix(~ 0 + g, new), 2)), sin(1:90), 0)
    for (asked in list(list(), list(terms = 1), list(deriv = "a"))) {
      ask <- function(...) do.call(predict, c(list(fit, new, ...), asked))
      joint <- ask(type = "joint")
      want <- weights %*% joint$cov %*% t(weights)
      expect_close(ask(combine = weights), weights %*% joint$mean)
      expect_close(ask(combine = ~g, se.fit = TRUE)$se.fit^2, diag(want)[1:3])
      expect_close(ask(combine = weights, type = "joint")$cov, want)
    }
    noisy <- weights %*% predict(fit, new, type = "joint", noise = TRUE)$cov %*% t(weights)
    expect_close(predict(fit, new, combine = weights, type = "joint", noise = TRUE)$cov, noisy)
    expect_close(moments(fit, new, combine = weights)$variance, diag(noisy))
    expect_close(
      predict(fit, new, combine = diag(90), interval = "prediction"),
      predict(fit, new, interval = "prediction")
    )
    draws <- as.matrix(simulate(fit, 2000, 1, new, combine = ~g))
    expect_lt(max(abs(apply(draws, 1, var) / diag(noisy)[1:3] - 1)), 0.15)
  })
}

test_that("a total of counts has the lognormal's moments, and leaves the random stream alone", {
  fit <- gpr(round(exp(y)) ~ a, data, family = poisson(), integrate = FALSE)
  joint <- predict(fit, new, type = "joint")
  means <- exp(joint$mean + diag(joint$cov) / 2)
  withr::local_seed(1)
  before <- .Random.seed
  total <- moments(fit, new, combine = rep(1, 90))
  expect_identical(.Random.seed, before)
  expect_close(total[c("mean", "aleatoric")], rep(sum(means), 2), 1e-4)
  expect_close(total$epistemic, sum(outer(means, means) * expm1(joint$cov)), 0.05)
})

test_that("probabilities of classes are averaged", {
  fit <- blr(cut(y, 3, ordered_result = TRUE) ~ a + b, data, family = family_ordinal())
  at <- predict(fit, new, combine = ~g, interval = "credible")
  expect_close(at$fit, rowsum(predict(fit, new), new$g) / 30)
  expect_true(all(at$lwr < at$fit & at$fit < at$upr))
  expect_refusal(predict(fit, new, combine = ~g, type = "class"), "cannot be added")
})

data$p <- plogis(data$y)
inverses <- list(
  `log(p)` = exp,
  `log1p(p)` = expm1,
  `log10(p)` = function(z) 10^z,
  `log(2 * p + 1, 3)` = function(z) (3^z - 1) / 2,
  `sqrt(p)` = function(z) pmax(z, 0)^2,
  `I(p^(1 / 3))` = function(z) pmax(z, 0)^3,
  `I(1 / (p + 9))` = function(z) 1 / z - 9,
  `qlogis(p)` = plogis,
  `I(-log(p))` = function(z) exp(-z),
  `scale(p)` = function(z) mean(data$p) + z * sd(data$p)
)

for (response in names(inverses)) {
  test_that(paste("the original scale of", response, "is that of numerical integrals"), {
    fit <- gpr(reformulate("a", str2lang(response)), data, integrate = FALSE)
    row <- data.frame(a = 4.3)
    at <- moments(fit, row)
    back <- inverses[[response]]
    average <- function(f, mean, variance) {
      integrate(function(z) f(mean + z * sqrt(variance)) * dnorm(z), -9, 9, rel.tol = 1e-9)$value
    }
    given <- Vectorize(function(f) average(back, f, at$aleatoric))
    mean <- average(back, at$mean, at$variance)
    want <- c(
      mean,
      average(function(z) (back(z) - mean)^2, at$mean, at$variance),
      average(function(f) (given(f) - mean)^2, at$mean, at$epistemic)
    )
    expect_close(unlist(moments(fit, row, scale = "original")[1:3]) / want, rep(1, 3), 1e-3)
    limits <- function(...) predict(fit, row, ...)[, -1]
    expect_close(
      limits(interval = "prediction", scale = "original"),
      sort(back(limits(interval = "prediction")))
    )
    expect_close(
      limits(interval = "credible", scale = "original"),
      sort(given(limits(interval = "credible"))),
      1e-4
    )
  })
}

test_that("an average on the original scale is one of means, with the lognormal's variance", {
  fit <- gpr(log(p) ~ a, data, integrate = FALSE)
  joint <- predict(fit, new, type = "joint")
  means <- exp(joint$mean + (diag(joint$cov) + sigma(fit)^2) / 2)
  at <- moments(fit, new, combine = ~1, scale = "original")
  expect_close(at$mean, mean(means))
  expect_close(at$epistemic / mean(outer(means, means) * expm1(joint$cov)), 1, 0.05)
})

test_that("fits to differently transformed responses are compared as densities of one", {
  logged <- blr(log(p) ~ a + b, data)
  both <- cross_validate(logged, plain = blr(p ~ a + b, data))
  expect_close(both$observed, rep(data$p, 2))
  expect_close(both$log_density[1:120], cross_validate(logged)$log_density - log(data$p))
  expect_refusal(cross_validate(logged, blr(w ~ a, data)), "same response")
})

test_that("sums and scales name what they cannot take", {
  fit <- fits[[1]]
  expect_refusal(predict(fit, new, combine = matrix(1, 1, 5)), "each of the 90 rows")
  expect_refusal(
    predict(fit, replace(new, "a", list(replace(new$a, 2, NA))), combine = ~g),
    "row 2 of \"q\""
  )
  expect_refusal(
    predict(fit, transform(new, g = replace(g, 3, NA)), combine = ~g),
    "missing in row 3"
  )
  expect_refusal(predict(fit, new, combine = ~zone), "`zone`")
  expect_refusal(predict(blr(abs(y) ~ a, data), scale = "original"), "cannot be undone")
  expect_refusal(predict(blr(I(y^2) ~ a, data), scale = "original"), "same result")
  expect_refusal(predict(blr(I(1 / p) ~ a, data), scale = "original"), "no mean")
  expect_refusal(predict(blr(log(p) ~ a, data), scale = "original", type = "joint"), "fitted scale")
})
