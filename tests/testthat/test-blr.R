data <- example_data()
new <- example_data(5, seed = 2)

test_each_path("both forms equal the dense posterior, with a full prior, a mean and weights", {
  set.seed(1)
  for (shape in list(c(40, 5), c(6, 15))) {
    x <- matrix(rnorm(prod(shape), 1), shape[1])
    z <- matrix(rnorm(3 * shape[2], 1), 3)
    y <- rnorm(shape[1])
    weights <- runif(shape[1], 0.5, 2)
    centre <- rnorm(shape[2])
    for (cov in list(
      diag(seq_len(shape[2])^2),
      tcrossprod(matrix(rnorm(3 * shape[2]), shape[2]))
    )) {
      covariance <- x %*% cov %*% t(x) + diag(0.25 / weights)
      want <- dense_posterior(covariance, y - x %*% centre, z %*% cov %*% t(x), z %*% cov %*% t(z))
      slopes <- dense_posterior(
        covariance,
        y - x %*% centre,
        rbind(0, cov %*% t(x)),
        rbind(0, cbind(0, cov)),
        new_flat = cbind(c(1, 0 * centre))
      )
      prior <- if (cov[2] == 0) {
        prior_normal(seq_len(shape[2]), centre)
      } else {
        prior_normal(mean = centre, cov = cov)
      }
      for (solver in c("primal", "dual")) {
        fit <- blr(x, y, prior = prior, noise_sd = 0.5, weights = weights, solver = solver)
        expect_close(
          predict(fit, z, type = "joint"),
          list(want$mean + z %*% centre, want$cov),
          1e-6
        )
        expect_close(logLik(fit), want$evidence, 1e-7)
        expect_close(list(coef(fit), vcov(fit)), list(slopes$mean + c(0, centre), slopes$cov), 1e-6)
        expect_close(confint(fit)[, 2] - coef(fit), qnorm(0.975) * sqrt(diag(slopes$cov)), 1e-6)
      }
    }
  }
})

test_that("integrating the weights out directly gives the same moments", {
  x <- as.matrix(data[c("a", "b")])
  z <- c(1, -2)
  inverse <- solve(tcrossprod(z) + crossprod(x) + diag(0.25 / 4, 2))
  leverage <- c(z %*% inverse %*% z)
  fit <- blr(x, data$y, intercept = FALSE, prior = prior_normal(2), noise_sd = 0.5)
  expect_close(
    moments(fit, z)[1:2],
    c(z %*% inverse %*% crossprod(x, data$y), 0.25) / (1 - leverage)
  )
})

test_that("a flat prior gives lm()", {
  data$o <- ordered(data$a %/% 1.5)
  for (formula in c(
    y ~ poly(a, 2) + g * b + offset(w),
    y ~ 0 + g + a:b,
    y ~ . - w + I(a > 2),
    y ~ a:g + b,
    y ~ 1
  )) {
    ours <- blr(formula, data, prior = prior_flat(), weights = w)
    theirs <- lm(formula, data, weights = w)
    expect_equal(coef(ours), coef(theirs))
    expect_equal(vcov(ours), vcov(theirs))
    expect_equal(confint(ours, level = 0.9), confint(theirs, level = 0.9))
    expect_equal(residuals(ours, "pearson"), residuals(theirs, "pearson"))
    expect_close(logLik(ours), logLik(theirs, REML = TRUE))
    expect_close(
      predict(ours, data[1:3, ], interval = "prediction", weights = 2),
      predict(theirs, data[1:3, ], interval = "prediction", weights = 2)
    )
  }
  terms <- lapply(
    list(blr(y ~ a + g, data, prior = prior_flat()), lm(y ~ a + g, data)),
    predict,
    new,
    type = "terms",
    se.fit = TRUE
  )
  expect_equal(terms[[1]], terms[[2]])
})

test_each_path("large designs are as accurate as QR, well conditioned or not", {
  set.seed(1)
  for (width in c(12, 90)) {
    x <- matrix(rnorm(9000 * width, 1e4), 9000)
    for (gap in c(1, 1e-6)) {
      x[, 2] <- x[, 1] + gap * rnorm(9000)
      y <- x[, 1] + x[, 3] + rnorm(9000, sd = gap)
      want <- lm.fit(scale(x, scale = FALSE), y - mean(y), tol = 1e-14)$coefficients
      expect_close(coef(blr(x, y, prior = prior_flat()))[-1], want, 1e-7)
    }
  }
  x <- seq(-9, -3, length.out = 80)
  expect_close(
    coef(blr(
      y ~ poly(x, 10, raw = TRUE),
      list(x = x, y = rowSums(outer(x, 0:10, `^`))),
      prior = prior_flat(),
      noise_sd = 1
    ))[7:11],
    rep(1, 5),
    1e-4
  )
})

test_that("collinear columns are named under a flat prior, and harmless under a normal one", {
  data$total <- 1e9 + data$a - 3 * data$b
  expect_refusal(
    blr(y ~ a + w + b + total, data, prior = prior_flat()),
    "`total` is a combination of `a`, `b`\\."
  )
  expect_refusal(gpr(y ~ a + b + total + k_rbf(w), data), "`total`")
  expect_true(all(is.finite(coef(blr(y ~ a + b + total, data)))))
  expect_report(
    fit <- blr(y ~ a + k, cbind(data, k = 0.1), prior = prior_flat()),
    "`k` is constant"
  )
  expect_equal(coef(fit), coef(lm(y ~ a + k, cbind(data, k = 0.1))))
})

