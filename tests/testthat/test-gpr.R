data <- example_data(40)
new <- example_data(5, seed = 2)
formula <- y ~ b +
  k_rbf(a, sd = 1, lengthscale = 0.8, name = "smooth") +
  k_periodic(a, sd = 0.5, lengthscale = 1, period = 2, name = "cycle") *
    k_matern(a, sd = 1, lengthscale = 3) +
  k_matern(a, sd = 0.3, lengthscale = 1, by = g, name = "group")
parts <- list(
  smooth = function(x, z) dense_rbf(x$a, z$a, 1, 0.8),
  cycle = function(x, z) dense_periodic(x$a, z$a, 0.5, 1, 2) * dense_matern(x$a, z$a, 1, 3),
  group = function(x, z) {
    dense_matern(x$a, z$a, 0.3, 1) * outer(as.character(x$g), as.character(z$g), `==`)
  }
)
whole <- function(x, z) Reduce(`+`, lapply(parts, function(part) part(x, z)))

# The posterior of the sum over terms of maps[[term]] %*% term(at).
oracle <- function(at, maps, new_flat) {
  cross <- Reduce(`+`, Map(function(map, part) map %*% part(at, data), maps, parts[names(maps)]))
  prior <- Reduce(
    `+`,
    Map(function(map, part) map %*% part(at, at) %*% t(map), maps, parts[names(maps)])
  )
  dense_posterior(
    whole(data, data) + diag(0.04 / data$w),
    data$y,
    cross,
    prior,
    cbind(1, data$b),
    new_flat
  )
}
each_term <- function(map) lapply(parts, function(part) map)

for (name in names(limits(data))) {
  tolerance <- if (name == "exact") 1e-8 else 1e-4
  fit <- gpr(formula, data, noise_sd = 0.2, weights = w, method = limits(data)[[name]])
  expect_posterior <- function(want, ...) {
    expect_close(
      moments(fit, ...)[c("mean", "epistemic")],
      list(want$mean, diag(want$cov)),
      tolerance
    )
    expect_close(
      predict(fit, ..., type = "joint")$cov,
      want$cov,
      if (name == "vecchia") 0.02 else tolerance
    )
  }

  test_each_path(paste(name, "equals the dense posterior, and gives a new group the prior"), {
    at <- transform(new, g = c("p", "new", "new", "other", "q"))
    want <- oracle(at, each_term(diag(5)), cbind(1, new$b))
    expect_posterior(want, at)
    expect_close(
      list(logLik(update(fit)), coef(fit), vcov(fit)),
      want[c("evidence", "coefficients", "vcov")],
      tolerance
    )
  })

  test_that(paste(name, "centres terms in the mean and in the variance"), {
    both <- rbind(new, data)
    value <- cbind(diag(5), matrix(0, 5, 40))
    average <- cbind(matrix(0, 5, 5), matrix(1 / 40, 5, 40))
    want <- oracle(both, list(cycle = value - average), matrix(0, 5, 2))
    expect_posterior(want, new["a"], terms = "cycle")
    expect_close(
      predict(fit, new, type = "terms", se.fit = TRUE)$se.fit[, "cycle"]^2,
      diag(want$cov),
      tolerance
    )
    expect_posterior(
      oracle(both, list(smooth = value, cycle = average), cbind(1, new$b)),
      new[c("a", "b")],
      exclude = c("cycle", "group")
    )
    expect_refusal(predict(fit, new, exclude = "cycel"), "cycel")
  })

  test_each_path(paste(name, "differentiates"), {
    tolerance <<- 1e-4
    around <- rbind(transform(new, a = a + 1e-4), transform(new, a = a - 1e-4))
    slope <- cbind(diag(5), -diag(5)) / 2e-4
    expect_posterior(oracle(around, each_term(slope), matrix(0, 5, 2)), new, deriv = "a")
    expect_posterior(
      oracle(around, list(cycle = slope), matrix(0, 5, 2)),
      new,
      deriv = "a",
      terms = "cycle"
    )
    expect_close(predict(fit, new, deriv = "b"), rep(coef(fit)[2], 5))
  })
}

