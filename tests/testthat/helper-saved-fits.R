# What a saved regression is asked, both when it is saved and in every later version.
saved_answers <- function(fit, new) {
  grown <- add_observations(fit, new)
  list(
    coefficients = list(coef(fit), vcov(fit), confint(fit)),
    hyperparameters = hyperparameters(fit)[c("estimate", "lwr", "upr")],
    terms = predict(fit, new, type = "terms", se.fit = TRUE)[1:2],
    limits = predict(
      fit,
      new,
      interval = if (is.matrix(predict(fit, new))) "credible" else "prediction"
    ),
    joint = unclass(predict(fit, new, type = "joint")),
    draws = simulate(fit, 2, seed = 1, newdata = new),
    grown = list(predict(grown, new, type = "moments"), logLik(grown)),
    left_out = if (!is.null(fit$rows)) cross_validate(fit)[1:4]
  )
}
