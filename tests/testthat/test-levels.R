data <- example_data(90)
code <- as.integer(data$g)

test_that("a known group is found in any form that means the same", {
  skip_if_not_installed("bit64")
  skip_if_not_installed("utf8")
  fit_with <- function(id, formula = y ~ k_rbf(a) + k_group(id)) gpr(formula, cbind(data, id = id))
  want <- fitted(fit_with(data$g))
  long <- bit64::as.integer64("900719925474099200") + code
  forms <- list(
    list(factor(code * 100000L), code * 1e5),
    list(factor(code * 1e5), code * 100000L),
    list(as.character(code * 1e5), factor(code * 100000L)),
    list(sprintf("%03d", code), code),
    list(c("Jos\u00e9", "Zo\u00eb", "A")[code], c("Jose\u0301", "Zoe\u0308", "A")[code]),
    list(long, long),
    list(long, as.character(long)),
    list(as.character(long), long),
    list(code / 10, c(0.1, 0.2, 0.1 + 0.2)[code])
  )
  for (form in forms) {
    expect_silent(got <- predict(fit_with(form[[1]]), cbind(data, id = form[[2]])))
    expect_close(got, want, 1e-6)
  }
  crossed <- fit_with(code * 100000L, y ~ k_rbf(a) + k_group(paste(id, "site")))
  expect_close(predict(crossed, cbind(data, id = code * 1e5)), want, 1e-6)
  linear <- blr(y ~ factor(id), cbind(data, id = long))
  expect_close(predict(linear, list(id = long)), fitted(blr(y ~ g, data)))
  expect_refusal(predict(fit_with(long), cbind(data, id = 2^60)), "15 digits")
})

test_that("a new group that looks like a known one is reported", {
  fit <- gpr(y ~ k_rbf(a, by = id), cbind(data, id = c("north", "07", "east")[code]))
  for (id in c("North", "north ", "7")) {
    expect_report(predict(fit, data.frame(a = 1, id = id)), "taken for new groups")
  }
  expect_report(add_observations(fit, data.frame(a = 1, id = "EAST", y = 0)), "\"east\"")
  expect_silent(predict(fit, data.frame(a = 1, id = "west")))
  twins <- cbind(data, id = c("north", "North", "east")[code])
  expect_report(gpr(y ~ k_rbf(a) + k_group(id), twins), "only in case")
  expect_report(blr(y ~ id, data_chunks(split(twins, code))), "only in case")
})

test_that("missing can be a level", {
  data$h <- addNA(factor(c("u", "v", NA)[code]))
  for (formula in c(y ~ a + h, y ~ a + addNA(factor(h)))) {
    fit <- blr(formula, data[-(1:3), ], prior_flat())
    expect_close(coef(add_observations(fit, data[1:3, ])), coef(lm(formula, data)))
  }
  expect_close(coef(blr(y ~ h, data_chunks(split(data, code)))), coef(blr(y ~ h, data)), 1e-6)
  grouped <- add_observations(gpr(y ~ k_rbf(a) + k_group(h), data[-(1:3), ]), data[1:3, ])
  expect_close(predict(grouped, data[4:6, ]), fitted(grouped)[1:3])
  withr::local_pdf(NULL)
  expect_silent(plot(grouped))
  expect_equal(nrow(variance_shares(grouped, 64)), 2)
})

uneven <- transform(data, h = factor(rep_len(c(1, 1, 2, 3, 4), 90)), s = b > 0.5)[-(1:20 * 3), ]

test_that("the default prior does not depend on the order of the levels, or on the contrasts", {
  reordered <- transform(uneven, g = factor(g, c("r", "p", "q")), h = ordered(h, 4:1), s = !s)
  summed <- uneven
  contrasts(summed$g) <- "contr.sum"
  formulas <- c(
    y ~ a + g,
    y ~ g * h,
    y ~ a * s,
    y ~ g * poly(a, 2) * s,
    y ~ g / a + h,
    y ~ h + g:h,
    y ~ g:h,
    y ~ 0 + g + h,
    y ~ 0 + a + h * g,
    y ~ b + a:g + a:h
  )
  for (formula in formulas) {
    answers <- lapply(list(uneven, reordered, summed), function(data) {
      fit <- blr(formula, data)
      list(moments(fit, data), logLik(fit))
    })
    expect_close(answers[[2]], answers[[1]], 1e-6)
    expect_close(answers[[3]], answers[[1]], 1e-6)
  }
})

test_that("that prior is the same normal for every level, in each form", {
  fit <- blr(y ~ a + h, uneven, integrate = FALSE)
  indicators <- model.matrix(~ 0 + h, uneven)
  columns <- cbind(scale(uneven$a), indicators * sqrt(3 / sum(apply(indicators, 2, var))))
  prior <- prior_normal(sd = hyperparameters(fit)$estimate[1])
  oracle <- blr(columns, uneven$y, prior = prior, noise_sd = sigma(fit))
  expect_close(moments(fit, uneven), moments(oracle, columns))
  expect_close(confint(fit) %*% c(-1, 1) / 2 / qt(0.975, 69), sqrt(diag(vcov(fit))))
  expect_close(model.matrix(fit) %*% coef(fit), fitted(fit))
  for (other in list(
    update(fit, solver = "dual"),
    blr(y ~ a + h, data_chunks(split(uneven, 1:2)), integrate = FALSE)
  )) {
    expect_close(
      list(coef(other), vcov(other), confint(other)),
      list(coef(fit), vcov(fit), confint(fit)),
      1e-6
    )
  }
  counts <- lapply(c("L", "H"), function(first) {
    fitted(blr(breaks ~ wool * relevel(tension, first), warpbreaks, family = poisson()))
  })
  expect_close(counts[[1]], counts[[2]], 1e-6)
})