test_that("derivatives pass through every kernel and through transformed inputs", {
  fit <- gpr(
    y ~ poly(a, 2) +
      k_rq(log(a), b, sd = 1, lengthscale = 1, alpha = 2) * k_linear(a, sd = 1) +
      k_matern(a, nu = 3 / 2, sd = 1, lengthscale = 2) +
      offset(a^2),
    data,
    noise_sd = 0.2
  )
  joint <- predict(fit, data.frame(a = 2 + c(-1e-4, 1e-4), b = 0), type = "joint")
  step <- c(-1, 1) / 2e-4
  expect_close(
    moments(fit, data.frame(a = 2, b = 0), deriv = "a")[1:2],
    c(step %*% joint$mean, step %*% joint$cov %*% step),
    1e-3
  )
  rough <- gpr(y ~ k_matern(a, nu = 1 / 2, name = "rough") + k_rbf(b), data)
  expect_refusal(predict(rough, new, deriv = "a"), "rough.*k_matern")
  expect_length(predict(rough, new, deriv = "b"), 5)
  expect_refusal(predict(rough, new, deriv = "g"), "deriv")
})

test_that("a linear kernel gives blr(), given or learnt", {
  expect_close(
    moments(gpr(y ~ 0 + a + b, data, kernel = k_linear(sd = 2), noise_sd = 3), new),
    moments(blr(y ~ 0 + a + b, data, prior_normal(2), 3), new)
  )
  expect_close(
    moments(gpr(mpg ~ wt + hp, mtcars, kernel = k_linear(), integrate = FALSE), mtcars),
    moments(blr(mpg ~ wt + hp, mtcars, integrate = FALSE), mtcars),
    1e-4
  )
})

test_that("the search finds the dense evidence's maximum, whatever the order of the rows", {
  evidence <- function(at) {
    dense_posterior(
      dense_matern(data[1:2], data[1:2], exp(at[1]), exp(at[2:3])) + diag(exp(2 * at[4]), 40),
      data$y,
      matrix(0, 1, 40),
      0
    )$evidence
  }
  best <- optim(
    c(0, 0, 1, -1),
    function(at) -evidence(at),
    method = "BFGS",
    hessian = TRUE,
    control = list(reltol = 1e-12)
  )
  table <- hyperparameters(gpr(y ~ a + b, data, integrate = FALSE))
  expect_close(table$estimate, exp(best$par), 0.01)
  expect_close(log(table$upr / table$estimate), 1.96 * sqrt(diag(solve(best$hessian))), 1 / 3)
  many <- example_data(500)
  expect_close(
    moments(gpr(y ~ a + b, many), new),
    moments(gpr(y ~ a + b, many[500:1, ]), new),
    1e-6
  )
})

test_that("signal is not taken for noise, even when a subset cannot see it", {
  set.seed(1)
  for (count in c(60, 1500)) {
    wave <- data.frame(x = runif(count))
    wave$y <- sin(count / 2 * wave$x) + rnorm(count, sd = 0.05)
    for (method in c("exact", "vecchia")) {
      expect_lt(abs(sigma(gpr(y ~ x, wave, kernel = k_rbf(), method = method)) - 0.05), 0.02)
    }
  }
})

test_that("a period is found with no start, and reported on its bound", {
  set.seed(1)
  wave <- data.frame(t = runif(120, 0, 100))
  wave$y <- exp(sin(2 * pi * wave$t / 7.3)) + wave$t / 50 + rnorm(120, sd = 0.1)
  table <- hyperparameters(gpr(y ~ k_rbf(t) + k_periodic(t), wave))
  expect_close(table$estimate[table$parameter == "period"], 7.3, 0.005)
  expect_report(
    gpr(y ~ t + k_periodic(t, period = estimated(7.2, 7, 7.25)), wave),
    "period.*upper bound"
  )
})

