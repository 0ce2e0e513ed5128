data <- example_data(36)
new <- example_data(5, seed = 2)
kernel <- k_matern(sd = 1, lengthscale = 1.5)
held <- list(
  primal = preset("blr", prior = prior_normal(2), noise_sd = 0.3),
  dual = preset("blr", prior = prior_normal(2), noise_sd = 0.3, solver = "dual"),
  flat = preset("blr", prior = prior_flat(), noise_sd = 0.3),
  exact = preset("gpr", kernel = kernel, noise_sd = 0.3),
  vecchia = preset("gpr", kernel = kernel, noise_sd = 0.3, method = vecchia(40)),
  inducing = preset("gpr", kernel = kernel, noise_sd = 0.3, method = inducing(data[1:8, ]))
)

for (name in names(held)) {
  fit_to <- function(rows) held[[name]](y ~ a + b + offset(w), data[rows, ], weights = w)
  fit <- fit_to(1:36)
  by_refitting <- function(train, test) moments(fit_to(train), data[test, ], weights = ~w)[1:2]

  test_that(paste(name, "cross-validates as refitting does"), {
    want <- do.call(rbind, lapply(1:36, function(row) by_refitting(-row, row)))
    # Vecchia's leave-one-out holds the constant mean.
    expect_close(
      cross_validate(fit)[c("mean", "variance")],
      want,
      if (name == "vecchia") 0.01 else 1e-6
    )
    third <- seq(2, 36, 3)
    expect_close(cross_validate(fit, folds = 3)[third, 2:3], by_refitting(-third, third), 1e-6)
    expect_close(cross_validate(fit, group = data$g)[third, 2:3], by_refitting(-third, third), 1e-6)
    given <- cross_validate(fit, folds = list(list(train = 1:20, test = 21:25)))
    expect_close(given[2:3], by_refitting(1:20, 21:25), 1e-6)
    expect_close(
      given$log_density,
      dnorm(data$y[21:25], given$mean, sqrt(given$variance), log = TRUE)
    )
  })

  test_that(paste(name, "adds observations as fitting once does"), {
    grown <- add_observations(fit_to(1:3), data[4, ])
    # Eight given points do not reach all the other rows.
    expect_warning(
      grown <- add_observations(grown, data[5:36, ]),
      if (name == "inducing") "beyond" else NA
    )
    expect_close(
      list(moments(grown, new), logLik(grown), fitted(grown), nobs(grown)),
      list(moments(fit, new), logLik(fit), fitted(fit), 36),
      1e-6
    )
    expect_refusal(add_observations(fit, new[c("a", "b", "w")]), "`y`")
  })
}

test_that("added rows keep the hyperparameters, and can bring a new group", {
  fit <- gpr(y ~ k_rbf(a) + k_group(g), data[data$g != "r", ], integrate = FALSE)
  grown <- add_observations(fit, data[data$g == "r", ])
  values <- hyperparameters(fit)$estimate
  expect_identical(hyperparameters(grown)$estimate, values)
  once <- gpr(
    y ~ k_rbf(a, sd = values[1], lengthscale = values[2]) + k_group(g, sd = values[3]),
    data,
    noise_sd = values[4]
  )
  expect_close(moments(grown, new), moments(once, new))
})

test_that("folds can learn again, name their groups, and count rows as they were given", {
  gappy <- transform(data, b = replace(b, 2, NA))
  fit <- blr(y ~ a + b, gappy, na.action = na.omit)
  expect_equal(cross_validate(fit, group = g), cross_validate(fit, group = "g"))
  expect_equal(cross_validate(fit, group = ~g), cross_validate(fit, group = gappy$g))
  refitted <- cross_validate(fit, folds = list(list(1:25, 30:36)), refit = TRUE)
  expect_close(refitted[2:3], moments(blr(y ~ a + b, gappy[c(1, 3:25), ]), gappy[30:36, ])[1:2])
  expect_refusal(cross_validate(fit, folds = list(list(1:25, 25:36))), "25")
  expect_refusal(cross_validate(fit, folds = 99), "folds")
  expect_refusal(cross_validate(fit, flods = 3), "flods")
  expect_refusal(cross_validate(fit, blr(y ~ a, data)), "same response and rows")
  expect_report(cross_validate(blr(y ~ I(a == max(a)), data, prior_flat())), "alone")
})

