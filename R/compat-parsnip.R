# The parsnip engine. It is registered when parsnip loads, so woodbury never loads it.

.onLoad <- function(libname, pkgname) {
  setHook(packageEvent("parsnip", "onLoad"), register_parsnip_engine)
  if (isNamespaceLoaded("parsnip")) register_parsnip_engine()
}

register_parsnip_engine <- function(...) {
  if ("woodbury" %in% parsnip::get_from_env("linear_reg")$engine) {
    return(invisible())
  }
  register <- function(setter, ...) {
    setter(model = "linear_reg", mode = "regression", eng = "woodbury", ...)
  }
  register(parsnip::set_model_engine)
  register(parsnip::set_dependency, pkg = "woodbury")
  register(
    parsnip::set_fit,
    value = list(
      interface = "formula",
      protect = c("formula", "data", "weights"),
      func = c(pkg = "woodbury", fun = "blr"),
      defaults = list()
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
  predictor <- function(post, fun, ...) {
    list(pre = NULL, post = post, func = c(fun = fun), args = list(...))
  }
  means <- predictor(NULL, "predict", object = quote(object$fit), newdata = quote(new_data))
  register(parsnip::set_pred, type = "numeric", value = means)
  register(parsnip::set_pred, type = "raw", value = means)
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
    value <- predictor(
      post,
      "list",
      limits = bquote(predict(object$fit, new_data, interval = .(interval), level = level)),
      moments = quote(if (std_error) predict(object$fit, new_data, type = "moments"))
    )
    register(parsnip::set_pred, type = type, value = value)
  }
  register_limits("conf_int", "credible", "epistemic")
  register_limits("pred_int", "prediction", "variance")
}
