# The parsnip engine.

register_parsnip_engine <- function(...) {
  if ("woodbury" %in% parsnip::get_from_env("linear_reg")$engine) {
    return(invisible())
  }
  register_regression(register_model("linear_reg", "regression", list()))
  two <- list(family = quote(stats::binomial()))
  register_classification(register_model("logistic_reg", "classification", two))
  several <- list(family = quote(woodbury::family_categorical()))
  register_classification(register_model("multinom_reg", "classification", several))
  register_regression(register_model(
    "poisson_reg",
    "regression",
    list(family = quote(stats::poisson()))
  ))
  if ("ordinal_reg" %in% parsnip::get_from_env("models")) {
    ordered <- list(family = quote(woodbury::family_ordinal()))
    register_classification(register_model("ordinal_reg", "classification", ordered))
  }
}

# Returns a function that registers a `type` of prediction.
register_model <- function(model, mode, defaults) {
  register <- function(setter, ...) setter(model = model, mode = mode, eng = "woodbury", ...)
  register(parsnip::set_model_engine)
  register(parsnip::set_dependency, pkg = "woodbury")
  register(
    parsnip::set_fit,
    value = list(
      interface = "formula",
      protect = c("formula", "data", "weights"),
      func = c(pkg = "woodbury", fun = "blr"),
      defaults = defaults
    )
  )
  register(
    parsnip::set_encoding,
    options = list(
      predictor_indicators = "none",
      compute_intercept = FALSE,
      remove_intercept = FALSE,
      allow_sparse_x = FALSE
    )
  )
  function(type, post, fun, args) {
    value <- list(pre = NULL, post = post, func = c(fun = fun), args = args)
    register(parsnip::set_pred, type = type, value = value)
  }
}

parsnip_arguments <- list(object = quote(object$fit), newdata = quote(new_data))

register_regression <- function(register) {
  register("numeric", NULL, "predict", parsnip_arguments)
  register("raw", NULL, "predict", parsnip_arguments)
  register_limits <- function(type, interval, variance) {
    post <- function(results, object) {
      table <- data.frame(
        .pred_lower = results$limits[, "lwr"],
        .pred_upper = results$limits[, "upr"]
      )
      if (!is.null(results$moments)) {
        table$.std_error <- sqrt(results$moments[[variance]])
      }
      as_tidy(table)
    }
    arguments <- list(
      limits = bquote(predict(object$fit, new_data, interval = .(interval), level = level)),
      moments = quote(if (std_error) predict(object$fit, new_data, type = "moments"))
    )
    register(type, post, "list", arguments)
  }
  register_limits("conf_int", "credible", "epistemic")
  register_limits("pred_int", "prediction", "variance")
}

# parsnip wants a column for each of the factor's levels, and a fit has those that occurred.
parsnip_chances <- function(chances, object) {
  if (!is.matrix(chances)) {
    chances <- `colnames<-`(cbind(1 - chances, chances), object$fit$design$classes)
  }
  columns <- cbind(chances, 0)[,
    match(object$lvl, colnames(chances), ncol(chances) + 1),
    drop = FALSE
  ]
  as_tidy(stats::setNames(as.data.frame(columns), object$lvl))
}

register_classification <- function(register) {
  classes <- function(results, object) {
    factor(as.character(results), object$lvl, ordered = isTRUE(object$ordered))
  }
  register("class", classes, "predict", c(parsnip_arguments, type = "class"))
  register("prob", parsnip_chances, "predict", parsnip_arguments)
  register("raw", NULL, "predict", parsnip_arguments)
  limits <- function(results, object) {
    if (!is.list(results)) {
      results <- list(lwr = results[, "lwr"], upr = results[, "upr"])
      results <- list(
        lwr = cbind(1 - results$upr, results$lwr),
        upr = cbind(1 - results$lwr, results$upr)
      )
      results <- lapply(results, `colnames<-`, object$fit$design$classes)
    }
    sides <- lapply(results[c("lwr", "upr")], parsnip_chances, object)
    table <- stats::setNames(
      cbind(sides$lwr, sides$upr),
      paste0(".pred_", rep(c("lower_", "upper_"), each = length(object$lvl)), object$lvl)
    )
    as_tidy(table[order(rep(seq_along(object$lvl), 2))])
  }
  register(
    "conf_int",
    limits,
    "predict",
    c(parsnip_arguments, interval = "credible", level = quote(level))
  )
}
