edge_sizes <- c(1:5, 11:13, 63:65, 95:97, 143:146, 255:257, 301)

test_each_path("products equal R's at sizes around every tile edge", {
  set.seed(1)
  for (size in c(edge_sizes, 770)) {
    left <- matrix(rnorm(size * 259), size)
    right <- matrix(rnorm(size * 37), size)
    expect_close(multiply(left, right, transpose_left = TRUE), crossprod(left, right), 1e-12)
    expect_close(outer_square(right), tcrossprod(right), 1e-12)
  }
})

test_each_path("factors and solves equal R's at sizes around every tile edge", {
  set.seed(1)
  for (size in edge_sizes) {
    rows <- matrix(rnorm(size * (size + 220)), ncol = size)
    lower <- t(chol(crossprod(rows)))
    expect_close(
      core(core_factorise, crossprod(rows), rows),
      list(t(forwardsolve(lower, t(rows))), 2 * sum(log(diag(lower)))),
      1e-11
    )
  }
})

test_that("a matrix that is singular, indefinite or not finite has no factor", {
  for (cells in list(c(1, 1, 1, 1), c(1, 2, 2, 1), c(1, NaN, NaN, 1), c(Inf, 0, 0, 1))) {
    expect_null(core(core_factorise, matrix(cells, 2), diag(2)))
  }
})

test_that("least squares set aside the columns that qr() does, and have its coefficients", {
  withr::local_seed(1)
  for (count in c(60, 300)) {
    columns <- matrix(rnorm(count * 130), count) * rep(10^runif(130, -4, 4), each = count)
    columns[, c(3, 40, 110)] <- cbind(0, columns[, 1:2] %*% 1:2, columns[, 105])
    columns[, 50] <- columns[, 49] * (1 + 1e-5 * rnorm(count))
    values <- matrix(rnorm(2 * count), count)
    span <- span_of(columns)
    want <- qr(columns)
    expect_equal(span$kept, want$pivot[seq_len(want$rank)])
    expect_close(crossprod(span$axes), diag(want$rank), 1e-12)
    slopes <- qr.coef(want, values)
    expect_close(span_coefficients(span, values), replace(slopes, is.na(slopes), 0), 1e-6)
    expect_close(values + span_residuals(span, values), values + qr.resid(want, values), 1e-8)
  }
  expect_equal(span_residuals(span_of(matrix(0, 3, 0)), 1:3), 1:3)
})

test_that("the core checks sizes and types, also on a worker thread", {
  expect_refusal(multiply(diag(2), diag(3)), "sizes")
  expect_refusal(multiply(1:2, 1:2), "doubles")
  fit <- gpr(
    y ~ k_rbf(a, sd = 1, lengthscale = 1),
    example_data(),
    noise_sd = 1,
    method = vecchia(5)
  )
  fit$model$posterior$noise[] <- -5
  expect_refusal(predict(fit, example_data(500)), "positive definite")
  expect_close(multiply(diag(300), diag(300)), diag(300))
})

test_that("leading singular vectors are found by each route, repeated ones too", {
  axes_of <- function(values) leading_axes(as_columns(values), 3)
  set.seed(1)
  for (shape in list(c(30, 8), c(8, 30), c(200, 90), c(620, 610))) {
    values <- matrix(rnorm(prod(shape)), shape[1])
    values[, 1:2] <- 4 * values[, 1:2]
    exact <- svd(values, 0, 3)
    found <- axes_of(values)
    expect_close(c(found$squares, found$leftover), c(exact$d[1:3]^2, sum(exact$d[-(1:3)]^2)))
    expect_close(abs(crossprod(found$axes, exact$v)), diag(3), 1e-6)
  }
  expect_close(axes_of(diag(c(3, 3, 3, rep(1, 97))))$squares, rep(9, 3))
  repeated <- diag(c(rep(3, 6), seq(2, 1, length.out = 1200)))
  expect_close(leading_axes(as_columns(repeated), 6)$squares, rep(9, 6))
})

test_that("large data are centred and scaled where they lie, with every instruction set", {
  set.seed(1)
  values <- matrix(rnorm(611 * 602), 611) + rnorm(611) %o% rnorm(602)
  values <- scale_columns(values + 1e7, 10^runif(602, -6, 6))
  exact <- prcomp(values, scale. = TRUE, rank. = 2)
  for (vectorise in c(TRUE, FALSE)) {
    withr::local_options(woodbury.vectorise = vectorise)
    fit <- ppca(values, 2, scale. = TRUE)
    expect_close(sigma(fit)^2, mean(exact$sdev[-(1:2)]^2) * 610 / 611, 1e-7)
    expect_close(abs(diag(cor(predict(fit), exact$x))), c(1, 1), 1e-7)
  }
})

test_that("the configuration follows the options", {
  withr::local_options(woodbury.threads = NULL, Ncpus = 1, woodbury.vectorise = FALSE)
  expect_equal(woodbury_config()$threads, 1L)
  expect_true(woodbury_config()$vector_instructions %in% c("portable", "NEON"))
  expect_output(print(woodbury_config()), "Threads: +1")
  withr::local_options(woodbury.threads = -1)
  expect_refusal(woodbury_config(), "woodbury.threads")
})

test_that("the progress bar is drawn only when shown, and cleared", {
  fit <- function(shown) {
    capture.output(
      invisible(with_progress(gpr(dist ~ speed, cars), shown, delay = 0)),
      type = "message"
    )
  }
  expect_match(paste(fit(TRUE), collapse = ""), "Fitting \\[=+ +\\].*\r +\r?$")
  expect_length(fit(FALSE), 0)
})