test_that("little or no noise is handled and reported", {
  curve <- data.frame(x = seq(2, 3, length.out = 25), y = log(seq(2, 3, length.out = 25)))
  for (method in limits(curve)) {
    expect_silent(learnt <- gpr(y ~ x, curve, kernel = k_rbf(), method = method))
    expect_output(print(learnt), "free of noise")
    expect_report(
      given <- gpr(
        y ~ x,
        curve,
        kernel = k_rbf(sd = 1, lengthscale = 1),
        noise_sd = 0,
        method = method
      ),
      "jitter"
    )
    expect_close(
      c(predict(learnt, list(x = 2.51)), predict(given, list(x = 2.51))),
      rep(log(2.51), 2),
      1e-4
    )
    expect_refusal(
      gpr(y ~ x, list(x = c(1, 2, 2), y = 1:3), noise_sd = 0, method = method),
      "noise_sd.*rows 2, 3"
    )
  }
  rough <- expect_silent(gpr(
    y ~ x,
    curve,
    kernel = k_matern(nu = 1 / 2, sd = 1, lengthscale = 1),
    noise_sd = 0
  ))
  expect_close(fitted(rough), curve$y, 1e-12)
  # One point, seen with little noise, leaves s^2 / (1 + s^2).
  tiny <- gpr(y ~ 0 + k_rbf(x, sd = 1, lengthscale = 1), list(x = 0, y = 1), noise_sd = 1e-5)
  expect_close(moments(tiny, list(x = 0))$epistemic * 1e10, 1, 1e-4)
})

test_that("the formula is written out in full, and update() keeps its meaning", {
  fit <- gpr(y ~ ., data[c("a", "b", "y")], kernel = k_rbf(sd = 1))
  expect_equal(deparse1(formula(fit)), "y ~ k_rbf(a, b, sd = 1)")
  grown <- update(fit, . ~ . + w + k_periodic(a, period = 2) * k_rbf(b), data = data)
  expect_equal(
    deparse1(formula(grown)),
    "y ~ w + k_rbf(a, b, sd = 1) + k_periodic(a, period = 2) * k_rbf(b)"
  )
  expect_equal(
    deparse1(formula(update(grown, . ~ . - k_rbf(a, b, sd = 1) - w))),
    "y ~ k_periodic(a, period = 2) * k_rbf(b)"
  )
  expect_equal(deparse1(formula(update(fit, kernel = k_matern()))), "y ~ k_matern(a, b)")
  expect_refusal(update(fit, . ~ . - a), "`a`")
  expect_refusal(gpr(y ~ k_rbf(a), data, kernel = k_rbf()), "kernel")
  expect_refusal(gpr(y ~ b * k_rbf(a), data), "only add and multiply")
  expect_refusal(blr(y ~ k_rbf(a), data), "gpr")
  expect_report(gpr(y ~ a + b, data, kernel = k_rbf(a)), "`b`")
  expect_equal(sum(hyperparameters(grown)$parameter == "sd"), 2)
})

test_that("noise that changes with an input is learnt by every model", {
  set.seed(1)
  fan <- data.frame(x = runif(400), g = c("calm", "wild"))
  truth <- function(at) exp(2.5 * at$x - 3) * ifelse(at$g == "wild", 2, 1)
  fan$y <- 2 * fan$x + rnorm(400, sd = truth(fan))
  at <- data.frame(x = c(0.15, 0.5, 0.85), g = c("calm", "wild", "calm"))
  for (model in regressions[c(1, 3, 5, 7, 8)]) {
    fit <- model(y ~ x, fan, noise_sd = ~ x + g)
    expect_lt(max(abs(log(sqrt(moments(fit, at)$aleatoric) / truth(at)))), 0.35)
  }
  fit <- gpr(y ~ k_rbf(x, sd = 1, lengthscale = 1), fan, noise_sd = ~x, integrate = FALSE)
  kernel <- function(x, z) dense_rbf(x, z, 1, 1)
  want <- dense_posterior(
    kernel(fan$x, fan$x) + diag(moments(fit, fan)$aleatoric),
    fan$y,
    kernel(at$x, fan$x),
    kernel(at$x, at$x)
  )
  expect_close(
    c(predict(fit, at, type = "joint"), logLik(fit)),
    want[c("mean", "cov", "evidence")],
    1e-6
  )
})

test_that("AIC() says when fits cannot be compared", {
  expect_report(AIC(gpr(y ~ a, data), gpr(y ~ a, data, method = inducing(5))), "kinds")
  expect_report(AIC(blr(y ~ a, data), blr(y ~ a, data, prior_flat())), "flat")
  expect_silent(AIC(blr(y ~ a, data), gpr(y ~ a, data)))
})

