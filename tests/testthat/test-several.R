# Several responses at once.

several_data <- function(count = 40, seed = 1) {
  withr::local_seed(seed)
  data <- data.frame(x = runif(count, 0, 6), u = rnorm(count), g = factor(rep_len(1:8, count)))
  shared <- sin(1.5 * data$x)
  data$a <- 5 + shared + rnorm(count, sd = 0.1)
  data$b <- 100 * (cos(data$x) / 2 - shared) + 20 * data$u + rnorm(count, sd = 20)
  data
}

new <- data.frame(x = c(0.5, 3, 6.5), u = c(1, 0, -1), g = factor(1:3))

# From the hyperparameters as they are reported.
stacked_oracle <- function(fit, data) {
  table <- hyperparameters(fit)
  value <- function(name) table$estimate[table$parameter == name]
  between <- outer(value("sd"), value("sd")) *
    (diag(1 - value("correlation"), 2) + value("correlation"))
  prior <- function(x, z) kronecker(between, dense_rbf(x, z, 1, value("lengthscale")))
  y <- c(data$a, data$b)
  seen <- !is.na(y)
  covariance <- prior(data$x, data$x) + diag(rep(value("noise_sd")^2, each = nrow(data)))
  flat <- function(rows) kronecker(diag(2), cbind(1, rows$u))
  whole <- function(kept, rows) {
    dense_posterior(
      covariance[kept, kept],
      y[kept],
      prior(rows$x, data$x)[, kept],
      prior(rows$x, rows$x),
      flat(data)[kept, ],
      flat(rows)
    )
  }
  c(whole(seen, new), left_out = whole(replace(seen, 7, FALSE), data[7, ])$mean[1])
}

for (gaps in c(FALSE, TRUE)) {
  test_that(paste("two responses equal the dense formulas, with gaps:", gaps), {
    data <- several_data()
    data$a[c(2, 11:20)[gaps]] <- data$b[c(3, 30)[gaps]] <- NA
    fit <- gpr(cbind(a, b) ~ u + k_rbf(x), data, integrate = FALSE)
    expect_equal(fit$model$method$name, if (gaps) "exact" else "kronecker")
    want <- stacked_oracle(fit, data)
    expect_close(predict(fit, new), want$mean)
    expect_close(predict(fit, new, type = "joint")$cov, want$cov)
    expect_close(moments(fit, new)$epistemic, diag(want$cov))
    expect_close(moments(fit, new)$aleatoric, rep(sigma(fit)^2, each = 3))
    expect_close(coef(fit), want$coefficients)
    expect_close(vcov(fit), want$vcov)
    expect_close(logLik(fit), want$evidence)
    held_out <- cross_validate(fit)
    expect_close(held_out$mean[held_out$row == 7 & held_out$response == "a"], want$left_out)
    expect_lt(summary(fit)$correlations[[1]]["a", "b"], -0.3)
  })
}

test_that("noise that responses share is found across gaps, and is no part of their curves", {
  withr::local_seed(1)
  data <- data.frame(x = runif(300), shared = rnorm(300, 0, 0.5))
  data$a <- replace(sinpi(2 * data$x) + data$shared + rnorm(300, 0, 0.1), 1:40, NA)
  data$b <- replace(data$x - data$shared + rnorm(300, 0, 0.1), 41:90, NA)
  fit <- gpr(cbind(a, b) ~ x, data)
  new <- data.frame(x = ppoints(50))
  expect_lt(sd(predict(fit, new) - cbind(sinpi(2 * new$x), new$x)), 0.1)
  draws <- sapply(simulate(fit, 1000, seed = 1, newdata = new[25, , drop = FALSE]), c)
  expect_close(cor(draws[1, ], draws[2, ]), -0.25 / 0.26, 0.02)
})

test_that("the Kronecker search ends where the dense one does", {
  data <- several_data()
  fit <- function(method) gpr(cbind(a, b) ~ k_rbf(x), data, method = method, integrate = FALSE)
  expect_close(logLik(fit("exact")), logLik(fit(vecchia(100))), 1e-4)
  expect_close(hyperparameters(fit("exact"))$upr[4], hyperparameters(fit(vecchia(100)))$upr[4], 0.2)
})

test_that("a flat prior equals lm(), from many rows too", {
  for (count in c(40, 1500)) {
    data <- several_data(count)
    ours <- blr(cbind(a, b) ~ x + g, data, prior_flat())
    theirs <- lm(cbind(a, b) ~ x + g, data)
    expect_equal(coef(ours), coef(theirs))
    expect_equal(vcov(ours), vcov(theirs))
    expect_close(confint(ours), confint(theirs))
    expect_close(residuals(ours), residuals(theirs))
    alone <- predict(blr(b ~ x + g, data), new, interval = "prediction")
    expect_close(
      predict(blr(cbind(a, b) ~ x + g, data), new, interval = "prediction")$upr[, "b"],
      alone[, "upr"]
    )
  }
})

curves <- withr::with_seed(1, {
  x <- runif(60)
  signal <- sin(outer(3 * x, seq(0.5, 2, length.out = 20))) * rep(10^(1:20 %% 3), each = 60)
  list(x = x, signal = signal, y = signal + rnorm(1200, sd = 0.05) * rep(10^(1:20 %% 3), each = 60))
})

forms <- local({
  data <- several_data()
  data$a[1:8] <- NA
  data$m <- replace(curves$y[1:40, 1:14], c(3, 50, 99), NA)
  data$t <- curves$x[1:40]
  list(
    apart = blr(cbind(a, b) ~ x + u, data),
    groups = blr(cbind(a, b) ~ x + (1 | g), data),
    stacked = gpr(cbind(a, b) ~ u + k_rbf(x) + (1 | g), data, integrate = FALSE),
    integrated = gpr(cbind(a, b) ~ x, data, integrate = TRUE),
    inducing = gpr(cbind(a, b) ~ x, data, method = inducing(30), integrate = FALSE),
    axes = gpr(m ~ t, data, integrate = FALSE)
  )
})

