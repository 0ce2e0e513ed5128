skip_if_not_installed("lme4")
sleep <- transform(lme4::sleepstudy, late = factor(Days > 4))

test_that("VarCorr(), ranef() and re.form are laid out as lme4's", {
  models <- c(
    Reaction ~ Days + (Days | Subject),
    Reaction ~ Days + (Days || Subject),
    Reaction ~ late + (1 | Days) + (late | Subject)
  )
  for (model in models) {
    fit <- gpr(model, sleep, integrate = FALSE)
    theirs <- lme4::lmer(model, sleep)
    expect_equal(
      as.data.frame(nlme::VarCorr(fit)),
      as.data.frame(nlme::VarCorr(theirs)),
      tolerance = 2e-3
    )
    effects <- as.data.frame(nlme::ranef(fit, condVar = TRUE))
    want <- as.data.frame(nlme::ranef(theirs))
    expect_equal(lapply(effects[1:3], as.character), lapply(want[1:3], as.character))
    expect_close(effects$condval, want$condval, 0.01)
    expect_true(all(effects$condsd > 0.999 * want$condsd & effects$condsd < 1.5 * want$condsd))
    expect_close(
      predict(fit, sleep[c("Days", "late")], re.form = NA),
      predict(theirs, sleep, re.form = NA),
      1e-4
    )
  }
  expect_close(predict(fit, re.form = ~ (1 | Days)), predict(fit, exclude = "(late | Subject)"))
  expect_output(print(nlme::VarCorr(fit)), "Subject +\\(Intercept\\).*Residual")
  expect_refusal(nlme::VarCorr(gpr(dist ~ speed, cars)), "group term")
})

test_that("the effects' covariances are the dense posterior's", {
  fit <- gpr(Reaction ~ Days + (Days | Subject), sleep, integrate = FALSE)
  z <- t(as.matrix(lme4::lFormula(formula(fit), sleep)$reTrms$Zt))
  prior <- kronecker(diag(18), nlme::VarCorr(fit)$Subject[1:2, 1:2])
  covariance <- z %*% prior %*% t(z) + diag(sigma(fit)^2, 180)
  want <- dense_posterior(
    covariance,
    sleep$Reaction,
    prior %*% t(z),
    prior,
    cbind(1, sleep$Days),
    matrix(0, 36, 2)
  )
  got <- attr(nlme::ranef(fit, condVar = TRUE)$Subject, "postVar")
  expect_close(got[1:2, 1:2, c(1, 18)], c(want$cov[1:2, 1:2], want$cov[35:36, 35:36]), 1e-5)
})

test_that("tidy() has broom.mixed's layout", {
  skip_if_not_installed("generics")
  fit <- gpr(Reaction ~ Days + (Days | Subject), sleep)
  table <- generics::tidy(fit, conf.int = TRUE)
  expect_named(
    table,
    c(
      "effect",
      "group",
      "term",
      "estimate",
      "std.error",
      "statistic",
      "df",
      "p.value",
      "conf.low",
      "conf.high"
    )
  )
  expect_equal(table$group, c(NA, NA, rep("Subject", 3), "Residual"))
  expect_equal(
    table$term[3:6],
    c("sd__(Intercept)", "sd__Days", "cor__(Intercept).Days", "sd__Observation")
  )
  expect_close(table$conf.low, c(confint(fit)[, 1], hyperparameters(fit)$lwr))
  expect_close(generics::tidy(fit, effects = "ran_vals")$estimate, nlme::ranef(fit))
  expect_refusal(generics::tidy(fit, effects = c("fixed", "hyperparameters")), "`effects`")
})

test_that("icc() and r2() are those of lme4's fits", {
  skip_if_not_installed("performance")
  pairs <- list(
    list(
      gpr(Reaction ~ Days + (Days | Subject), sleep, integrate = FALSE),
      lme4::lmer(Reaction ~ Days + (Days | Subject), sleep),
      2e-3
    ),
    list(
      gpr(r2 ~ Anger + (1 | id), lme4::VerbAgg[1:3160, ], family = binomial, integrate = FALSE),
      lme4::glmer(r2 ~ Anger + (1 | id), lme4::VerbAgg[1:3160, ], binomial),
      0.03
    )
  )
  for (pair in pairs) {
    expect_close(performance::icc(pair[[1]]), performance::icc(pair[[2]]), pair[[3]])
    expect_close(performance::r2(pair[[1]])[1:2], performance::r2(pair[[2]]), pair[[3]])
  }
})

test_that("joint draws give an intraclass correlation its interval", {
  skip_if_not_installed("posterior")
  data <- withr::with_seed(1, data.frame(g = gl(150, 2), y = rnorm(150)[gl(150, 2)] + rnorm(300)))
  ratio <- anova(lm(y ~ g, data))[1, 4] / qf(c(0.975, 0.025), 149, 150)
  for (integrate in c(TRUE, FALSE)) {
    fit <- gpr(y ~ (1 | g), data, integrate = integrate)
    draws <- as.data.frame(posterior::as_draws_df(fit, ndraws = 8000, seed = 1))
    share <- draws$sd_g^2 / (draws$sd_g^2 + draws$noise_sd^2)
    expect_close(quantile(share, c(0.025, 0.975)), (ratio - 1) / (ratio + 1), 0.05)
    expect_close(
      quantile(draws$sd_g, c(0.025, 0.975)),
      hyperparameters(fit)[1, c("lwr", "upr")],
      0.005
    )
  }
})

test_that("a coefficient's draws spread with those of the SD that it rests on", {
  skip_if_not_installed("posterior")
  fit <- gpr(Reaction ~ (1 | Subject), sleep[1:50, ])
  draws <- as.data.frame(posterior::as_draws_df(fit, ndraws = 4000, seed = 1))
  expect_gt(cor(abs(draws[[1]] - coef(fit)), draws$sd_Subject, method = "spearman"), 0.25)
})

# Classes without order are a fit for each class.
for (name in setdiff(names(family_cases), "categorical")) {
  test_that(paste("a", name, "fit has everything that a paper reports"), {
    skip_if_not_installed("posterior")
    skip_if_not_installed("generics")
    case <- family_cases[[name]]
    data <- transform(family_data(case, 240), h = gl(12, 1, 240))
    fit <- gpr(y ~ b + k_matern(x) + (1 | h), data, family = case$family)
    expect_lt(anova(fit)["k_matern(x)", "Pr(>F)"], 0.01)
    expect_false(anyNA(anova(fit)))
    expect_close(generics::tidy(fit)$estimate, c(coef(fit), hyperparameters(fit)$estimate))
    draws <- posterior::as_draws(fit, ndraws = 2000, seed = 1)
    expect_close(sd(draws[, "b"]) / sqrt(vcov(fit)["b", "b"]), 1, 0.1)
    expect_true(all(cooks.distance(fit) >= 0))
    withr::local_pdf(NULL)
    expect_gt(with(plot(fit, "qq"), mean(residual > lwr & residual < upr)), 0.6)
    for (which in c("terms", "ranef", "acf", "variogram")) {
      expect_false(anyNA(unlist(plot(fit, which))))
    }
  })
}