test_that("learnt scales maximise the dense evidence", {
  evidence <- function(x, at) {
    dense_posterior(
      exp(2 * at[1]) * tcrossprod(x) + diag(exp(2 * at[2]), 60),
      data$y,
      matrix(0, 1, 60),
      0
    )$evidence
  }
  x <- scale(data[c("a", "b", "w")])
  best <- optim(
    c(-1, -1),
    function(at) -evidence(x, at),
    method = "BFGS",
    control = list(reltol = 1e-14)
  )
  fit <- blr(y ~ a + b + w, data, integrate = FALSE)
  expect_close(c(hyperparameters(fit)$estimate, logLik(fit)), c(exp(best$par), -best$value), 1e-5)
  expect_report(bounded <- blr(y ~ a + b, data, noise_sd = estimated(upper = 0.1)), "upper bound")
  expect_close(sigma(bounded), 0.1)
  # A prior this vague is flat, even beside a column a billion times larger.
  graded <- transform(data, a = a * 1e9)
  expect_close(
    coef(blr(y ~ a + b, graded, prior = prior_normal(sd = 1e4)))[3],
    coef(lm(y ~ a + b, graded))[3]
  )
  expect_close(
    sigma(blr(y ~ a + b, graded, prior = prior_normal(sd = 1e4))),
    sigma(lm(y ~ a + b, graded)),
    1e-5
  )
})

test_that("intervals do not collapse when the evidence wants no signal or no noise", {
  set.seed(1)
  null <- data.frame(x = rep(c(-1, 1), 20), y = rep(c(-1, -1, 1, 1), 10))
  expect_close(diff(confint(blr(y ~ x, null))[2, ]), diff(confint(lm(y ~ x, null))[2, ]), 0.1)
  x <- matrix(rnorm(30 * 300), 30)
  expect_gt(sigma(blr(x, c(x %*% rnorm(300)))), 1)
})

test_that("wide data need no p by p matrix", {
  set.seed(1)
  x <- matrix(rnorm(20 * 5000), 20)
  y <- rnorm(20)
  withr::local_options(woodbury.memory_limit = 0.05)
  fit <- blr(x, y)
  expect_equal(dim(confint(fit)), c(5001, 2))
  expect_lt(length(capture.output(print(fit))), 24)
  expect_lt(length(capture.output(print(summary(fit)))), 60)
  expect_refusal(vcov(fit), "GB.*confint")
  frame <- data.frame(x, y = y)
  expect_close(predict(blr(y ~ ., frame), frame[3:1, 5001:1]), fitted(fit)[3:1])
})

test_that("prior_ard() reaches a maximum of the evidence, and finds sparse signal in wide data", {
  set.seed(1)
  x <- scale(matrix(rnorm(80 * 8), 80))
  y <- c(x %*% c(3, -1, 0.3, rep(0, 5))) + rnorm(80)
  fit <- blr(x, y, prior = prior_ard(), integrate = FALSE)
  evidence <- function(sds) {
    dense_posterior(x %*% (sds[1:8]^2 * t(x)) + diag(sds[9]^2, 80), y, matrix(0, 1, 80), 0)$evidence
  }
  sds <- hyperparameters(fit)$estimate
  expect_close(logLik(fit), evidence(sds))
  expect_true(any(sds == 0))
  expect_lt(
    max(vapply(
      1:9,
      function(k) {
        max(evidence(replace(sds, k, 1.1 * sds[k] + 0.01)), evidence(replace(sds, k, 0.9 * sds[k])))
      },
      0
    )),
    logLik(fit) + 1e-6
  )
  wide <- matrix(rnorm(60 * 2000), 60)
  found <- blr(wide, 3 * wide[, 7] - 2 * wide[, 90] + rnorm(60, sd = 0.5), prior = prior_ard())
  expect_close(coef(found)[c(8, 91)], c(3, -2), 0.1)
  expect_lt(sum(hyperparameters(found)$estimate != 0), 6)
})

test_that("an integrated fit's coefficients are its components' mean, after added rows too", {
  fit <- blr(mpg ~ wt + hp, mtcars[1:20, ])
  for (own in list(fit, add_observations(fit, mtcars[21:22, ]))) {
    expect_true(is_integrated(own))
    steps <- data.frame(wt = c(0, 1, 0), hp = c(0, 0, 1))
    at <- unname(predict(own, steps))
    expect_equal(unname(coef(own)), c(at[1], at[2:3] - at[1]), tolerance = 1e-10)
  }
})

test_that("a prediction follows the fit and the arguments of its own call", {
  fit <- blr(mpg ~ wt, mtcars, prior = prior_flat())
  more <- add_observations(fit, data.frame(wt = 6, mpg = 40))
  peer <- lm(mpg ~ wt, rbind(mtcars[c("wt", "mpg")], c(6, 40)))
  new <- data.frame(wt = 3)
  for (level in c(0.5, 0.9)) {
    predict(fit, new, interval = "prediction", level = level)
    expect_equal(
      predict(more, new, interval = "prediction", level = level),
      predict(peer, new, interval = "prediction", level = level, scale = sigma(fit), df = 30)
    )
  }
})
