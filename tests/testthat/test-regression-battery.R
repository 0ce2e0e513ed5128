# What every regression model and method must do.
data <- example_data()
new <- example_data(7, seed = 2)

for (name in names(regressions)) {
  model <- regressions[[name]]
  fit <- model(y ~ a + b + g, data)
  plain <- moments(fit, new)

  test_each_path(paste(name, "gives prediction shapes that agree"), {
    fit <- expect_silent(model(y ~ a + b + g, data))
    at <- moments(fit, new)
    expect_close(at, plain, 1e-5)
    expect_named(at, c("mean", "variance", "epistemic", "aleatoric"))
    expect_close(at$variance, at$epistemic + at$aleatoric)
    expect_close(at$aleatoric, rep(sigma(fit)^2, 7), if (is_integrated(fit)) 0.05 else 1e-8)
    expect_close(predict(fit, new), at$mean)
    both <- predict(fit, new, se.fit = TRUE, interval = "prediction", level = 0.8)
    expect_close(both$se.fit^2, at$epistemic)
    expect_close(
      both$fit[, "upr"],
      at$mean + qt(0.9, both$df) * sqrt(at$variance),
      if (is_integrated(fit)) 0.02 else 1e-8
    )
    joint <- predict(fit, new, type = "joint", noise = TRUE, weights = 2)
    expect_close(c(joint$mean, diag(joint$cov)), c(at$mean, at$epistemic + at$aleatoric / 2), 1e-6)
    draws <- t(simulate(fit, 4000, seed = 1, newdata = new, weights = 2))
    expect_lt(max(abs(cov(draws) - joint$cov)), 0.1 * max(joint$cov))
    expect_close(fitted(fit) + residuals(fit), data$y)
    terms <- predict(fit, type = "terms")
    expect_close(rowSums(terms) + attr(terms, "constant"), fitted(fit))
    expect_lt(max(abs(colMeans(terms))), 1e-8)
  })

  test_that(paste(name, "takes new data as users bring them"), {
    expect_close(moments(fit, new[3, 5:1]), plain[3, ], 1e-9)
    expect_close(predict(fit, list(note = "z", g = "q", b = new$b[2], a = new$a[2])), plain$mean[2])
    expect_close(predict(fit, transform(new, g = factor(g, c("z", "r", "q", "p")))), plain$mean)
    gappy <- transform(new, a = replace(a, 2, NA), g = replace(g, 5, NA))
    expect_close(predict(fit, gappy), replace(plain$mean, c(2, 5), NA))
    expect_equal(unname(which(is.na(diag(predict(fit, gappy, type = "joint")$cov)))), c(2, 5))
    expect_equal(dim(moments(fit, new[0, ])), c(0, 4))
    expect_refusal(predict(fit, transform(new, g = "zebra")), "g.*zebra")
    expect_refusal(predict(fit, transform(new, a = "2,5")), "`a`.*2,5")
    expect_refusal(predict(fit, transform(new, a = Inf)), "`a`.*finite")
    expect_refusal(predict(fit, new, intervall = "none"), "intervall")
    a <- new$a
    expect_refusal(predict(model(y ~ a + b, data), new["b"]), "`a`")
    expect_refusal(model(y ~ a, data, wieghts = w), "wieghts")
  })

  test_that(paste(name, "does not depend on units"), {
    for (change in list(function(a) a * 1e7, function(a) a * 1e-7 + 1e-4, function(a) {
      as.Date("2024-01-01") + 30 * a
    })) {
      moved <- function(data) transform(data, a = change(a), y = y * 1e6 - 1e9)
      at <- moments(model(y ~ a + b + g, moved(data)), moved(new))
      expect_close(list((at$mean + 1e9) / 1e6, at$variance / 1e12), plain[1:2], 1e-4)
    }
  })

  test_that(paste(name, "is repeatable on any number of threads, and survives saving"), {
    set.seed(1)
    before <- .Random.seed
    many <- example_data(700)
    by_threads <- lapply(1:2, function(threads) {
      withr::with_options(list(woodbury.threads = threads), moments(model(y ~ a + b, many), many))
    })
    expect_identical(by_threads[[1]], by_threads[[2]])
    expect_identical(.Random.seed, before)
    expect_identical(moments(unserialize(serialize(fit, NULL)), new), plain)
    expect_s3_class(fit, "woodbury_fit")
  })

  test_that(paste(name, "handles weights, subsets and missing values"), {
    some <- data$b > -1
    want <- moments(model(y ~ a + b, data[some, ], weights = w), new)
    expect_close(moments(model(y ~ a + b, data, weights = w, subset = b > -1), new), want)
    zeroed <- model(y ~ a + b, data, weights = w * some)
    expect_close(moments(zeroed, new), want)
    expect_equal(c(nobs(zeroed), length(fitted(zeroed))), c(sum(some), 60))
    expect_close(
      moments(model(y ~ a + b, data[some, ], weights = 1e4 * w), new, weights = 1e4),
      want,
      1e-4
    )
    gappy <- transform(data, a = replace(a, !some, NA))
    expect_report(model(y ~ a + b, gappy), "Left out.*`a`")
    padded <- model(y ~ a + b, gappy, weights = w, na.action = na.exclude)
    expect_close(moments(padded, new), want)
    expect_equal(unname(is.na(residuals(padded))), !some)
    expect_refusal(model(y ~ a + b, gappy, na.action = na.fail), "`a`")
    expect_refusal(model(y ~ a, data, weights = -w), "weights")
    expect_refusal(model(y ~ log(a - min(a)), data), "log.*infinite")
    expect_refusal(model(y ~ a, data[0, ]), "row")
    expect_refusal(model(g ~ a, data), "factor")
    expect_refusal(model(y ~ a + offset(cbind(a, b)), data), "one column")
  })

  test_that(paste(name, "takes a constant input, a constant response and an offset"), {
    padded <- suppressWarnings(model(y ~ a + b + g + k, cbind(data, k = 5)))
    expect_close(moments(padded, cbind(new, k = 5)), plain, 1e-3)
    expect_report(flat <- model(y ~ a, transform(data, y = 7)), "bound")
    expect_close(moments(flat, new)[1:2], rep(c(7, 0), each = 7))
    shifted <- model(I(y + 3 * w) ~ a + b + g + offset(3 * w), data)
    expect_close(predict(shifted, new), plain$mean + 3 * new$w, 1e-4)
  })

  test_that(paste(name, "keeps bases made from the data"), {
    for (formula in c(
      y ~ scale(poly(a, 2)) + b,
      y ~ splines::ns(a, 2),
      y ~ I((a - mean(a)) / sd(a)),
      y ~ poly(a, b, degree = 1)
    )) {
      based <- suppressWarnings(model(formula, data))
      expect_close(
        c(predict(based, data[2:4, ]), predict(based, data[5, ])),
        fitted(based)[2:5],
        1e-7
      )
    }
    expect_refusal(predict(model(y ~ rank(a), data), new), "rank\\(a\\)")
  })

  test_that(paste(name, "has a matrix form, matched by name"), {
    x <- as.matrix(data[c("a", "b")])
    from_matrix <- model(x, data$y, weights = data$w)
    want <- predict(model(y ~ a + b, data, weights = w), data)
    expect_close(predict(from_matrix, x[, 2:1]), want)
    expect_close(predict(from_matrix, data), want)
    expect_close(predict(model(unname(x), data$y, weights = data$w), unname(x)), want)
    expect_refusal(predict(from_matrix, x[, "a", drop = FALSE]), "`b`")
  })

  test_that(paste(name, "prints, summarises and updates"), {
    expect_output(print(fit), "Noise SD")
    expect_output(print(summary(fit)), "Leave-one-out")
    expect_named(
      hyperparameters(fit),
      c("term", "parameter", "input", "estimate", "lwr", "upr", "fixed")
    )
    expect_close(logLik(update(fit)), logLik(fit))
    expect_equal(nobs(update(fit, data = data[1:40, ])), 40)
    expect_named(model.frame(fit), c("y", "a", "b", "g"))
    expect_equal(attr(terms(fit), "term.labels"), c("a", "b", "g"))
  })

  test_that(paste(name, "refuses a damaged fit, or one from a later version"), {
    damaged <- fit
    damaged$model$posterior$lower <- diag(2)
    expect_refusal(predict(damaged, new), "damaged")
    fit$format_version <- 99L
    expect_refusal(predict(fit, new), "version 99")
  })
}
