data <- transform(example_data(90), h = gl(9, 10), t = rep(0:8 / 2, 10))
written <- function(model) {
  deparse1(formula(suppressMessages(gpr(model, data, integrate = FALSE)))[[3]])
}

test_that("mgcv's smooths are read as kernels", {
  expect_equal(
    written(y ~ g + s(a, k = 20) + mgcv::s(b, by = g, bs = "cr")),
    "g + k_matern(a) + k_matern(b, by = g)"
  )
  expect_equal(written(y ~ te(a, b) + ti(a, t)), "k_matern(a, b) + k_matern(a, t)")
  expect_equal(written(y ~ s(h, bs = "re") + s(a, h, bs = "re")), "(1 | h) + (0 + a | h)")
  expect_equal(written(y ~ s(g, h, bs = "re") + s(b, bs = "re")), "(1 | g:h) + k_linear(b)")
  expect_equal(written(y ~ s(a, h, bs = "fs", m = 1)), "k_matern(a, by = h)")
  expect_equal(written(y ~ te(t, a, bs = c("cc", "tp"))), "k_matern(a) * k_periodic(t, period = 4)")
  expect_equal(written(y ~ s(a, b, bs = "sos")), "k_matern(lonlat(b, a))")
  expect_message(fit <- gpr(y ~ s(a, k = 5), data), "`k` has no use")
  expect_close(fitted(update(fit, . ~ . + s(b))), fitted(gpr(y ~ k_matern(a) + k_matern(b), data)))
  expect_refusal(update(fit, . ~ . - s(a)), "written as the kernel")
  expect_refusal(gpr(y ~ s(a, fx = TRUE), data), "at most `by`")
  expect_refusal(gpr(y ~ s(h, bs = "mrf"), data), "`bs`")
  expect_refusal(gpr(y ~ s(absent), data), "absent")
  expect_refusal(blr(y ~ s(a), data), "in `gpr")
})

test_that("`offset` is a term of the formula, once", {
  fit <- blr(y ~ a, data, prior_flat(), offset = 2 * b)
  expect_close(predict(fit, data[1:3, ]), predict(lm(y ~ a, data, offset = 2 * b), data[1:3, ]))
  expect_close(coef(update(fit, . ~ . + t)), coef(lm(y ~ a + t, data, offset = 2 * b)))
  expect_close(coef(update(fit, offset = b)), coef(lm(y ~ a, data, offset = b)))
  expect_close(fitted(gpr(y ~ a, data, offset = b)), fitted(gpr(y ~ a + offset(b), data)))
  expect_refusal(blr(cbind(data$a), data$y, offset = data$b), "beside a formula")
})

test_that("an argument from habit names its counterpart", {
  expect_refusal(gpr(y ~ a, data, REML = FALSE), "evidence")
  expect_refusal(gpr(y ~ s(a), data, method = "REML"), "evidence")
  expect_refusal(blr(y ~ a, data, random = ~ 1 | g), "`\\(1 \\| g\\)`")
  expect_refusal(gpr(y ~ a, data, correlation = stop("never read")), "nu = 1/2")
  expect_refusal(gpr(y ~ a, data, iter = 2000), "as_draws")
})
