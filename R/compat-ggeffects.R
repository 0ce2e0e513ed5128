# ggeffects, which makes its grid from what insight tells it.

# Older versions lack the generic, and a method in NAMESPACE would then stop woodbury from loading.
register_ggeffects <- function(...) {
  home <- asNamespace("ggeffects")
  if (exists("get_predictions", home, inherits = FALSE)) {
    registerS3method("get_predictions", "woodbury_fit", predict_for_ggeffects, home)
  }
}

# Groups that are neither among the terms nor in the condition are left out, as ggeffects does for
# lme4's fits.
predict_for_ggeffects <- function(
  model,
  data_grid = NULL,
  terms = NULL,
  ci_level = 0.95,
  interval = "confidence",
  ...
) {
  model <- open_regression(model, "model", takes_several = TRUE)
  given <- list(...)
  harmless <- list(type = c("fixed", "random"), vcov = NULL, bias_correction = FALSE)
  check_not_asked("ggpredict", given, c(harmless, foreign_prediction_arguments, scale = "fitted"))
  asked <- c(sub("\\s*\\[.*", "", terms), names(given[["condition"]]))
  is_asked <- function(labels) {
    any(sources_of(model$design, setdiff(labels, model$design$closed)) %in% asked)
  }
  is_left_out <- population_target(model)$included == 0 &
    !vapply(variables_by_term(model), is_asked, NA)
  has_limits <- isTRUE(ci_level > 0)
  table <- limits_table(
    model,
    data_grid,
    if (has_limits) ci_level else 0.95,
    "response",
    identical(interval, "prediction"),
    exclude = c(term_labels(model)[is_left_out], excluded_terms(model, given))
  )
  result <- data_grid[rep_len(seq_len(nrow(data_grid)), nrow(table)), , drop = FALSE]
  result[c("predicted", "conf.low", "conf.high")] <- table[c("fit", "lwr", "upr")]
  if (!has_limits) {
    result[c("conf.low", "conf.high")] <- NA_real_
  }
  result$response.level <- table$class
  structure(result, std.error = if (has_limits) table$se)
}
