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
  # parsnip would drop the model's own arguments in silence. Passed on, they are refused by name.
  for (name in setdiff(names(formals(getExportedValue("parsnip", model))), c("mode", "engine"))) {
    parsnip::set_model_arg(model, "woodbury", name, name, list(pkg = "dials", fun = name), FALSE)
  }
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
      limits <- if (is.list(results$limits)) results$limits else as.data.frame(results$limits)
      parts <- list(.pred_lower = limits$lwr, .pred_upper = limits$upr)
      parts$.std_error <- if (!is.null(results$moments)) sqrt(results$moments[[variance]])
      # Several responses have a column each, as classes do.
      suffixes <- if (has_responses(object$fit)) paste0("_", object$fit$design$responses) else ""
      table <- as.data.frame(matrix(unlist(parts), ncol = length(parts) * length(suffixes)))
      names(table) <- outer(suffixes, names(parts), function(suffix, part) paste0(part, suffix))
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
parsnip_probabilities <- function(probabilities, object) {
  if (!is.matrix(probabilities)) {
    probabilities <- `colnames<-`(
      cbind(1 - probabilities, probabilities),
      object$fit$design$classes
    )
  }
  columns <- cbind(probabilities, 0)[,
    match(object$lvl, colnames(probabilities), ncol(probabilities) + 1),
    drop = FALSE
  ]
  as_tidy(stats::setNames(as.data.frame(columns), object$lvl))
}

register_classification <- function(register) {
  classes <- function(results, object) {
    factor(as.character(results), object$lvl, ordered = isTRUE(object$ordered))
  }
  register("class", classes, "predict", c(parsnip_arguments, type = "class"))
  register("prob", parsnip_probabilities, "predict", parsnip_arguments)
  register("raw", NULL, "predict", parsnip_arguments)
  limits <- function(results, object) {
    at <- results$at
    if (is.null(at$lwr)) {
      sides <- list(
        lwr = cbind(1 - at$fit[, "upr"], at$fit[, "lwr"]),
        upr = cbind(1 - at$fit[, "lwr"], at$fit[, "upr"]),
        se.fit = cbind(at$se.fit, at$se.fit)
      )
      at <- lapply(sides, `colnames<-`, object$fit$design$classes)
    }
    prefixes <- c(
      lwr = ".pred_lower_",
      upr = ".pred_upper_",
      se.fit = if (results$std_error) ".std_error_"
    )
    table <- do.call(cbind, unname(lapply(at[names(prefixes)], parsnip_probabilities, object)))
    names(table) <- paste0(rep(prefixes, each = length(object$lvl)), object$lvl)
    table <- table[order(rep(seq_along(object$lvl), length(prefixes)))]
    # Two classes share one error, which parsnip names alone.
    if (results$std_error && length(object$lvl) == 2) {
      table <- cbind(table[-c(3, 6)], .std_error = table[[6]])
    }
    as_tidy(table)
  }
  arguments <- list(
    at = quote(predict(object$fit, new_data, se.fit = TRUE, interval = "credible", level = level)),
    std_error = quote(std_error)
  )
  register("conf_int", limits, "list", arguments)
}
