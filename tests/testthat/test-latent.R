whole <- latent_data()
gappy <- latent_data(missing = 0.15)

for (name in names(latent_models)) {
  model <- latent_models[[name]]
  set.seed(1)
  before <- .Random.seed
  fit <- model(whole, ndim = 2)

  test_that(paste(name, "is repeatable, in each form and on any number of threads"), {
    expect_identical(.Random.seed, before)
    withr::local_options(woodbury.threads = 1)
    expect_identical(
      predict(model(~ . - label, data.frame(whole, label = "x"), ndim = 2)),
      predict(fit)
    )
    expect_identical(predict(unserialize(serialize(fit, NULL)), gappy), predict(fit, gappy))
    expect_close(abs(cor(c(fitted(model(1000 * whole + 5, 2))), c(fitted(fit)))), 1, 1e-3)
  })

  test_each_path(paste(name, "places, reconstructs and imputes new rows"), {
    placed <- predict(fit, gappy, se.fit = TRUE)
    expect_close(predict(fit, as.data.frame(gappy)[3, 6:1]), placed$fit[3, ], 1e-4)
    expect_true(all(placed$se.fit > 0))
    expect_close(predict(fit, gappy, type = "reconstruction"), predict(fit, latent = placed$fit))
    filled <- predict(fit, gappy, type = "imputed", se.fit = TRUE)
    expect_identical(filled$fit[!is.na(gappy)], gappy[!is.na(gappy)])
    expect_equal(filled$se.fit > 0, is.na(gappy))
    expect_lt(sd(((filled$fit - whole) / filled$se.fit)[is.na(gappy)]), 2)
    expect_close(fitted(fit) + residuals(fit), whole)
    expect_equal(dim(predict(fit, whole[0, ])), c(0, 2))
    expect_report(empty <- predict(fit, whole[1, ] * NA, type = "imputed"), "row 1")
    expect_true(all(is.finite(empty)))
    draws <- do.call(rbind, simulate(fit, 50, seed = 1))
    expect_close(cov(draws), cov(whole), 0.15)
  })

  test_that(paste(name, "names the cause of bad input"), {
    expect_refusal(model(iris), "Species")
    expect_refusal(model(~., iris), "Species")
    expect_refusal(model(cbind(whole, blank = NA)), "blank")
    expect_close(fitted(model(cbind(whole, same = 0.1), scale. = TRUE))[, "same"], rep(0.1, 40))
    expect_refusal(model(replace(whole, 45, Inf)), "v2")
    expect_refusal(model(outer(1:8, 1:5), ndim = 3), "rank is 1")
    expect_refusal(model(whole, ndim = 0), "ndim")
    expect_refusal(model(whole, ndims = 2), "ndims")
    expect_refusal(predict(fit, whole[, -2]), "v2")
    expect_refusal(predict(fit, latent = 1:3), "latent")
    expect_output(print(summary(fit)), "Loadings")
    expect_output(print(fit), "Dimensions: +2")
    fit$model$standard$scale <- 1
    expect_refusal(predict(fit), "damaged")
  })
}

test_each_path("both linear models equal their closed forms, tall and wide", {
  for (values in list(whole, t(whole))) {
    centred <- scale(values, scale = FALSE)
    for (dual in c(FALSE, TRUE)) {
      draws <- if (dual) t(centred) else centred
      spectrum <- eigen(crossprod(draws) / nrow(draws), TRUE)
      noise <- mean(spectrum$values[-(1:2)])
      signal <- spectrum$vectors[, 1:2] %*%
        ((spectrum$values[1:2] - noise) * t(spectrum$vectors[, 1:2]))
      fit <- if (dual) dual_ppca(values) else ppca(values)
      expect_close(
        list(sigma(fit)^2, tcrossprod(if (dual) predict(fit) else coef(fit))),
        list(noise, signal)
      )
      expect_close(
        logLik(fit),
        sum(apply(draws, 1, dense_log_density, signal + diag(noise, ncol(draws))))
      )
      expect_true(all(apply(coef(fit), 2, function(loading) loading[which.max(abs(loading))] > 0)))
    }
  }
})

test_that("a column in huge units does not hide the others", {
  stretched <- whole * rep(c(1e9, rep(1, 5)), each = 40)
  expect_close(
    sigma(ppca(stretched, 3))^2,
    mean(svd(scale(stretched, scale = FALSE))$d[4:6]^2) / 40,
    1e-5
  )
  expect_close(predict(ppca(stretched, scale. = TRUE)), predict(ppca(scale(whole))))
})

