# Draws at more rows than a covariance matrix is formed for.

rows_for_draws <- function(count, seed) {
  data <- example_data(count, seed)
  transform(data, h = factor(rep_len(1:150, count)))
}

data <- rows_for_draws(130, 1)
new <- rows_for_draws(2010, 2)
models <- list(
  `a smooth sum with groups` = k_rbf(a, sd = 1, lengthscale = 0.5) +
    k_rbf(b, sd = 1, lengthscale = 0.5) +
    k_group(h, sd = 1),
  `a rough sum` = k_matern(a, nu = 1 / 2, sd = 1, lengthscale = 0.5) +
    k_matern(b, by = g, nu = 1 / 2, sd = 1, lengthscale = 0.5)
)

# Rows, differences between near rows, and sums over groups must all have the joint distribution's
# SD. With 400 draws an SD has an error of 3.5%.
expect_joint_spread <- function(fit, ...) {
  joint <- predict(fit, new, type = "joint", ...)
  deviations <- as.matrix(simulate(fit, 400, 1, new, noise = FALSE, ...)) - joint$mean
  near <- order(new$a)[1:41]
  pick <- diag(2010)
  combinations <- rbind(
    pick[1:40, ],
    pick[near[-1], ] - pick[near[-41], ],
    t(outer(new$h, 140:150, `==`)),
    new$a < 1
  )
  variances <- rowSums((combinations %*% joint$cov) * combinations)
  testthat::expect_lt(
    max(abs(log(rowMeans((combinations %*% deviations)^2) / variances))) / 2,
    0.16
  )
  testthat::expect_lt(max(abs(log(rowMeans(deviations^2) / diag(joint$cov)))) / 2, 0.2)
}

for (method in list("exact", inducing(140), vecchia(15))) {
  for (name in names(models)) {
    test_that(paste(name, "has the posterior's spread under", format(as_method(method))), {
      skip_on_cran()
      expect_joint_spread(gpr(
        as.formula(paste("y ~ w +", format(models[[name]]))),
        data,
        noise_sd = 0.2,
        method = method
      ))
    })
  }
}

test_that("derivatives and centred terms are drawn with their own spread", {
  skip_on_cran()
  formula <- y ~ w + k_rbf(a, sd = 1, lengthscale = 0.5, name = "a") + k_matern(a, b, sd = 1)
  for (method in list("exact", vecchia(15))) {
    fit <- gpr(formula, data, noise_sd = 0.2, method = method)
    expect_joint_spread(fit, deriv = "a")
    expect_joint_spread(fit, exclude = "a")
  }
})

test_that("Vecchia's joint covariance is that of its predictions' errors", {
  kernel <- models[[2]]
  new <- new[1:6, ]
  fit <- gpr(y ~ 0 + a + b + g, data, kernel, 0.2, vecchia(10))
  # The predictions are linear in the response, so unit responses give their weights.
  weights <- sapply(seq_len(nrow(data)), function(row) {
    fit$model$posterior$columns[] <- seq_len(nrow(data)) == row
    predict(fit, new, neighbours = 12)
  })
  errors <- cbind(-weights, diag(6))
  prior <- kernel_matrix(kernel, rbind(data, new)) + diag(rep(c(0.04, 0), c(nrow(data), 6)))
  expect_close(
    predict(fit, new, type = "joint", neighbours = 12)$cov,
    errors %*% prior %*% t(errors)
  )
})

test_that("the mean of draws at many rows in six inputs has the exact spread", {
  rows <- withr::with_seed(1, data.frame(x = matrix(runif(6 * 3100), ncol = 6), y = rnorm(3100)))
  kernel <- k_matern(nu = 1 / 2, lengthscale = 0.5, sd = 1)
  fit <- gpr(y ~ ., rows[1:100, ], kernel = kernel, noise_sd = 0.3)
  new <- rows[-(1:100), ]
  drawn <- sd(colMeans(simulate(fit, 1500, seed = 1, newdata = new, noise = FALSE)))
  expect_close(drawn / sqrt(moments(fit, new, combine = ~1)$epistemic), 1, 0.05)
})
