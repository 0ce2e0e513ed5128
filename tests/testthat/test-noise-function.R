# The noise SD as a latent function of its own.

noisy_example <- function(count, draw = rnorm, seed = 1) {
  withr::local_seed(seed)
  data <- data.frame(x = runif(count, -1, 1), z = runif(count, -1, 1), g = gl(10, 1, count))
  data$sd <- 20 * exp(0.8 * data$z)
  data$y <- 10 + 30 * data$x + data$sd * draw(count)
  data
}

# For each: the `response`, and its `density` given the mean and the SD.
noise_cases <- list(
  normal = list(response = quote(y), family = gaussian(), draw = rnorm, density = dnorm),
  Student = list(
    response = quote(y),
    family = family_student(),
    draw = function(count) rt(count, 4),
    density = function(y, mean, sd) dt((y - mean) / sd, 4) / sd
  ),
  censored = list(
    response = quote(survival::Surv(pmax(y, 5), y > 5, type = "left")),
    family = gaussian(),
    draw = rnorm,
    density = function(y, mean, sd) ifelse(y > 5, dnorm(y, mean, sd), pnorm(5, mean, sd))
  )
)

for (name in names(noise_cases)) {
  case <- noise_cases[[name]]
  data <- noisy_example(300, case$draw)
  new <- data[1:4, ]
  fit_with <- function(noise_sd, rows = data) {
    skip_if_not_installed("survival")
    blr(reformulate("x", case$response), rows, prior_flat(), noise_sd, family = case$family)
  }

  test_that(paste("changing", name, "noise has the posterior of an importance sample"), {
    log_likelihood <- function(at) {
      sum(log(case$density(data$y, at[1] + at[2] * data$x, exp(at[3] + at[4] * data$z))))
    }
    scales <- list(fnscale = -1, parscale = c(10, 10, 1, 1))
    best <- optim(c(10, 30, 3, 0.8), log_likelihood, method = "BFGS", control = scales)$par
    withr::local_seed(1)
    normals <- matrix(rnorm(16000), 4)
    draws <- best + 1.3 * t(chol(solve(-optimHess(best, log_likelihood)))) %*% normals
    logs <- apply(draws, 2, log_likelihood) + colSums(normals^2) / 2
    weights <- proportions(exp(logs - max(logs)))
    sampled <- list(
      mean = cbind(1, new$x) %*% draws[1:2, ],
      noise_sd = cbind(1, new$z) %*% draws[3:4, ]
    )
    fit <- fit_with(~ k_linear(z, sd = 10))
    for (parameter in names(sampled)) {
      want <- apply(sampled[[parameter]], 1, function(own) unlist(weighted_moments(own, weights)))
      got <- predict(fit, new, type = "link", se.fit = TRUE, parameter = parameter)
      expect_lt(max(abs(got$fit - want[1, ]) / want[2, ]), 0.2)
      expect_lt(max(abs(log(got$se.fit / want[2, ]))), 0.12)
    }
    densities <- case$density(matrix(new$y, 4, 4000), sampled$mean, exp(sampled$noise_sd))
    expect_lt(max(abs(log_density(fit, new) - log(densities %*% weights))), 0.03)
  })

  test_that(paste("changing", name, "noise draws what it predicts, and has every tool"), {
    fit <- fit_with(~ z + (1 | g))
    expect_lt(sd(log(predict(fit, parameter = "noise_sd") / data$sd)), sd(log(data$sd)) / 2)
    expect_close(sigma(fit), 20, 0.1)
    draws <- as.matrix(simulate(fit, 4000, seed = 1, newdata = new))
    band <- predict(fit, new, interval = "prediction", level = 0.8)
    shares <- c(rowMeans(draws < band[, "lwr"]), rowMeans(draws > band[, "upr"]))
    expect_lt(max(abs(shares - 0.1)), 0.02)
    above <- predict(fit, new, type = "exceedance", threshold = -5, noise = TRUE)
    expect_lt(max(abs(above - rowMeans(draws > -5))), 0.03)
    expect_close(predict(fit, new["x"], deriv = "x"), rep(coef(fit)[["x"]], 4))
    expect_gt(ks.test(residuals(fit, "quantile"), "pnorm")$p.value, 0.001)
    expect_lt(anova(fit)["noise_sd: k_matern(z)", "Pr(>F)"], 0.01)
    expect_gt(mean(log_density(add_observations(fit, new), new)), mean(log_density(fit, new)))
    expect_output(print(summary(fit)), "noise_sd: +~k_matern\\(z\\) \\+ \\(1 \\| g\\)")
  })
}

test_that("a noise function depends on no units, and agrees with the basis for plain inputs", {
  data <- noisy_example(400)
  answers <- function(noise_sd, unit = 1, ...) {
    fit <- gpr(I(unit * y) ~ k_rbf(x), data, noise_sd = noise_sd, ...)
    c(predict(fit, data[1:5, ], interval = "prediction"), sigma(fit), residuals(fit, "pearson")) /
      unit
  }
  want <- answers(~ k_matern(z))
  expect_close(answers(~ k_matern(z), 1e-9), want, 1e-3)
  expect_close(answers(~ k_matern(z), 1e9), want, 1e-3)
  expect_close(answers(~z), want, 0.05)
  expect_close(answers(~ k_matern(z), method = "exact"), want, 0.03)
})

test_that("one wild row is put down to the noise, and not to the function", {
  data <- transform(noisy_example(150), y = replace(y, 5, 1e4))
  fit <- gpr(y ~ x, data, noise_sd = ~ k_matern(z))
  expect_lt(max(abs(fitted(fit) - 10 - 30 * data$x)), 15)
})

test_that("a dot is every input, and no rows have no noise", {
  data <- noisy_example(100)[c("x", "z", "y")]
  fit <- gpr(y ~ x, data, noise_sd = ~., family = family_student())
  expect_gt(cor(predict(fit, parameter = "noise_sd"), data$z), 0.8)
  for (own in list(fit, gpr(y ~ x, data, noise_sd = ~z))) {
    expect_equal(nrow(predict(own, data[0, ], interval = "prediction")), 0)
  }
})

test_that("what a noise function cannot have is refused by name", {
  data <- noisy_example(30)
  grouped <- ~ (1 | g)
  expect_refusal(gpr(y ~ x, data, noise_sd = ~ x:z + (1 | g)), "only add up")
  expect_refusal(gpr(cbind(y, sd) ~ x, data, noise_sd = grouped), "several responses")
  expect_refusal(gpr(sd ~ x, data, noise_sd = grouped, family = family_box_cox()), "box_cox")
  expect_refusal(gpr(sd ~ x, data, noise_sd = ~z, family = gaussian("log")), "link")
  expect_refusal(gpr(y ~ x, data_chunks(list(data)), noise_sd = grouped), "in memory")
})