test_that("large draws match the joint posterior without forming it", {
  many <- example_data(300)
  grid <- data.frame(a = seq(-1, 5, length.out = 2500))
  picked <- c(1, 2, 60, 250, 900, 901, 1000, 2400, 2500)
  for (method in list("exact", vecchia(), inducing(12))) {
    for (kernel in list(
      k_rbf(sd = 1, lengthscale = 0.7),
      k_matern(nu = 1 / 2, sd = 1, lengthscale = 2)
    )) {
      fit <- gpr(y ~ a, many, kernel = kernel, noise_sd = 0.5, method = method)
      joint <- predict(fit, grid[picked, , drop = FALSE], type = "joint")
      draws <- t(simulate(fit, 1000, seed = 1, newdata = grid, noise = FALSE)[picked, ])
      expect_lt(max(abs(apply(draws, 2, sd) / sqrt(diag(joint$cov)) - 1)), 0.15)
      expect_lt(max(abs(cor(draws) - cov2cor(joint$cov))), 0.2)
    }
  }
})

test_that("what cannot be done is refused, with the way out", {
  large <- data.frame(x = seq_len(2e5), y = sin(seq_len(2e5)))
  withr::local_options(woodbury.memory_limit = 4)
  expect_refusal(gpr(y ~ x + sin(x), large, method = "exact"), "GB.*vecchia.*woodbury.memory_limit")
  expect_refusal(
    predict(gpr(y ~ x, large[1:9, ], noise_sd = 1), large, type = "joint"),
    "GB.*simulate"
  )
  expect_refusal(
    gpr(weight ~ k_rbf(Time, by = Chick), ChickWeight, method = inducing(20)),
    "vecchia"
  )
  expect_refusal(predict(gpr(y ~ a, data, method = "exact"), new, neighbours = 5), "vecchia")
  for (bad in list(-1, NaN, 1:2, "1", y ~ a)) {
    expect_refusal(gpr(y ~ a, data, noise_sd = bad), "noise_sd")
  }
  expect_refusal(vecchia(0), "neighbours")
})

test_that("a kernel held in a variable is a term, and the mean alone is a model", {
  bend <- k_rbf(a) + k_group(g)
  expect_close(
    fitted(gpr(y ~ bend * k_rbf(b), data)),
    fitted(gpr(y ~ (k_rbf(a) + k_group(g)) * k_rbf(b), data))
  )
  expect_close(confint(blr(y ~ 1, data)), confint(lm(y ~ 1, data)))
  expect_refusal(blr(y ~ I(a * 1e-170), data), "Rescale")
})

test_that("noise beside a kernel that stands in for a polynomial is not taken for none", {
  withr::local_seed(1)
  bowl <- data.frame(a = runif(200, -1, 1), b = runif(200, -1, 1))
  bowl$y <- 10 * (bowl$a^2 + bowl$b^2) + rnorm(200, 0, 0.05)
  expect_silent(fit <- gpr(y ~ a + b, bowl))
  expect_length(summary(fit)$trouble, 0)
  noise <- utils::tail(hyperparameters(fit), 1)
  expect_true(noise$lwr < 0.05 && noise$upr > 0.05 && noise$upr < 0.07)
})

test_that("new rows that share neighbours are each conditioned on their own", {
  data <- example_data(300)
  new <- expand.grid(a = seq(1, 2, length.out = 15), b = seq(0, 0.5, length.out = 10))
  kernel <- k_matern(sd = 1, lengthscale = c(1, 1))
  fit <- gpr(y ~ 0 + a + b, data, kernel, noise_sd = 0.2, method = vecchia())
  places <- as.matrix(data[c("a", "b")])
  alone <- apply(as.matrix(new), 1, function(point) {
    near <- order(colSums((t(places) - point)^2))[1:40]
    cross <- dense_matern(places[near, ], rbind(point), 1, c(1, 1))
    among <- dense_matern(places[near, ], places[near, ], 1, c(1, 1))
    weights <- solve(among + diag(0.04, 40), cross)
    c(sum(weights * data$y[near]), 1 - sum(weights * cross))
  })
  expect_close(moments(fit, new, neighbours = 40)[c("mean", "epistemic")], t(alone), 1e-10)
  mean_variance <- function(rows) {
    mean(predict(fit, new[rows, ], type = "joint", neighbours = 40)$cov[1:2, 1:2])
  }
  expect_close(mean_variance(1:150), mean_variance(1:2), 1e-10)
})