test_that("dual PPCA places a row where its predictive density is highest", {
  fit <- dual_ppca(whole)
  precision <- crossprod(predict(fit)) + diag(sigma(fit)^2, 2)
  expect_close(coef(fit), t(solve(precision, crossprod(predict(fit), scale(whole, scale = FALSE)))))
  row <- replace(whole[1, ] + c(1, 0, -1, 0, 2, 0), 2, NA)
  cost <- function(x) {
    -sum(
      dnorm(
        row,
        colMeans(whole) + coef(fit) %*% x,
        sigma(fit) * sqrt(1 + sum(x * solve(precision, x))),
        log = TRUE
      ),
      na.rm = TRUE
    )
  }
  expect_close(
    predict(fit, row),
    optim(c(0, 0), cost, method = "BFGS", control = list(reltol = 1e-14))$par,
    1e-5
  )
})

test_each_path("PPCA with gaps maximises the likelihood of the observed cells", {
  likelihood <- function(at) {
    covariance <- tcrossprod(matrix(at[7:18], 6)) + diag(at[19]^2, 6)
    sum(apply(gappy, 1, function(row) {
      dense_log_density((row - at[1:6])[!is.na(row)], covariance[!is.na(row), !is.na(row)])
    }))
  }
  for (center in c(TRUE, FALSE)) {
    fit <- ppca(gappy, 2, center = center, integrate = FALSE)
    at <- c(predict(fit, latent = c(0, 0)), coef(fit), sigma(fit))
    expect_close(logLik(fit), likelihood(at))
    expect_lt(max(abs(finite_differences(likelihood, at)[c(rep(center, 6), rep(TRUE, 13))])), 0.01)
  }
  row <- which(rowSums(is.na(gappy)) == 2)[1]
  seen <- !is.na(gappy[row, ])
  want <- condition_on(
    mvnormal(at[1:6], tcrossprod(coef(fit)) + diag(sigma(fit)^2, 6)),
    seen,
    gappy[row, seen]
  )
  filled <- predict(fit, type = "imputed", se.fit = TRUE)
  expect_close(c(filled$fit[row, !seen], filled$se.fit[row, !seen]^2), c(want$mean, diag(want$cov)))
  expect_report(ppca(rbind(gappy, NA)), "row 41")
})

test_that("with a linear kernel and no prior, the GP-LVM reaches dual PPCA", {
  expect_close(
    logLik(gplvm(whole, kernel = k_linear(), positions = "ml")),
    logLik(dual_ppca(whole)),
    1e-6
  )
})

test_that("the GP-LVM's positions are those that its kernel measures", {
  fit <- gplvm(whole)
  kernel <- function(x, z) dense_rbf(x, z, hyperparameters(fit)$estimate[1], 1)
  covariance <- kernel(predict(fit), predict(fit)) + diag(sigma(fit)^2, 40)
  centred <- scale(whole, scale = FALSE)
  expect_close(logLik(fit), sum(apply(centred, 2, dense_log_density, covariance)), 1e-6)
  at <- function(x) {
    cross <- kernel(rbind(x), predict(fit))
    list(
      mean = colMeans(whole) + c(cross %*% solve(covariance, centred)),
      variance = c(kernel(0, 0) - cross %*% solve(covariance, t(cross)))
    )
  }
  expect_close(
    predict(fit, latent = c(0.3, 1), se.fit = TRUE),
    c(at(c(0.3, 1))$mean, rep(sqrt(at(c(0.3, 1))$variance), 6)),
    1e-6
  )
  row <- replace(whole[1, ] + 0.2, 3, NA)
  density <- function(x) {
    with(at(x), sum(dnorm(row, mean, sqrt(variance + sigma(fit)^2), log = TRUE), na.rm = TRUE)) -
      sum((x / 4)^2) / 2
  }
  expect_lt(max(abs(finite_differences(density, c(predict(fit, row))))), 0.05)
})

test_that("the GP-LVM unfolds a curve in any units, with gaps too", {
  set.seed(2)
  along <- seq(-1, 1, length.out = 50)
  curve <- 1000 * cbind(2 * along, along^2, along^3, sin(3 * along)) + rnorm(200, sd = 10)
  for (method in list("exact", inducing(12), inducing(12, learn = TRUE))) {
    fit <- gplvm(replace(curve, c(5, 70, 120, 190), NA), 1, method = method)
    expect_gt(abs(cor(predict(fit)[, 1], along, method = "spearman")), 0.99)
    expect_close(sigma(fit), 10, 0.4)
    expect_lt(max(abs(predict(fit, type = "imputed") - curve)), 60)
  }
})

