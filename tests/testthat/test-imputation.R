# Uncertain positions, gaps, and multiple imputation.

sheet <- withr::with_seed(1, {
  positions <- matrix(rnorm(200), 100)
  sin(positions %*% matrix(rnorm(16, 0, 0.7), 2) + rep(1:8, each = 100)) + rnorm(800, 0, 0.05)
})
gaps <- withr::with_seed(2, sample(800, 100))

test_that("the GP-LVM is the same for any order of the rows", {
  rows <- c(40:1, 41:60)
  fit <- function(values) gplvm(values, scale. = TRUE, method = inducing(15))
  expect_identical(predict(fit(sheet[rows, ])), predict(fit(sheet[1:60, ]))[rows, ])
})

test_that("a start that follows the neighbours unrolls a spiral", {
  turn <- seq(1, 12, length.out = 120)
  values <- cbind(turn * cos(turn), turn * sin(turn)) + withr::with_seed(1, rnorm(240, sd = 0.1))
  expect_gt(abs(cor(predict(gplvm(values, 1)), turn, method = "spearman")), 0.99)
})

test_that("the Bayesian GP-LVM switches dimensions off, and its bound prefers enough of them", {
  skip_on_cran()
  fit <- gplvm(replace(sheet, gaps, NA), 4, k_rbf(), positions = "bayes")
  uncertainties <- colMeans(predict(fit, se.fit = TRUE)$se.fit)
  expect_equal(unname(uncertainties < 0.5), c(TRUE, TRUE, FALSE, FALSE))
  expect_equal(attr(logLik(fit), "kind"), "lower bound")
  expect_gt(logLik(fit), logLik(gplvm(replace(sheet, gaps, NA), 1, k_rbf(), positions = "bayes")))
  expect_lt(mean(abs(predict(fit, sheet) - predict(fit))[, 1:2]), 0.1)
  withr::local_pdf(NULL)
  expect_close(plot(fit, which = "relevance")$relevance[3:4], c(0, 0), 1e-3)
  expect_refusal(gplvm(sheet, positions = "bayes", method = "exact"), "bound")
})

# With a linear kernel the bound's expectations have a closed form (Titsias and Lawrence 2010).
test_that("the Bayesian bound equals its formula", {
  values <- scale(latent_data(30), scale = FALSE)
  fit <- gplvm(values, 1, k_linear(), positions = "bayes", method = inducing(3))
  at <- predict(fit, se.fit = TRUE)
  prior <- (hyperparameters(fit)$estimate[1] / fit$model$covariance$leaves[[1]]$divisor)^2
  noise <- sigma(fit)^2
  precision <- 1 / prior + sum(at$fit^2 + at$se.fit^2) / noise
  likelihood <- -(180 *
    log(2 * pi * noise) +
    sum(values^2) / noise +
    6 * log(prior * precision) -
    sum(crossprod(values, at$fit)^2) / noise^2 / precision) /
    2
  divergence <- sum(at$fit^2 + at$se.fit^2 - 1 - 2 * log(at$se.fit)) / 2
  expect_close(logLik(fit), likelihood - divergence, 1e-4)
  # At the maximum each position's precision is the prior's plus that of the expected loadings.
  loadings <- sum((crossprod(values, at$fit) / noise / precision)^2) + 6 / precision
  expect_close(at$se.fit^-2 / (1 + loadings / noise), rep(1, 30), 0.02)
})

for (name in c("ppca", "dual_ppca", "gplvm")) {
  test_that(paste(name, "imputes with honest errors, and draws copies that have them"), {
    given <- data.frame(replace(sheet, gaps, NA), id = letters[1:4])
    fit <- get(name)(~ . - id, given, ndim = 2)
    at <- predict(fit, type = "imputed", se.fit = TRUE)
    errors <- (at$fit - sheet)[gaps]
    expect_lt(sqrt(mean(errors^2)), if (name == "gplvm") 0.2 else 0.5)
    expect_gt(mean(abs(errors) < 2 * at$se.fit[gaps]), 0.85)
    copies <- simulate(fit, 30, 1, newdata = given)
    expect_identical(copies[[1]]$id, given$id)
    expect_equal(as.matrix(copies[[2]][1:8])[-gaps], sheet[-gaps])
    draws <- vapply(copies, function(copy) as.matrix(copy[1:8])[gaps], errors)
    expect_close(sqrt(mean(apply(draws, 1, var)) / mean(at$se.fit[gaps]^2)), 1, 0.25)
    skip_if_not_installed("mitools")
    pooled <- mitools::MIcombine(with(mitools::imputationList(copies), lm(X1 ~ X2)))
    expect_lt(
      max(abs(coef(pooled) - coef(lm(sheet[, 1] ~ sheet[, 2]))) / sqrt(diag(vcov(pooled)))),
      2
    )
  })
}

test_that("copies carry the doubt of a column that is seldom seen", {
  values <- latent_data(200)
  values[-(1:8), 1] <- NA
  means <- vapply(
    simulate(ppca(values), 60, 1, newdata = values),
    function(copy) mean(copy[, 1]),
    0
  )
  expect_gt(sd(means), 0.7 * 0.3 / sqrt(8))
})

test_that("choose_ndim() gathers its warnings into one", {
  values <- replace(latent_data(30)[, 1:2] %*% matrix(1:10 %% 4, 2), c(3, 50), NA)
  expect_length(capture_warnings(choose_ndim(values, c(1, 2, 9))), 1)
})
