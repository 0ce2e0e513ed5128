# Terms and responses that could be read as something that they are not.

data <- example_data(80)
new <- example_data(6, seed = 2)

test_that("a numeric `by` multiplies its term", {
  fit <- gpr(y ~ k_matern(a, by = b, sd = 0.7, lengthscale = 1.5), data, noise_sd = 0.5)
  kernel <- function(x, z) dense_matern(x$a, z$a, 0.7, 1.5) * outer(x$b, z$b)
  dense <- dense_posterior(
    kernel(data, data) + diag(0.25, 80),
    data$y,
    kernel(new, data),
    kernel(new, new)
  )
  expect_close(moments(fit, new)[c("mean", "epistemic")], c(dense$mean, diag(dense$cov)))
  expect_close(logLik(fit), dense$evidence)
  expect_close(
    kernel_matrix(k_matern(a, by = b, sd = 0.7, lengthscale = 1.5), new),
    kernel(new, new)
  )
  slopes <- predict(fit, transform(new, b = b + 1)) - predict(fit, new)
  expect_close(predict(fit, new, deriv = "b"), slopes, 1e-6)
})

test_that("a varying coefficient does not depend on its multiplier's units", {
  fitted_with <- function(unit) fitted(gpr(y ~ k_matern(a, by = b), transform(data, b = unit * b)))
  expect_close(fitted_with(1e4), fitted_with(1), 1e-4)
})

test_that("numbered groups are pointed out, and stay groups beside a group term", {
  data$id <- as.integer(data$g) + 1
  expect_report(gpr(y ~ k_rbf(a, by = id), data), "factor\\(id\\)")
  expect_no_warning(gpr(y ~ k_rbf(a, by = as.numeric(id)), data))
  expect_close(
    fitted(gpr(y ~ k_rbf(a, by = id) + (1 | id), data)),
    fitted(gpr(y ~ k_rbf(a, by = g) + (1 | g), data)),
    1e-4
  )
})

test_that("other packages' special terms are refused, unless the function is the user's", {
  for (term in c("strata(g)", "cluster(g)", "survival::frailty(g)", "b:s(a)", "ar1(a | g)")) {
    for (fitter in list(blr, gpr)) {
      expect_refusal(fitter(reformulate(c("b", term), "y"), data), "ordinary column")
    }
  }
  s <- function(x) x^2
  expect_close(fitted(blr(y ~ s(a), data)), fitted(blr(y ~ I(a^2), data)))
})

test_that("durations are not taken for normal numbers by default", {
  skip_if_not_installed("survival")
  lung <- survival::lung
  expect_refusal(blr(survival::Surv(time, status) ~ age, lung), "durations")
  expect_refusal(gpr(survival::Surv(time, status) ~ age, lung[1:80, ]), "durations")
  for (model in c(survival::Surv(time, status) ~ age, survival::Surv(log(time), status) ~ age)) {
    expect_close(
      coef(blr(model, lung, prior_flat(), family = gaussian())),
      coef(survival::survreg(model, lung, dist = "gaussian")),
      1e-4
    )
  }
  expect_no_error(blr(survival::Surv(log(time), status) ~ age, lung))
})

test_that("a point's height is a coordinate", {
  skip_if_not_installed("sf")
  points <- sf::st_as_sf(data, coords = c("b", "w", "a"))
  fit <- gpr(y ~ k_matern(geometry), points)
  expect_close(predict(fit, points[1:5, ]), fitted(gpr(y ~ k_matern(b, w, a), data))[1:5])
  expect_refusal(predict(fit, sf::st_zm(points)), "Z in every point")
  expect_output(print(summary(fit)), "Z")
  flat <- sf::st_as_sf(transform(data, w = 0), coords = c("a", "b", "w"))
  expect_close(fitted(gpr(y ~ k_matern(geometry), flat)), fitted(gpr(y ~ k_matern(a, b), data)))
})

test_that("a map of polygons shows each area's own prediction", {
  skip_if_not_installed("sf")
  withr::local_pdf(NULL)
  areas <- sf::st_buffer(sf::st_as_sf(data, coords = c("a", "b"), remove = FALSE), 0.05, 2)
  areas$y[3] <- NA
  fit <- gpr(y ~ w + k_matern(a, b), areas, na.action = na.omit)
  expect_close(plot(fit, which = "map")$mean, fitted(fit))
  expect_close(plot(fit, newdata = areas[1:9, ])$mean, predict(fit, areas[1:9, ]))
  expect_refusal(plot(fit, newdata = areas[c(1, 1), ]), "repeat")
  centred <- gpr(y ~ k_matern(sf::st_coordinates(sf::st_centroid(geometry))), areas[-3, ])
  expect_close(plot(centred)$mean, fitted(centred))
  expect_output(print(summary(centred)), "Noise SD")
})

test_that("the original scale undoes an angle, and refuses what it cannot undo", {
  shares <- data.frame(x = 1:20, k = c(3:12, 11:20) + sin(1:20), n = 30)
  fit <- blr(asin(sqrt(k / n)) ~ x, shares, noise_sd = 0.05, prior = prior_flat())
  angle <- moments(fit, shares)
  expect_close(
    predict(fit, shares, scale = "original"),
    (1 - cos(2 * angle$mean) * exp(-2 * angle$variance)) / 2,
    1e-5
  )
  expect_close(
    predict(fit, shares, scale = "original", interval = "prediction")[, -1],
    sin(predict(fit, shares, interval = "prediction")[, -1])^2
  )
  expect_refusal(predict(blr(abs(k / n) ~ x, shares), scale = "original"), "abs")
  expect_refusal(predict(blr(cbind(shares$x), log(shares$k)), scale = "original"), "before the fit")
})

test_that("a group term's factor has its own contrasts", {
  data$h <- gl(10, 8)
  contrasts(data$g) <- contr.sum(3)
  data[c("g1", "g2")] <- model.matrix(~g, data)[, -1]
  fit <- gpr(y ~ b + (g | h), data, integrate = FALSE)
  expect_named(nlme::ranef(fit)$h, c("(Intercept)", "g1", "g2"))
  by_hand <- gpr(y ~ b + (g1 + g2 | h), data, integrate = FALSE)
  expect_close(list(logLik(fit), fitted(fit)), list(logLik(by_hand), fitted(by_hand)), 1e-3)
})

test_that("k_auto() keeps a period that is given, however few the times", {
  few <- data.frame(t = 1:7, y = c(1, 5, 2, 0, 1.2, 5.1, 2.1))
  expect_match(deparse1(formula(gpr(y ~ k_auto(t, period = 4), few))), "period = 4")
})

test_that("the search for cycles does not depend on the order of a factor's levels", {
  series <- withr::with_seed(1, {
    t <- 1:240
    g <- factor(t %% 6)
    data.frame(t, g, y = c(0, 9, -7, 4, -12, 6)[g] + sinpi(2 * t / 17) + rnorm(240, sd = 0.3))
  })
  for (order in list(0:5, c(3, 0, 5, 1, 4, 2))) {
    series$g <- factor(series$g, order)
    for (model in c(y ~ g + k_auto(t), y ~ g + k_periodic(t))) {
      table <- hyperparameters(gpr(model, series, integrate = FALSE))
      expect_close(table$estimate[table$parameter == "period"], 17, 0.01)
    }
  }
})
