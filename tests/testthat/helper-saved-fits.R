# What a saved regression is asked, both when it is saved and in every later version.
saved_answers <- function(fit, new) {
  grown <- add_observations(fit, new)
  is_ratio <- family(fit)$family == "Cox"
  has_new_values <- !is.matrix(predict(fit, new)) && !is_ratio
  list(
    coefficients = list(coef(fit), vcov(fit), confint(fit)),
    hyperparameters = hyperparameters(fit)[c("estimate", "lwr", "upr")],
    terms = predict(fit, new, type = "terms", se.fit = TRUE)[1:2],
    limits = predict(fit, new, interval = if (has_new_values) "prediction" else "credible"),
    joint = unclass(predict(fit, new, type = "joint")),
    draws = simulate(fit, 2, seed = 1, newdata = new),
    grown = list(predict(grown, new, type = if (is_ratio) "link" else "moments"), logLik(grown)),
    left_out = if (!is.null(fit$rows)) cross_validate(fit)[1:4]
  )
}
