above <- function(fit, new, threshold, ...) {
  predict(fit, new, type = "exceedance", threshold = threshold, ...)
}

cases <- c(
  family_cases[!names(family_cases) %in% c("ordinal", "categorical", "censored")],
  list(
    gaussian = list(family = gaussian(), drawn = function(f) rnorm(length(f), f)),
    inverse = list(family = Gamma(), drawn = function(f) rgamma(length(f), 9, 9 * (f + 4))),
    zeros = list(
      family = family_zero_inflated(poisson()),
      drawn = function(f) rpois(length(f), exp(f + 1)) * rbinom(length(f), 1, 0.7)
    )
  )
)

for (name in names(cases)) {
  test_that(paste("a", name, "fit's exceedances are the shares of its draws"), {
    data <- family_data(cases[[name]], 60)
    fit <- gpr(y ~ b + k_rbf(x), data, family = cases[[name]]$family)
    new <- data[1:4, ]
    for (noise in c(FALSE, TRUE)) {
      draws <- as.matrix(simulate(fit, 4000, seed = 1, newdata = new, noise = noise))
      threshold <- diag(apply(draws, 1, quantile, c(0.1, 0.4, 0.6, 0.9), type = 1))
      want <- rowMeans(draws > threshold)
      expect_lt(max(abs(above(fit, new, threshold, noise = noise) - want)), 0.04)
      expect_close(above(fit, new, -1e3, noise = noise), rep(1, 4), 1e-4)
      expect_close(above(fit, new, 1e6, noise = noise), rep(0, 4), 1e-4)
    }
  })
}

test_that("a threshold at a limit leaves that limit's tail", {
  new <- data.frame(speed = c(5, NA, 20))
  fits <- list(blr(dist ~ speed, cars, prior_flat()), gpr(-log(dist) ~ speed, cars))
  for (fit in fits) {
    for (interval in c("credible", "prediction")) {
      limit <- predict(fit, new, interval = interval, scale = "original")[, "upr"]
      got <- above(
        fit,
        new,
        replace(limit, 2, 0),
        noise = interval == "prediction",
        scale = "original"
      )
      expect_close(got, c(0.025, NA, 0.025), 1e-3)
    }
    limit <- predict(fit, cars, interval = "credible", combine = ~1, scale = "original")[, "lwr"]
    expect_close(above(fit, cars, limit, combine = ~1, scale = "original"), 0.975, 0.01)
  }
  for (name in c("ordinal", "categorical")) {
    data <- family_data(family_cases[[name]])
    fit <- blr(y ~ b, data, family = family_cases[[name]]$family)
    limit <- predict(fit, data[1:3, ], interval = "credible")$lwr[, 2]
    expect_close(above(fit, data[1:3, ], limit)[, 2], rep(0.975, 3), 0.01)
  }
  expect_refusal(above(fits[[1]], new, 1:2), "one number, or 3")
  expect_refusal(predict(fits[[1]], new, threshold = 1), "exceedance")
})
