stations <- withr::with_seed(1, {
  data <- example_data(40)[c(1:40, sample(30, 280, TRUE)), ]
  transform(data, y = y + rnorm(320, sd = 0.3), w = runif(320, 0.5, 2))
})
# A column that the kernel cannot see keeps the rows apart.
apart <- transform(stations, a = a + seq_along(a) * 1e-13)
new <- example_data(5, seed = 2)

test_that("repeated inputs are pooled, and nothing changes", {
  answers <- function(fit, data) {
    grown <- add_observations(fit, data[c(1, 35), ])
    list(
      logLik(fit),
      hyperparameters(fit)$estimate,
      moments(fit, new),
      cross_validate(fit)[2:4],
      cross_validate(fit, folds = 20)[2:4],
      logLik(grown),
      moments(grown, new)
    )
  }
  for (method in list("exact", inducing(stations[1:40, ]))) {
    fit_to <- function(data) {
      gpr(y ~ b + k_matern(a), data, noise_sd = ~g, method = method, weights = w, integrate = FALSE)
    }
    pooled <- fit_to(stations)
    expect_true(is_pooled(pooled$model$posterior))
    # A changing noise is searched for less closely, and the two searches stop a little apart.
    Map(expect_close, answers(pooled, stations), answers(fit_to(apart), apart), 1e-2)
  }
  in_pieces <- gpr(y ~ a, data_chunks(list(stations)), method = inducing(stations[1:9, ]))
  expect_close(logLik(in_pieces), logLik(update(in_pieces, data = stations)), 1e-5)
  counts <- lapply(list(stations, apart), function(data) {
    fit <- gpr(
      round(exp(y)) ~ a + offset(log(w)),
      data,
      family = poisson(),
      method = "exact",
      integrate = FALSE
    )
    # The evidence is flat near its maximum, so predictions are compared with the kernel held.
    held <- update(fit, kernel = k_matern(sd = 1, lengthscale = 0.5))
    list(logLik(fit), moments(held, new))
  })
  expect_close(counts[[1]][[1]], counts[[2]][[1]], 1e-6)
  expect_close(counts[[1]][[2]], counts[[2]][[2]], 1e-3)
})

test_that("the automatic method counts distinct rows", {
  expect_equal(format(gpr(y ~ a + b, stations[rep(1:320, 20), ])$model$method), "exact")
})
