# What users read: printed fits, and the messages for bad input.
data <- example_data(30)

test_that("fits print and summarise", {
  fits <- list(
    blr(mpg ~ wt + factor(cyl), mtcars),
    blr(breaks ~ wool + tension, warpbreaks, family = poisson()),
    gpr(dist ~ k_rbf(speed, sd = 40, lengthscale = 15), cars, noise_sd = 15),
    gpr(dist ~ k_rbf(speed, sd = 40, lengthscale = 15), cars, noise_sd = 15, method = vecchia(49)),
    gpr(
      dist ~ k_rbf(speed, sd = 40, lengthscale = 15),
      cars,
      noise_sd = 15,
      method = inducing(cars)
    ),
    gpr(breaks ~ wool + k_group(tension, sd = 0.3), warpbreaks, family = poisson()),
    ppca(USArrests, scale. = TRUE)
  )
  expect_snapshot(
    for (fit in fits) {
      print(fit)
      cat("\n")
    }
  )
  expect_snapshot(
    for (fit in fits[c(1, 3, 6, 7)]) {
      print(summary(fit))
      cat("\n")
    }
  )
  expect_snapshot(list(vecchia(), inducing(9, TRUE), prior_ard(), k_rq(a, alpha = estimated(2))))
})

messages_of <- function(...) {
  for (call in as.list(substitute(list(...)))[-1]) {
    said <- tryCatch(
      eval(call, parent.frame()),
      woodbury_error = identity,
      woodbury_warning = identity
    )
    writeLines(c(deparse1(call), strwrap(conditionMessage(said), 90, 2, 2)))
  }
}

test_that("what the core refuses or finds wrong is put into words", {
  expect_snapshot(messages_of(
    blr(y ~ a + b + I(a - b), data, prior_flat()),
    blr(y ~ a + b + w, data[1:3, ], prior_flat()),
    gpr(y ~ a + k_rbf(b), data[1:2, ]),
    gpr(y ~ k_rbf(a, by = g), data, method = inducing(2)),
    blr(y ~ a, data, prior_normal(1e9), 1e-9, "dual"),
    blr(y ~ I(a * 1e-170), data),
    cross_validate(gpr(y ~ g + k_rbf(a), data), group = g),
    blr(y ~ a + I(0 * b), data, prior_flat()),
    gpr(I(2 * a) ~ a + k_rbf(b), data),
    gpr(y ~ a, data, noise_sd = estimated(upper = 0.01))
  ))
})

test_that("families and their limits are explained", {
  counts <- gpr(breaks ~ wool + k_group(tension), warpbreaks, family = poisson())
  expect_snapshot(messages_of(
    gpr(y ~ a, data, family = binomial()),
    gpr(y ~ a, data, family = quasipoisson()),
    blr(y ~ a, data, family = "counts"),
    blr(I(dist - 3) ~ speed, cars, family = poisson()),
    gpr(I(dist / 4) ~ speed, cars, family = poisson()),
    gpr(dist ~ speed, cars, noise_sd = 1, family = poisson()),
    blr(Species ~ ., iris),
    blr(am == 1 ~ wt, mtcars),
    blr(mpg > 20 ~ wt + mpg, mtcars, prior_flat(), family = binomial()),
    predict(counts, type = "class"),
    predict(counts, terms = "wool"),
    predict(counts, type = "joint", noise = TRUE),
    predict(counts, weights = 2),
    cross_validate(counts, blr(breaks ~ wool, warpbreaks)),
    gpr(y ~ k_rbf(a, sd = estimated(prior = 2:1)), data),
    blr(y ~ a, data, noise_sd = estimated(upper = 1, prior = 2:3)),
    ppca(USArrests, integrate = "no"),
    log_density(1, 2)
  ))
})
