test_that("conditioning, marginals and densities equal their formulas", {
  set.seed(1)
  cov <- crossprod(matrix(rnorm(40), 10))
  x <- mvnormal(c(a = 1, b = 2, c = 3, d = 4), cov)
  gain <- cov[c(1, 3), c(4, 2)] %*% solve(cov[c(4, 2), c(4, 2)])
  expect_close(
    condition_on(x, c("d", "b"), c(0, 1)),
    list(c(1, 3) + gain %*% c(-4, -1), cov[c(1, 3), c(1, 3)] - gain %*% cov[c(4, 2), c(1, 3)])
  )
  expect_close(x[-1], list(2:4, cov[-1, -1]))
  expect_close(
    log_density(x, rbind(1:4, 0)),
    c(dense_log_density(numeric(4), cov), dense_log_density(1:4, cov))
  )
  expect_close(log_density(x["b"], 0:2), dnorm(0:2, 2, sqrt(cov[2, 2]), log = TRUE))
  expect_output(print(x), "4 dimensions")
})

test_that("a singular covariance can be drawn from, and a seed leaves the stream alone", {
  prior <- gp_prior(k_rbf(sd = 2), seq(0, 3, length.out = 200), mean = sin)
  set.seed(1)
  before <- .Random.seed
  draws <- simulate(prior, 10000, seed = 2)
  expect_identical(.Random.seed, before)
  expect_identical(simulate(prior, 10000, seed = 2), draws)
  expect_close(list(rowMeans(draws), cov(t(draws))), prior, 0.06)
  expect_refusal(log_density(prior, numeric(200)), "singular")
})

test_that("bad distributions are refused", {
  expect_refusal(mvnormal(1:2, matrix(c(1, 2, 2, 1), 2)), "semidefinite")
  expect_refusal(mvnormal(1:2, matrix(c(1, 0, 0.5, 1), 2)), "symmetric")
  expect_refusal(mvnormal(1:3, diag(2)), "3 by 3")
  expect_refusal(mvnormal(1:2, diag(2))[3], "`i`")
  expect_refusal(condition_on(mvnormal(1:2, diag(2)), 1, 1:2), "value")
})

test_that("woodbury_solve() equals solve(), also for a singular C and a small A", {
  set.seed(1)
  left <- matrix(rnorm(60), 20)
  right <- matrix(rnorm(60), 3)
  middle <- tcrossprod(1:3)
  b <- matrix(rnorm(40), 20)
  base <- diag(20) + 0.1
  expect_close(
    woodbury_solve(base, left, middle, b, right),
    solve(base + left %*% middle %*% right, b)
  )
  expect_close(
    woodbury_solve(rep(1e-6, 20), left, 1:3, left[, 1]),
    left %*% solve(diag(1e-6, 3) + 1:3 * crossprod(left), c(1, 0, 0)),
    1e-7
  )
  expect_refusal(woodbury_solve(c(0, 2:20), left, middle, b), "`A`")
  expect_refusal(woodbury_solve(1:20, left[-1, ], middle, b), "`U`")
})
