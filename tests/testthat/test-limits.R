test_that("a time limit is an error that can be caught, and its handler may fit again", {
  skip_on_cran()
  wide <- withr::with_seed(1, matrix(rnorm(3000 * 1500), 3000))
  for (job in expression(gpr(wide[, 1:8], wide[, 9]), ppca(wide, 700))) {
    limited <- function() {
      setTimeLimit(elapsed = 0.3, transient = TRUE)
      on.exit(setTimeLimit())
      eval(job)
    }
    inner <- NULL
    fit_again <- function(error) inner <<- gpr(dist ~ speed, cars)
    expect_error(withCallingHandlers(limited(), error = fit_again), "time limit")
    expect_identical(fitted(inner), fitted(gpr(dist ~ speed, cars)))
  }
})

test_that("the memory limit is the least along the process's control groups", {
  root <- withr::local_tempdir()
  limit <- function(folder, file, value) {
    dir.create(file.path(root, folder), showWarnings = FALSE, recursive = TRUE)
    writeLines(value, file.path(root, folder, file))
  }
  limit("jobs", "memory.max", "5000")
  limit("jobs/mine", "memory.max", "max")
  limit("others", "memory.max", "10")
  limit("memory/batch/7", "memory.limit_in_bytes", "3000")
  expect_equal(control_group_limit("0::/jobs/mine", root), 5000)
  expect_equal(control_group_limit(c("3:cpu:/others", "2:memory:/batch/7"), root), 3000)
  expect_equal(control_group_limit(character(), root), Inf)
})

test_that("sizes that cannot fit are refused before they allocate", {
  data <- transform(example_data(6000), h = factor(1:500))
  wide <- latent_data(120, 100)
  fit <- blr(y ~ h, data[1:1000, ])
  map <- ppca(wide, 90)
  withr::local_options(woodbury.memory_limit = 0.02)
  expect_refusal(blr(y ~ a, data, noise_sd = ~h), "each of 500 levels")
  expect_refusal(predict(fit, data), "Coding the factors")
  expect_refusal(predict(map, wide, se.fit = TRUE), "90 dimensions")
  expect_refusal(ppca(replace(wide, 1, NA), 90), "90 dimensions")
  expect_refusal(
    gpr(y ~ poly(b, 200, raw = TRUE) + k_rbf(a), data, method = vecchia()),
    "A mean of"
  )
})

test_that("a vector of noise SDs is pointed to weights", {
  expect_refusal(gpr(dist ~ speed, cars, noise_sd = cars$speed), "weights = 1 / s\\^2")
})

test_that("many dimensions have the singular values of svd()", {
  values <- withr::with_seed(1, matrix(rnorm(300 * 240), 300) %*% diag(rep(1:120, 2)))
  for (ndim in c(30, 239)) {
    want <- svd(scale(values, scale = FALSE))
    axes <- coef(ppca(values, ndim))
    expect_close(colSums(axes^2), (want$d[1:ndim]^2 - mean(want$d[-(1:ndim)]^2)) / 300)
    expect_close(abs(colSums(axes * want$v[, 1:ndim])), sqrt(colSums(axes^2)))
  }
})
