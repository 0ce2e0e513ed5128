test_that("the guide for users of other packages runs, and what it says of the numbers holds", {
  guide <- test_path("..", "..", "vignettes", "coming-from.Rmd")
  skip_if_not(file.exists(guide))
  skip_if_not_installed("knitr")
  withr::defer(knitr::opts_chunk$restore())
  attached <- search()
  withr::defer(
    for (name in setdiff(search(), attached)) {
      detach(name, character.only = TRUE)
    }
  )
  page <- new.env(parent = globalenv())
  knitr::opts_chunk$set(error = FALSE)
  knitr::knit(guide, withr::local_tempfile(), quiet = TRUE, envir = page)
  skip_if_not(page$can_run)
  on_page <- function(code) eval(substitute(code), page)
  expect_same <- function(ours, theirs, tolerance) {
    values <- lapply(c(substitute(ours), substitute(theirs)), function(own) c(eval(own, page)))
    expect_equal(values[[1]], values[[2]], tolerance = tolerance, ignore_attr = TRUE)
  }

  expect_same(coef(flat), coef(ols), 1e-8)
  expect_same(logLik(flat), logLik(ols, REML = TRUE), 1e-8)
  expect_same(c(coef(logistic), logLik(logistic)), c(coef(by_glm), logLik(by_glm)), 1e-6)
  expect_true(on_page(all(abs(fitted(logistic) - 0.5) < abs(fitted(by_glm) - 0.5))))
  expect_same(errors(plugged), errors(by_lmer), 1e-3)
  expect_same(logLik(plugged), logLik(by_lmer), 1e-6)
  expect_true(on_page(all(errors(mixed) > errors(by_lmer))))
  expect_same(logLik(serial), logLik(by_lme), 1e-5)
  expect_same(predict(smooth, times)[1:3], predict(by_gam, times)[1:3], 0.02)
  expect_same(coef(inflated), glmmTMB::fixef(by_tmb)$cond, 0.2)
  expect_same(coef(inflated, parameter = "zeros"), glmmTMB::fixef(by_tmb)$zi, 0.2)
  expect_same(predict(kriged, places, type = "moments")[1:2], by_gstat[3:4], 1e-6)
  expect_same(coef(cox), coef(by_coxph), 1e-4)
  expect_same(ahead$fit, by_ets$mean, 0.05)
  expect_same(
    abs(coef(components)),
    abs(by_prcomp$rotation[, 1:2]) %*%
      diag(sqrt(by_prcomp$sdev[1:2]^2 * 49 / 50 - sigma(components)^2)),
    1e-6
  )
  expect_same(sigma(factors)^2 * 32 / 31, by_factanal$uniquenesses, 1e-3)
  expect_same(
    c(unlist(predict(process, data.frame(speed = 10), type = "moments")[1:2]), logLik(process)),
    c(22.5096, 239.141, -214.806),
    1e-5
  )
})