test_that("choose_ndim() finds the true dimension", {
  choice <- choose_ndim(latent_data(150, 10, missing = 0.2), 1:5)
  expect_named(choice, c("ndim", "score", "se"))
  expect_equal(which.max(choice$score), 2)
  expect_equal(choose_ndim(iris[1:4])$ndim, 1:3)
  expect_report(choose_ndim(iris[1:4], 3:4), "rank")
})

test_that("`ndim = NULL` finds it too, and gives the fit that has it", {
  for (missing in c(0, 0.2)) {
    values <- latent_data(150, 10, missing = missing)
    for (model in list(ppca, dual_ppca, function(...) ppca(..., noise = "each"))) {
      expect_identical(coef(model(values, NULL)), coef(model(values, 2)))
    }
  }
  set.seed(1)
  many <- matrix(rnorm(1200), 100) %*% matrix(rnorm(12 * 300), 12) + rnorm(30000)
  expect_equal(ncol(coef(ppca(many, NULL))), 12)
  expect_equal(ncol(coef(ppca(matrix(rnorm(900), 60), NULL))), 1)
  along <- seq(0, 1, length.out = 80)
  curve <- outer(along, 1:8, function(t, j) sin(j * t + j)) + rnorm(640, 0, 0.02)
  expect_equal(ncol(predict(gplvm(curve, NULL))), 1)
})

test_that("errors and draws from ten complete rows allow for the loadings", {
  scores <- function(model, ...) {
    sapply(1:60, function(seed) {
      values <- latent_data(50, 8, seed)
      fit <- suppressWarnings(model(values[1:10, ], 2, ...))
      new <- replace(values[-(1:10), ], 1:40, NA)
      filled <- predict(fit, new, type = "imputed", se.fit = TRUE)
      abs(filled$fit[, 1] - values[-(1:10), 1]) < 1.96 * filled$se.fit[, 1]
    })
  }
  for (covered in list(scores(ppca), scores(dual_ppca), scores(ppca, noise = "each"))) {
    expect_close(mean(covered), 0.95, 0.03)
  }
  expect_lt(mean(scores(ppca, integrate = FALSE)), 0.88)
  spread <- function(...) {
    draws <- simulate(ppca(whole[1:10, ], ...), 200, seed = 1, latent = c(0, 0), noise = FALSE)
    sd(vapply(draws, `[`, 0, 1))
  }
  expect_equal(c(spread() > 0.05, spread(integrate = FALSE) == 0), c(TRUE, TRUE))
})

test_that("a GP-LVM of more rows than its pilot has places them all", {
  skip_on_cran()
  set.seed(1)
  along <- runif(2500)
  curve <- outer(along, 1:5, function(t, j) sin(j * t + j)) + rnorm(12500, 0, 0.03)
  fit <- gplvm(curve, 1, method = inducing(15))
  expect_gt(abs(cor(predict(fit)[, 1], along, method = "spearman")), 0.995)
  expect_close(sigma(fit), 0.03, 0.15)
})

test_that("a prior on a hyperparameter is refused, since none is integrated over", {
  uncertain <- estimated(prior = c(0.5, 2))
  expect_error(gplvm(iris[1:30, 1:4], kernel = k_rbf(sd = uncertain)), "must have no `prior`")
  expect_error(gplvm(iris[1:30, 1:4], noise_sd = uncertain), "must have no `prior`")
})

test_that("axes far smaller than the first are resolved as svd() resolves them", {
  set.seed(2)
  left <- qr.Q(qr(scale(matrix(rnorm(1200), 200), scale = FALSE)))
  right <- qr.Q(qr(matrix(rnorm(120), 20)))
  for (sizes in list(10^-(0:5 * 2), c(1, 1, 1e-6, 5e-7, 1e-7, 1e-7))) {
    x <- left %*% (sizes * t(right))
    fit <- ppca(x, 4)
    lengths <- sqrt(200 * (colSums(coef(fit)^2) + sigma(fit)^2))
    expect_equal(unname(lengths) / sizes[1:4], rep(1, 4), tolerance = 1e-7)
    expect_equal(sigma(fit)^2 * 200 * 16 / sum(sizes[5:6]^2), 1, tolerance = 1e-6)
    expect_error(ppca(x, 6), "the rank is 6", class = "woodbury_error")
  }
})