test_that("the summary scores fits beside a linear baseline", {
  curved <- gpr(y ~ a + b, data)
  straight <- blr(y ~ a + b, data)
  table <- cross_validate(curved, straight)
  scores <- summary(table)
  expect_equal(scores$fit, c("curved", "straight", "linear baseline"))
  expect_close(scores[2, -1], scores[3, -1])
  own <- table[1:36, ]
  gaps <- table$log_density[37:72] - own$log_density
  crps <- function(y, mean, sd) {
    integrate(function(x) pnorm(x, mean, sd)^2, -Inf, y)$value +
      integrate(function(x) pnorm(-x, -mean, sd)^2, y, Inf)$value
  }
  expect_close(
    scores[1, c("rmse", "crps")],
    c(
      sqrt(mean((own$observed - own$mean)^2)),
      mean(mapply(crps, own$observed, own$mean, sqrt(own$variance)))
    ),
    1e-5
  )
  expect_close(scores[2, c("difference", "se")], c(mean(gaps), sd(gaps) / 6))
  expect_close(summary(blr(y ~ a + b + g, data, prior_flat()))$edf, 5)
})

test_that("variance shares equal those over the full grid of training values", {
  fit <- blr(y ~ a * b + g, transform(data, y = y + a * b), prior_flat())
  values <- array(
    predict(fit, expand.grid(a = data$a, b = data$b, g = levels(data$g))),
    c(36, 36, 3)
  )
  share <- function(kept) {
    mean((apply(values, kept, mean) - mean(values))^2) / mean((values - mean(values))^2)
  }
  shares <- variance_shares(fit)
  expect_equal(shares$input, c("a", "b", "g"))
  expect_lt(
    max(abs(
      unlist(shares[-1]) -
        c(share(1), share(2), share(3), 1 - share(2:3), 1 - share(c(1, 3)), 1 - share(1:2))
    )),
    0.015
  )
  expect_equal(variance_shares(blr(as.matrix(data[1:2]), data$y))$input, c("a", "b"))
})

test_that("suggestions follow the dense joint posterior", {
  candidates <- data.frame(a = c(NA, seq(-1, 5, length.out = 500)), label = "x")
  for (method in limits(data)) {
    fit <- gpr(y ~ a, data, kernel = kernel, noise_sd = 0.3, method = method)
    joint <- predict(fit, candidates[-1, ], type = "joint")
    first <- which.max(diag(joint$cov))
    second <- which.max(diag(joint$cov) - joint$cov[first, ]^2 / joint$cov[first, first])
    expect_equal(suggest_points(fit, candidates, 2), candidates[1 + c(first, second), ])
    z <- (min(fitted(fit)) - joint$mean) / sqrt(diag(joint$cov))
    batch <- suggest_points(fit, candidates, 3, "min")
    expect_equal(
      batch[1, ],
      candidates[1 + which.max(sqrt(diag(joint$cov)) * (z * pnorm(z) + dnorm(z))), ]
    )
    expect_gt(min(dist(batch$a)), 0.1)
  }
  expect_refusal(suggest_points(fit, candidates, 501), "`n`")
})

test_that("Vecchia leaves a row out of the linear terms too", {
  data <- transform(example_data(200), f = factor(c(0, rep_len(1:90, 199))))
  formula <- y ~ f + k_matern(a, sd = 1, lengthscale = 1)
  left_out <- lapply(list("exact", vecchia()), function(method) {
    expect_report(
      table <- cross_validate(gpr(formula, data, noise_sd = 0.3, method = method)),
      "Row 1 "
    )
    table[c("mean", "variance")]
  })
  expect_close(left_out[[2]], left_out[[1]], 0.02)
})

test_that("groups are read from the data only as they were fitted", {
  data <- example_data()
  fit <- gpr(y ~ a, data)
  expect_equal(cross_validate(fit, group = g)$fold, as.integer(data$g))
  data <- data[order(data$a), ]
  expect_refusal(cross_validate(fit, group = g), "changed since the fit")
})

test_that("without noise, no point is suggested twice", {
  data <- data.frame(x = c(0.2, 0.1 + 0.2, 1), y = c(1, 2, 9))
  fit <- gpr(y ~ x, data, k_rbf(sd = 1, lengthscale = 3), noise_sd = 0)
  candidates <- data.frame(x = rep(c(0.2, 0.3, 0.5, 0.6, 1), 2))
  for (goal in c("variance", "min", "max")) {
    expect_setequal(suggest_points(fit, candidates, 2, goal)$x, c(0.5, 0.6))
  }
  expect_refusal(suggest_points(fit, candidates, 3), "not yet measured, 2")
})
