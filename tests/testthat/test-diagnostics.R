data <- example_data()

test_that("under a flat prior the generics give what they do for lm() and glm()", {
  data$y[3] <- NA
  data$w[5] <- 0
  data$alone <- seq_len(60) == 9
  generics <- list(model.matrix, df.residual, deviance, na.action, hatvalues, rstandard, anova)
  for (action in c(na.omit, na.exclude)) {
    formula <- y ~ a * g + alone + offset(b)
    ours <- blr(formula, data, prior_flat(), weights = w + 0.1, na.action = action)
    theirs <- lm(formula, data, weights = w + 0.1, na.action = action)
    for (generic in generics) {
      expect_equal(generic(ours), generic(theirs), tolerance = 1e-7)
    }
    expect_equal(rstandard(ours, "predictive"), rstandard(theirs, type = "predictive"))
  }
  ours <- blr(y ~ a, data, prior_flat(), weights = w, na.action = na.omit)
  theirs <- lm(y ~ a, data, weights = w)
  expect_equal(
    list(hatvalues(ours), df.residual(ours)),
    list(hatvalues(theirs), df.residual(theirs))
  )
  expect_equal(anova(update(ours, . ~ 1), ours), anova(update(theirs, . ~ 1), theirs))
  counts <- blr(breaks ~ wool + tension, warpbreaks, prior_flat(), family = poisson())
  for (generic in generics) {
    want <- generic(glm(breaks ~ wool + tension, poisson(), warpbreaks))
    expect_close(generic(counts), want, 1e-5)
  }
})

for (name in names(regressions)) {
  test_that(paste(name, "has residual diagnostics"), {
    fit <- regressions[[name]](y ~ a + b, data, weights = w)
    left_out <- cross_validate(fit)
    expect_close(df.residual(fit), 60 - sum(hatvalues(fit)))
    expect_close(deviance(fit), sum(data$w * residuals(fit)^2))
    expect_close(rstandard(fit), (data$y - left_out$mean) / sqrt(left_out$variance), 0.05)
    expect_null(weights(update(update(fit, weights = NULL), weights = NULL)))
  })
}

test_that("hat values are the fitted values' derivatives", {
  fit_to <- function(data) gpr(y ~ b + k_rbf(a, sd = 1, lengthscale = 1), data, noise_sd = 0.3)
  moved <- transform(data, y = y + (seq_along(y) == 7))
  expect_close(hatvalues(fit_to(data))[7], (fitted(fit_to(moved)) - fitted(fit_to(data)))[7])
})

test_that("anova() tests linear terms by their posterior, and compares evidence", {
  fit <- gpr(y ~ b + g + k_rbf(a), data, integrate = FALSE)
  own <- 3:4
  expect_close(anova(fit)["g", "F value"], mahalanobis(coef(fit)[own], 0, vcov(fit)[own, own]) / 2)
  rough <- gpr(y ~ b + g + k_matern(a, nu = 1 / 2), data)
  expect_close(anova(fit, rough)$Change[2], logLik(rough) - logLik(fit))
  expect_report(anova(fit, update(fit, . ~ . - g)), "flat-prior terms")
  expect_refusal(anova(blr(y ~ 1, data)), "two fits")
  expect_refusal(anova(fit, update(fit, data = data[-1, ])), "same response and rows")
})

test_that("criteria keep the fits' order, and warn in either order", {
  first <- blr(y ~ b, data)
  second <- blr(y ~ a + b, data)
  for (criterion in c(AIC, BIC)) {
    table <- criterion(second, first, second)
    expect_equal(rownames(table), c("second", "first", "second.1"))
    expect_close(table[[2]], sapply(list(second, first, second), \(fit) criterion(logLik(fit))))
    expect_close(do.call(criterion, list(second, first))[[2]], table[1:2, 2])
    expect_report(criterion(first, lm(y ~ b, data)), "cannot be compared")
    expect_report(criterion(lm(y ~ b, data), first), "cannot be compared")
  }
})

test_that("a gamma model's standardised residuals are glm()'s", {
  ours <- blr(Volume ~ log(Girth), trees, prior_flat(), family = Gamma("log"))
  theirs <- glm(Volume ~ log(Girth), Gamma("log"), trees)
  for (type in c("deviance", "pearson")) {
    expect_close(rstandard(ours, type = type), rstandard(theirs, type = type), 0.02)
  }
})