for (name in names(forms)) {
  test_that(paste(name, "responses agree from one shape to another"), {
    fit <- forms[[name]]
    new$t <- c(0.2, 0.5, 0.9)
    long <- moments(fit, new)
    joint <- predict(fit, new, type = "joint", noise = TRUE)
    expect_close(predict(fit, new), long$mean)
    expect_close(joint$mean, long$mean)
    expect_close(diag(joint$cov), long$variance)
    expect_close(predict(fit, new, se.fit = TRUE)$se.fit^2, long$epistemic)
    draws <- vapply(simulate(fit, 3000, 1, new), c, long$mean)
    expect_lt(max(abs(cor(t(draws)) - cov2cor(joint$cov))), 0.1)
    expect_lt(max(abs(apply(draws, 1, var) / long$variance - 1)), 0.15)
    average <- predict(fit, new, combine = ~1, type = "joint")
    expect_close(predict(fit, new, combine = ~1, se.fit = TRUE)$se.fit^2, diag(average$cov))
    terms <- predict(fit, new, type = "terms")[[2]]
    expect_close(rowSums(terms) + attr(terms, "constant"), predict(fit, new)[, 2], 1e-4)
    expect_equal(is.na(log_density(fit)), is.na(residuals(fit, "pearson")))
    expect_gt(min(summary(cross_validate(fit, folds = 4))$coverage), 0.7)
    expect_output(print(summary(fit)), "Responses")
    expect_output(print(fit), "Responses")
    expect_refusal(hatvalues(fit), "one response")
    withr::local_pdf(NULL)
    expect_length(plot(fit, response = 2), 1)
    expect_length(plot(fit, which = "diagnostics", response = 1:2), 2)
  })
}

test_that("many responses are denoised in their own units, with intervals that hold", {
  at <- predict(gpr(curves$x, curves$y), se.fit = TRUE)
  errors <- (at$fit - curves$signal) / rep(10^(1:20 %% 3), each = 60)
  expect_lt(sqrt(mean(errors^2)), 0.025)
  expect_gt(mean(abs(at$fit - curves$signal) < 2 * at$se.fit), 0.88)
})

test_that("constant, duplicated and summed responses follow from the others", {
  data <- several_data()
  plain <- predict(gpr(cbind(a, b) ~ x, data, integrate = FALSE), new)
  fit <- gpr(cbind(a, b, one = 1, copy = 3 - 2 * a, total = a + b) ~ x, data, integrate = FALSE)
  expect_close(predict(fit, new), cbind(plain, 1, 3 - 2 * plain[, 1], rowSums(plain)))
  expect_close(sigma(fit)[c("one", "copy")], c(0, 2 * sigma(fit)[["a"]]))
  expect_output(print(summary(fit)), "total")
})

test_that("noise that complete rows share is not taken for signal", {
  data <- withr::with_seed(1, {
    x <- runif(100, 0, 6)
    shared <- rnorm(100, sd = 0.4)
    data.frame(
      x,
      a = sin(x) + shared + rnorm(100, sd = 0.1),
      b = cos(x) + shared + rnorm(100, sd = 0.1)
    )
  })
  fit <- gpr(cbind(a, b) ~ x, data)
  expect_lt(sqrt(mean((fitted(fit)[, "a"] - sin(data$x))^2)), 0.15)
  expect_gt(summary(fit)$correlations$noise[1, 2], 0.85)
})

test_that("held values are in each response's units, and added rows count", {
  data <- several_data()
  fit <- function(rows) {
    gpr(
      cbind(a, b) ~ k_rbf(x, sd = 2, lengthscale = 1),
      rows,
      noise_sd = c(b = 20, a = 0.1),
      integrate = FALSE
    )
  }
  table <- hyperparameters(fit(data))
  expect_close(table$estimate[table$fixed], c(2, 1, 0.1, 20))
  grown <- add_observations(fit(data[1:30, ]), replace(data[31:40, ], "a", NA_real_))
  expect_equal(nobs(grown), 40)
  expect_true(all(moments(grown, new)$epistemic < moments(fit(data[1:30, ]), new)$epistemic * 1.2))
})

test_that("several responses name what they cannot take", {
  data <- several_data()
  expect_refusal(gpr(cbind(a, none = NA_real_) ~ x, data), "`none` has none")
  expect_refusal(blr(cbind(a, b) ~ x, data, family = poisson()), "one response")
  expect_refusal(gpr(cbind(a, g) ~ x, data), "`g` is a factor")
  expect_refusal(blr(cbind(a, b) ~ x, data_chunks(list(data))), "one response")
  expect_refusal(gpr(cbind(a, b) ~ x, data, noise_sd = 1:3), "one each")
  withr::local_options(woodbury.memory_limit = 1e-3)
  expect_refusal(gpr(cbind(a, b) ~ x + u, several_data(400)), "memory")
})

test_that("an integrated fit's coefficient limits agree with its covariance", {
  fit <- gpr(cbind(mpg, qsec) ~ wt + k_rbf(hp), mtcars, integrate = TRUE)
  limits <- confint(fit)
  expect_close(rowMeans(limits), c(coef(fit)))
  scores <- (limits[, 2] - limits[, 1]) / 2 / sqrt(diag(vcov(fit)))
  expect_true(all(scores > 1.95 & scores < 2.1))
})
