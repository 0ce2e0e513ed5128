data <- withr::with_seed(1, {
  data <- transform(
    example_data(240),
    id = sample(40, 240, TRUE),
    h = factor(sample(25, 240, TRUE))
  )
  transform(data, y = y + rnorm(40)[id] * (1 + a / 3) + rnorm(40)[id] * b / 2 + rnorm(25)[h])
})
new <- transform(data[1:6, ], id = c(id[1:3], 99, 99, 98), h = c("1", "new", "2", "3", "new", "4"))

test_that("group terms give the restricted likelihood's fit of nlme", {
  skip_if_not_installed("nlme")
  models <- list(
    list(y ~ a + (1 | id), ~ 1 | id),
    list(y ~ a + (a + b | id), ~ a + b | id),
    list(y ~ a + (0 + b | id), ~ 0 + b | id),
    list(y ~ a + (b || id), list(id = nlme::pdDiag(~b))),
    list(y ~ a + (1 | id / g), ~ 1 | id / g)
  )
  for (model in models) {
    theirs <- nlme::lme(
      y ~ a,
      data,
      model[[2]],
      weights = ~ 1 / w,
      control = list(returnObject = TRUE)
    )
    for (ours in list(
      gpr(model[[1]], data, weights = w, integrate = FALSE),
      blr(model[[1]], data, prior_flat(), weights = w, integrate = FALSE)
    )) {
      expect_close(logLik(ours), logLik(theirs), 1e-5)
      expect_close(
        list(nlme::fixef(ours), vcov(ours)),
        list(nlme::fixef(theirs), vcov(theirs)),
        1e-3
      )
      expect_close(fitted(ours), fitted(theirs), 1e-3)
      want <- nlme::ranef(theirs)
      expect_close(nlme::ranef(ours)$id, if (is.data.frame(want)) want else want$id, 0.01)
    }
  }
})

test_that("variance components are those of the effects as typed, whatever the slope's origin", {
  skip_if_not_installed("nlme")
  theirs <- nlme::lme(distance ~ age + Sex, nlme::Orthodont, ~ age | Subject)
  covariance <- nlme::getVarCov(theirs)
  fit <- gpr(distance ~ age + Sex + (age | Subject), nlme::Orthodont, integrate = FALSE)
  table <- hyperparameters(fit)
  expect_close(
    table$estimate,
    c(sqrt(diag(covariance)), cov2cor(covariance)[2], theirs$sigma),
    1e-3
  )
  limits <- nlme::intervals(theirs)$reStruct$Subject
  expect_close(table[1:3, c("lwr", "upr")], limits[c("lower", "upper")], 0.05)
  expect_equal(attr(logLik(fit), "df"), 4)
  dated <- transform(nlme::Orthodont, age = as.Date("2000-01-01") + 365 * age)
  expect_close(fitted(update(fit, data = dated)), fitted(fit), 1e-5)
  expect_equal(
    format(formula(update(fit, . ~ . - (age | Subject) + (1 | Subject)))),
    "distance ~ age + Sex + (1 | Subject)"
  )
})

test_that("a factor can be a slope, in any coding", {
  first <- gpr(y ~ g + (g | id), data, integrate = FALSE)
  second <- gpr(y ~ g + (0 + g | id), data, integrate = FALSE)
  expect_close(logLik(first), logLik(second), 1e-5)
  effects <- as.matrix(nlme::ranef(first)$id)
  expect_equal(colnames(effects), c("(Intercept)", "gq", "gr"))
  expect_close(effects[, 1] + cbind(0, effects[, -1]), nlme::ranef(second)$id, 0.01)
})

# A kernel term too weak to matter sends the same model to the dense solver.
test_that("the sparse solver gives every answer that the dense one does", {
  formulas <- c(
    y ~ a + (b | id) + (1 | h),
    y ~ 0 + k_group(id) + k_linear(a, g, by = h) + k_linear(b) + k_constant()
  )
  for (formula in formulas) {
    sparse <- gpr(formula, data, noise_sd = ~a)
    dense <- sparse
    dense$model$method <- new_method("exact")
    dense <- seal_fit(condition_on_rows(dense, dense$rows))
    expect_s3_class(sparse$model$method, "woodbury_terms")
    answers <- function(fit) {
      list(
        logLik(fit),
        vcov(fit),
        predict(fit, new, type = "joint"),
        moments(fit, new, exclude = 2),
        predict(fit, new, type = "terms", se.fit = TRUE)[1:2],
        predict(fit, new, type = "joint", terms = 2:3),
        predict(fit, new, type = "joint", deriv = "b"),
        cross_validate(fit)[2:3],
        cross_validate(fit, group = id, folds = 3)[2:3],
        moments(add_observations(fit, new[4:5, ]), new),
        suggest_points(fit, new, 3)$a
      )
    }
    Map(expect_close, answers(sparse), answers(dense), 1e-6)
    draws <- simulate(sparse, 20000, 1, new, noise = FALSE)
    expect_close(cov(t(draws)), predict(dense, new, type = "joint")$cov, 0.05)
  }
  expect_close(
    logLik(gpr(y ~ a + (b | id) + k_rbf(a, sd = 1e-6, lengthscale = 1), data)),
    logLik(gpr(y ~ a + (b | id), data))
  )
})

