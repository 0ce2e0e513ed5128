test_that("every exported kernel is in the battery", {
  expect_setequal(
    grep("^k_", getNamespaceExports("woodbury"), value = TRUE),
    c(grep("^k_", names(kernels), value = TRUE), "k_auto")
  )
})

for (kernel in kernels) {
  test_each_path(paste(format(kernel), "is a covariance with the right gradients"), {
    set.seed(1)
    data <- example_data(70)
    covariance <- kernel_matrix(kernel, data)
    expect_close(covariance, t(covariance), 1e-14)
    expect_gt(min(eigen(covariance, TRUE)$values), -1e-10)
    # A change with no point takes one from the rows.
    rows <- if (kernel$type == "change") 1:70 else 1:3
    expect_close(kernel_matrix(kernel, data[rows, ], data[66:70, ]), covariance[rows, 66:70], 1e-12)
    expect_right_gradients(kernel, data)
  })
}

test_each_path("kernels equal their formulas, near and far", {
  x <- cbind(c(0, 1e-9, 0.3, 2, 9, 40), c(1, 1, 0, -2, 5, 3))
  expect_close(
    log(kernel_matrix(k_rbf(sd = 2, lengthscale = 2:3), x)),
    log(dense_rbf(x, x, 2, 2:3)),
    1e-14
  )
  for (nu in c(0.5, 1.5, 2.5)) {
    expect_close(
      kernel_matrix(k_matern(nu = nu, sd = 2, lengthscale = 2:3), x),
      dense_matern(x, x, 2, 2:3, nu),
      1e-14
    )
  }
  for (alpha in c(0.3, 1e6)) {
    expect_close(
      kernel_matrix(k_rq(alpha = alpha), x),
      exp(-alpha * log1p(scaled_squares(x, x, 1) / (2 * alpha))),
      1e-14
    )
  }
  expect_close(
    kernel_matrix(k_periodic(period = 1.7, sd = 2, lengthscale = 0.8), x[, 1]),
    dense_periodic(x[, 1], x[, 1], 2, 0.8, 1.7),
    1e-12
  )
  expect_close(kernel_matrix(k_linear(sd = 2) + k_constant(sd = 3), x), 4 * tcrossprod(x) + 9)
  expect_close(kernel_matrix(k_group(), c("a", "b"), c("b", "c")), c(0, 1, 0, 0))
  expect_close(
    kernel_matrix(k_rbf(lengthscale = 2), data.frame(g = c("a", "b", "c")))[1, ],
    exp(-c(0, 1, 1) / 8)
  )
  expect_close(kernel_matrix(k_rbf(lengthscale = 3), 1.7e15 + 0:1)[1, 2], exp(-1 / 18), 1e-14)
  expect_close(kernel_matrix(k_matern(), c(0, 1e200)), diag(2))
})

test_that("distances on the sphere are chords in km, and longitudes wrap", {
  places <- data.frame(lon = c(0, 90, 360, 10), lat = c(0, 0, 0, 90))
  expect_close(
    kernel_matrix(k_rbf(lonlat(lon, lat), lengthscale = 6371), places)[1, ],
    exp(-c(0, 1, 0, 1))
  )
  expect_refusal(lonlat(10, 120), "lat.*120")
})

test_that("random kernel trees have the right gradients, on every instruction set alike", {
  set.seed(2)
  for (count in c(5, 8, 33, 64, 65, 129)) {
    kernel <- random_kernel(2)
    data <- example_data(count)
    expect_right_gradients(kernel, data)
    found <- objectives_for(kernel, data)
    for (objective in found$by_method) {
      expect_close(
        withr::with_options(list(woodbury.vectorise = FALSE), objective(found$at)),
        objective(found$at),
        1e-6
      )
    }
  }
})

test_that("random kernel trees at any scale give variances that are not negative", {
  set.seed(3)
  for (round in 1:6) {
    data <- transform(
      example_data(30, round),
      a = a * 10^runif(1, -6, 6),
      y = y * 10^runif(1, -6, 6)
    )
    fit <- suppressWarnings(gpr(
      y ~ 1,
      data,
      kernel = random_kernel(1),
      method = limits(data)[[round %% 3 + 1]]
    ))
    expect_true(all(moments(fit, rbind(data, transform(data, a = a + 1e-9)))$epistemic >= 0))
  }
})

test_that("kernels print as the calls that make them", {
  kernel <- (k_matern(a, nu = 1.5, by = g) + k_linear(inputs = "b c")) *
    k_rq(lengthscale = estimated(2, upper = 5), name = "x")
  expect_equal(eval(str2lang(format(kernel))), kernel)
})

test_that("absurd kernels are refused at once", {
  expect_refusal(k_rbf(sd = -1), "sd.*-1")
  expect_refusal(k_rbf(lengthscale = NaN), "lengthscale")
  expect_refusal(k_rbf(lenghtscale = 1), "lenghtscale")
  expect_refusal(k_rbf(2), "columns")
  expect_refusal(k_matern(nu = -2), "nu")
  expect_refusal(2 * k_rbf(), "sd")
  expect_refusal(k_rbf() - k_rbf(), "-")
  expect_refusal(estimated(3, upper = 2), "exceed")
  expect_refusal(kernel_matrix(k_rbf(lengthscale = 1:3), diag(2)), "lengthscale")
  expect_refusal(Reduce(function(kernel, k) kernel * k_rbf() + k_rbf(), 1:5000, k_rbf()), "at most")
  expect_refusal(gpr(reformulate(rep("k_rbf(speed)", 3000), "dist"), cars), "at most")
})
