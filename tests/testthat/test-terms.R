# Sums of terms on splines and levels, beside the dense solver.

sums <- withr::with_seed(1, {
  data <- example_data(600)
  data$id <- factor(sample(25, 600, TRUE))
  data$t <- runif(600, 0, 300)
  data$f <- with(data, sin(2 * a) + cospi(t / 3.5) / 2 + sin(a + as.integer(id)) / 2 + b * a / 4)
  transform(data, y = f + rnorm(600, sd = 0.4))
})
unseen <- transform(
  example_data(12, seed = 2),
  a = 1.2 * a - 0.4,
  id = factor(20:31),
  t = 290 + 3 * 1:12
)

sum_models <- list(
  curves = y ~ k_matern(a, name = "f") + k_rbf(w) + b,
  groups = y ~ k_matern(a, name = "f") + (b | id) + (1 | g),
  `curves by group` = y ~ k_rbf(a) + k_matern(a, by = id, name = "f"),
  `a varying slope` = y ~ k_matern(a, by = b, name = "f") + k_rq(a),
  `a drifting cycle` = y ~ k_matern(a, name = "f") + k_periodic(t, period = 7) * k_rbf(t),
  `a surface` = y ~ k_rbf(a, w, name = "f") + k_linear(b, g)
)

for (name in names(sum_models)) {
  test_that(paste("on splines,", name, "and each term's band are as the dense solver's"), {
    fit <- gpr(sum_models[[name]], sums, weights = w, integrate = FALSE)
    expect_output(print(fit), "splines on a grid")
    dense <- made_dense(fit)
    expect_lt(abs(logLik(fit) - logLik(dense)), 1)
    answers <- list(
      function(fit) moments(fit, unseen),
      function(fit) moments(fit, unseen, terms = "f"),
      function(fit) moments(fit, unseen, terms = "f", deriv = "a"),
      function(fit) moments(fit, sums, combine = ~g),
      function(fit) moments(add_observations(fit, unseen), unseen)
    )
    for (answer in answers) {
      expect_near(answer(fit), answer(dense), 0.1)
    }
    expect_equal(cross_validate(fit)$mean, cross_validate(dense)$mean, tolerance = 0.02)
  })
}

test_that("sums of many draws have the spread that the dense solver gives", {
  fit <- gpr(y ~ k_matern(a) + k_matern(a, by = id), sums, integrate = FALSE)
  many <- data.frame(a = seq(-1, 6, length.out = 2100), id = factor(24:26))
  draws <- as.matrix(simulate(fit, 1000, seed = 1, newdata = many, noise = FALSE))
  many$part <- interaction(many$id, many$a > 4.5)
  want <- moments(made_dense(fit), many, combine = ~part)
  got <- apply(rowsum(draws, many$part) / c(table(many$part)), 1, sd)
  expect_lt(max(abs(log(got / sqrt(want$epistemic)))), 0.08)
})

test_that("other families and a changing noise reach the exact maximum on splines", {
  sums$k <- withr::with_seed(2, rnbinom(600, mu = exp(1 + sums$f), size = 3))
  calls <- list(
    list(k ~ k_matern(a) + (1 | id), family = family_negbin()),
    list(k > 2 ~ k_matern(a) + (1 | id), family = binomial()),
    list(y ~ k_rbf(a) + (1 | id), noise_sd = ~a)
  )
  for (call in calls) {
    fit_by <- function(method) {
      do.call(gpr, c(call, list(data = sums[1:400, ], method = method, integrate = FALSE)))
    }
    fit <- fit_by("auto")
    exact <- fit_by("exact")
    expect_output(print(fit), "splines on a grid.*groups")
    expect_lt(abs(logLik(fit) - logLik(exact)), 0.5)
    expect_near(moments(fit, unseen), moments(exact, unseen), 0.1)
  }
})

test_that("detail that the first splines take for noise is found", {
  withr::local_seed(3)
  fine <- data.frame(x = runif(500))
  fine$y <- 3 * fine$x^2 + 0.4 * sin(120 * fine$x) + rnorm(500, sd = 0.5)
  fit <- gpr(y ~ k_rbf(x) + k_rbf(x), fine)
  exact <- update(fit, method = "exact")
  expect_output(print(fit), "splines")
  expect_lt(abs(logLik(fit) - logLik(exact)), 1)
  expect_silent(AIC(fit, exact))
})

test_that("what no affordable grid resolves is solved exactly", {
  far <- transform(sums, a = a + 1000 * as.integer(g))
  expect_output(print(gpr(y ~ k_rbf(a), far)), "Method: +exact\n")
  expect_output(print(gpr(sin(a) ~ k_rbf(a), sums, noise_sd = 0) |> suppressWarnings()), "exact\n")
})

test_that("rows far beyond a grid can be added, to several responses too", {
  far <- transform(unseen, a = a + 1e4)
  for (formula in c(y ~ k_rbf(a), cbind(y, b = ifelse(w > 1, b, NA)) ~ k_rbf(a))) {
    fit <- gpr(formula, sums, integrate = FALSE)
    expect_output(print(fit), "splines")
    grown <- add_observations(fit, far)
    expect_lt(mean(abs(as.matrix(predict(grown, far))[, 1] - far$y)), sd(far$y))
    expect_equal(predict(grown, unseen), predict(fit, unseen), tolerance = 0.1)
  }
})

test_that("inputs with few values are exact nodes, in any sum", {
  few <- transform(sums, a = round(3 * a) / 3)
  fit <- gpr(
    y ~ k_matern(a, nu = 1 / 2, by = id) + k_rbf(a) + (1 | g),
    few,
    family = family_student()
  )
  expect_output(print(fit), "exact, by a sparse factor")
  fit$model$mixture <- NULL
  expect_close(moments(seal_fit(fit), unseen), moments(made_dense(fit), unseen), 1e-2)
})

test_that("curves for many groups start from some of them, and reach the exact maximum", {
  withr::local_seed(1)
  many <- data.frame(id = gl(500, 36), t = runif(18000))
  many$y <- sin(6 * many$t) + sin(3 * many$t + 7 * runif(500)[many$id]) + rnorm(18000, sd = 0.2)
  fit <- gpr(y ~ k_matern(t) + k_matern(t, by = id), many)
  exact <- update(fit, method = "exact")
  expect_output(print(fit), "splines")
  expect_lt(abs(logLik(fit) - logLik(exact)), 0.5)
  expect_near(moments(fit, many[1:30, ]), moments(exact, many[1:30, ]), 0.05)
})
