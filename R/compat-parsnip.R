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
  predictor <- function(post, ...) {
    list(
      pre = NULL,
      post = post,
      func = c(fun = "predict"),
      args = list(object = quote(object$fit), newdata = quote(new_data), ...)
    )
  }
  limits <- function(results, object) {
    as_tidy(data.frame(.pred_lower = results[, "lwr"], .pred_upper = results[, "upr"]))
  }
  register(parsnip::set_pred, type = "numeric", value = predictor(NULL))
  register(parsnip::set_pred, type = "raw", value = predictor(NULL))
  register(
    parsnip::set_pred,
    type = "conf_int",
    value = predictor(limits, interval = "credible", level = quote(level))
  )
  register(
    parsnip::set_pred,
    type = "pred_int",
    value = predictor(limits, interval = "prediction", level = quote(level))
  )
}
