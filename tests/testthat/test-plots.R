data <- example_data()

# Draws, and checks that the layout is left as it was and the data come back unprinted.
drawn <- function(code) {
  withr::local_pdf(NULL)
  kept <- c("mfrow", "mar", "mgp", "cex", "ask", "las", "xpd")
  before <- par(kept)
  result <- expect_silent(withVisible(code))
  expect_false(result$visible)
  expect_equal(par(kept), before)
  result$value
}

for (name in names(regressions)) {
  test_that(paste(name, "draws each view from its predictions"), {
    single <- regressions[[name]](y ~ a, data)
    bands <- drawn(plot(single, main = "Title"))
    expect_close(bands[c("mean", "lwr", "upr")], predict(single, bands, interval = "credible"))
    expect_close(
      bands[c("mean", "prediction_lwr", "prediction_upr")],
      predict(single, bands, interval = "prediction")
    )
    fit <- regressions[[name]](y ~ a + b + g, data)
    expect_named(drawn(plot(fit, "inputs")), c("a", "b", "g"))
    expect_named(drawn(plot(fit, "terms")), colnames(predict(fit, type = "terms")))
    expect_close(drawn(plot(fit, "diagnostics"))$mean, cross_validate(fit)$mean)
    expect_true(all(drawn(plot(fit, "coefficients"))$estimate %in% coef(fit)))
    expect_setequal(drawn(plot(fit, "fit"))$g, data$g)
    expect_refusal(plot(single, "map"), "2 numeric inputs")
  })
}

test_that("maps are blank far from the data, and dates stay dates", {
  map <- drawn(plot(gpr(y ~ a + b, transform(data, b = a + b / 5))))
  expect_true(is.na(map$mean[80]))
  expect_false(is.na(map$mean[40 * 80 + 40]))
  expect_s3_class(
    drawn(plot(gpr(y ~ a, transform(data, a = as.Date("2020-01-01") + 100 * a))))$a,
    "Date"
  )
})

test_that("latent models, kernels and scores draw their data", {
  values <- latent_data()
  for (model in latent_models) {
    fit <- model(values)
    map <- drawn(plot(fit, colour = values[, 1], newdata = values[1:3, ]))
    expect_close(map[1:2], rbind(predict(fit), predict(fit, values[1:3, ])))
    expect_named(
      drawn(plot(fit, dims = 2, colour = rep(c("x", "y"), 20))),
      c("dim2", "row", "new", "colour")
    )
    expect_refusal(plot(fit, colour = 1:3), "colour")
  }
  expect_close(drawn(biplot(ppca(values)))[-1], coef(ppca(values)))
  expect_close(
    drawn(screeplot(dual_ppca(values)))$share,
    summary(prcomp(values))$importance[2, 1:2],
    1e-4
  )
  expect_s3_class(drawn(plot(choose_ndim(values, 1:2))), "data.frame")
  line <- drawn(plot(k_rbf(a, lengthscale = 2)))
  expect_close(line$covariance, exp(-line$x^2 / 8))
  expect_equal(range(drawn(plot(cross_validate(blr(y ~ a, data), gpr(y ~ a, data))))$covered), 0:1)
})

test_that("the checks of residuals show what is left in them", {
  series <- withr::with_seed(1, data.frame(t = 1:400, y = c(arima.sim(list(ar = 0.6), 400))))
  fit <- blr(y ~ t, series[order(sin(1:400)), ], prior_flat())
  want <- acf(residuals(lm(y ~ t, series)), plot = FALSE)$acf[2:4]
  expect_close(drawn(plot(fit, "acf"))$correlation[1:3], want, 0.01)
  expect_close(cooks.distance(fit)[rownames(series)], cooks.distance(lm(y ~ t, series)))
  counts <- blr(breaks ~ wool, warpbreaks, prior_flat(), family = poisson)
  expect_close(
    cooks.distance(counts),
    cooks.distance(glm(breaks ~ wool, poisson, warpbreaks)),
    1e-4
  )
  expect_gt(with(drawn(plot(counts, "qq")), mean(residual < lwr | residual > upr)), 0.3)

  field <- withr::with_seed(1, data.frame(x = runif(400), z = runif(400), noise = rnorm(400)))
  field$y <- sinpi(3 * field$x) * sinpi(3 * field$z) + field$noise / 5
  expect_lt(drawn(plot(blr(y ~ x + z, field), "variogram"))$semivariance[1], 0.3)
  expect_gt(drawn(plot(gpr(y ~ x + z, field), "variogram"))$semivariance[1], 0.8)
  expect_refusal(plot(fit, "variogram"), "2 numeric inputs")
  expect_refusal(plot(fit, "ranef"), "group term")
})