test_that("correlated effects have the right gradients under every method", {
  withr::local_seed(1)
  expect_right_gradients(group_term_kernel(quote((a + b | g))), example_data(40))
})

test_that("counts take group terms", {
  counts <- transform(data, y = round(exp(y / 3)))
  fit <- gpr(y ~ a + (1 | id), counts, family = poisson())
  dense <- gpr(y ~ a + (1 | id) + k_rbf(a, sd = 1e-6, lengthscale = 1), counts, family = poisson())
  expect_close(list(logLik(fit), moments(fit, new)), list(logLik(dense), moments(dense, new)), 1e-3)
})

test_that("a fit on the boundary says so, and a malformed term is named", {
  level <- data.frame(g = rep(1:10, each = 4), y = rep(c(1, 2, 4, 3), 10))
  expect_output(print(gpr(y ~ (1 | g), level)), "on the boundary")
  expect_length(summary(gpr(y ~ a + (1 | id), data))$trouble, 0)
  for (term in c("a | id", "a * (1 | id)", "(0 | id)", "(1 | id + g)", "(a:b | id)", "(1 | 1)")) {
    message <- paste0("\\Q`", term, "`\\E")
    expect_error(gpr(as.formula(paste("y ~", term)), data), message, "woodbury_error", perl = TRUE)
  }
  crossed <- withr::with_seed(
    1,
    data.frame(a = sample(900, 9000, TRUE), b = 1:900, y = rnorm(9000))
  )
  withr::local_options(woodbury.memory_limit = 0.01)
  expect_refusal(gpr(y ~ (1 | a) + (1 | b), crossed), "cross so much")
})

test_that("beside group terms, a normal prior gives the dense posterior", {
  data <- transform(ChickWeight[1:150, ], late = Time > 10)
  fit <- blr(
    weight ~ Time + late + (1 | Chick),
    data,
    prior_normal(sd = c(0.3, 4), mean = c(5, 0)),
    noise_sd = 20,
    integrate = FALSE
  )
  columns <- cbind(1, data$Time, data$late)
  covariance <- hyperparameters(fit)$estimate[1]^2 *
    outer(data$Chick, data$Chick, `==`) +
    diag(400, 150)
  precision <- diag(c(0, 0.3^-2, 4^-2))
  posterior <- solve(crossprod(columns, solve(covariance, columns)) + precision)
  pull <- crossprod(columns, solve(covariance, data$weight)) + precision %*% c(0, 5, 0)
  expect_close(coef(fit), posterior %*% pull)
  expect_close(vcov(fit), posterior)
  first <- update(fit, data = data[1:100, ])
  expect_lt(abs(coef(add_observations(first, data[101:150, ]))[2] - coef(fit)[2]), 0.01)
})

test_that("beside group terms, a learnt prior shrinks useless columns and takes collinear ones", {
  data <- withr::with_seed(1, {
    data <- data.frame(g = gl(30, 8), x = matrix(rnorm(240 * 4), 240))
    transform(data, y = 2 * x.1 + rnorm(30)[g] + rnorm(240), sum = x.2 + x.3)
  })
  flat <- coef(blr(y ~ x.1 + x.2 + x.3 + x.4 + (1 | g), data))
  sparse <- coef(blr(y ~ x.1 + x.2 + x.3 + x.4 + (1 | g), data, prior_ard()))
  expect_lt(abs(sparse[["x.1"]] / flat[["x.1"]] - 1), 0.01)
  expect_lt(sum(sparse[3:5]^2), sum(flat[3:5]^2))
  fit <- blr(y > 0 ~ x.1 + x.2 + x.3 + sum + (1 | g), data, prior_normal(), family = binomial())
  expect_true(all(is.finite(confint(fit))))
  expect_gt(coef(fit)[["x.1"]], 1)
})
