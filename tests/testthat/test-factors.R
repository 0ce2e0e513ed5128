factor_data <- function(count = 80, width = 7, missing = 0) {
  values <- latent_data(count, width, missing = missing)
  withr::with_seed(2, values + rnorm(length(values)) * rep(seq_len(width) / width, each = count))
}

# Of the means, two columns of loadings and the noise SDs.
factor_likelihood <- function(at, values) {
  at <- matrix(at, ncol(values))
  covariance <- tcrossprod(at[, 2:3]) + diag(at[, 4]^2)
  sum(apply(values, 1, function(row) {
    dense_log_density((row - at[, 1])[!is.na(row)], covariance[!is.na(row), !is.na(row)])
  }))
}

test_each_path("a noise for each column gives factanal()'s solution, in any units", {
  fit <- ppca(mtcars, 3, noise = "each")
  want <- factanal(mtcars, 3, rotation = "none")
  sds <- apply(mtcars, 2, sd) * sqrt(31 / 32)
  expect_close((sigma(fit) / sds)^2, want$uniquenesses, 1e-3)
  expect_close(abs(coef(fit) / sds), abs(unclass(loadings(want))), 1e-3)
  expect_named(sigma(fit), names(mtcars))
  expect_close(fit$model$shares, colMeans(loadings(want)^2), 1e-3)
  scaled <- ppca(mtcars, 3, scale. = TRUE, noise = "each")
  expect_close(list(predict(scaled), logLik(scaled)), list(predict(fit), logLik(fit)), 1e-5)
  expect_close(
    abs(varimax(loadings(scaled))$loadings) * sqrt(32 / 31),
    abs(varimax(loadings(want))$loadings),
    1e-2
  )
  expect_equal(attr(logLik(fit), "df"), 11 + 11 * 12 / 2 - want$dof)
  expect_output(print(fit), "Factor analysis")
})

test_that("it maximises the likelihood with gaps, and with more columns than rows", {
  for (values in list(factor_data(missing = 0.1), factor_data(20, 30))) {
    fit <- ppca(values, 2, noise = "each", integrate = FALSE)
    at <- c(predict(fit, latent = c(0, 0)), coef(fit), sigma(fit))
    expect_close(logLik(fit), factor_likelihood(at, values), 1e-7)
    expect_lt(max(abs(finite_differences(function(at) factor_likelihood(at, values), at))), 0.05)
    expect_close(logLik(ppca(values, 2, noise = "each")), logLik(fit))
    row <- replace(colMeans(values, TRUE) + 1, 2:3, NA)
    prior <- mvnormal(at[seq_along(row)], tcrossprod(coef(fit)) + diag(sigma(fit)^2))
    want <- condition_on(prior, -(2:3), row[-(2:3)])
    filled <- predict(fit, row, type = "imputed", se.fit = TRUE)
    expect_close(c(filled$fit[2:3], filled$se.fit[2:3]^2), c(want$mean, diag(want$cov)))
    draws <- simulate(fit, 400, seed = 1, newdata = row)
    expect_close(cov(do.call(rbind, draws)[, 2:3]), want$cov, 0.2)
  }
})

test_that("a noise that goes to zero is reported, and its column is still uncertain", {
  expect_report(fit <- ppca(iris[1:4], 1, noise = "each"), "`Petal.Length` ended near zero")
  expect_close(sigma(fit)^2 / apply(iris[1:4], 2, var), factanal(iris[1:4], 1)$uniquenesses, 0.05)
  filled <- predict(fit, replace(iris[1:4], 3, NA), type = "imputed", se.fit = TRUE)
  expect_close(sd(((filled$fit - iris[1:4]) / filled$se.fit)[, 3]), 0.9, 0.15)
  expect_silent(ppca(iris[1:4], 1, noise = "each", integrate = TRUE))
  expect_report(ppca(iris[1:4], 2, noise = "each"), "cannot identify")
})

test_that("noises that differ are not taken for further factors", {
  expect_silent(fit <- ppca(factor_data(400, 80), NULL, noise = "each"))
  expect_equal(ncol(coef(fit)), 2)
})

test_that("factor analysis takes pieces, a constant column and an empty row", {
  values <- as.data.frame(factor_data())
  fit <- ppca(values, noise = "each")
  pieces <- ppca(data_chunks(split(values, 1:4)), noise = "each")
  expect_close(list(coef(pieces), sigma(pieces)), list(coef(fit), sigma(fit)), 1e-4)
  expect_close(coef(ppca(cbind(values, same = 2), noise = "each")), rbind(coef(fit), 0), 1e-4)
  expect_report(
    empty <- ppca(cbind(rbind(values, NA), same = c(rep(2, 80), NA)), noise = "each"),
    "row 81"
  )
  expect_close(coef(empty), rbind(coef(fit), 0), 0.1)
})

test_each_path("a sparse matrix gives the dense answers", {
  skip_if_not_installed("Matrix")
  set.seed(1)
  for (shape in list(c(90, 25), c(25, 90))) {
    rates <- exp(matrix(rnorm(2 * shape[1]), ncol = 2) %*% matrix(rnorm(2 * shape[2]), 2) / 2 - 1)
    dense <- cbind(matrix(rpois(length(rates), rates), shape[1]), 0)
    sparse <- Matrix::Matrix(dense, sparse = TRUE)
    factors <- function(...) suppressWarnings(ppca(..., noise = "each"))
    for (model in list(ppca, dual_ppca, factors)) {
      for (center in c(TRUE, FALSE)) {
        answers <- function(x) {
          fit <- model(x, 2, center, scale. = center)
          new <- predict(fit, x[1:5, ], se.fit = TRUE)
          list(coef(fit), sigma(fit), logLik(fit), predict(fit), new, residuals(fit))
        }
        expect_close(answers(sparse), answers(dense), 1e-4)
      }
    }
  }
  expect_close(coef(ppca(sparse > 0, subset = -1)), coef(ppca(0 + (dense[-1, ] > 0))), 1e-6)
  expect_close(coef(ppca(sparse, family = poisson())), coef(ppca(dense, family = poisson())))
})

test_that("a sparse matrix is not filled in, and bad cells are named", {
  skip_if_not_installed("Matrix")
  set.seed(1)
  rows <- sample(3000, 3e4, TRUE)
  sparse <- Matrix::sparseMatrix(rows, sample(400, 3e4, TRUE) + 400 * (rows %% 3), x = 1)
  withr::local_options(woodbury.memory_limit = 0.01)
  for (model in list(ppca, dual_ppca)) {
    fit <- model(sparse, 2)
    expect_gt(min(cancor(predict(fit, sparse), outer(1:3000 %% 3, 1:2, `==`))$cor), 0.9)
    expect_refusal(fitted(fit), "Reconstructing")
  }
  expect_refusal(ppca(sparse, integrate = TRUE), "dense")
  expect_refusal(gplvm(sparse), "sparse")
  sparse[2, 7] <- NA
  expect_refusal(ppca(sparse), "column `7`")
})
