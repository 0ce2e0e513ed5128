# insight, and the packages that ask it about a model: ggeffects, performance and parameters.

# The formula in its variables, which those packages can read, with the group terms apart.
#' @exportS3Method insight::find_formula
find_formula.woodbury_fit <- function(x, verbose = TRUE, ...) {
  x <- open_regression(x, "x", takes_several = TRUE)
  formula <- full_formula(x$design)
  kernel <- x$model$settings$kernel
  terms <- if (!is.null(kernel)) kernel_terms(kernel)
  is_random <- vapply(terms, function(term) term$type == "effects", NA)
  inputs <- do.call(
    c,
    lapply(terms[!is_random], function(term) unname(do.call(c, kernel_expressions(term))))
  )
  parts <- distinct_expressions(c(split_sum(right_side(formula))$parts, inputs))
  is_constant <- vapply(parts, identical, NA, 1)
  random <- lapply(terms[is_random], function(term) {
    stats::as.formula(call("~", effects_call(term)[[2]]))
  })
  formulas <- list(conditional = with_right_side(formula, join_sum(parts[!is_constant])))
  formulas$random <- if (length(random) == 1) {
    random[[1]]
  } else if (length(random) > 1) {
    random
  }
  structure(formulas, class = c("insight_formula", "list"))
}

#' @exportS3Method insight::get_data
get_data.woodbury_fit <- function(x, ...) {
  x <- open_regression(x, "x", takes_several = TRUE)
  rows <- training_rows(x, "`get_data()`")
  columns <- source_columns(rows, sources_of(x$design, names(x$design$variables)))
  response <- x$design$response
  if (response %in% names(columns) && !has_exact_sites(x$design$family)) {
    columns[[response]] <- response_as_given(x$design, rows)
  }
  structure(columns, class = "data.frame", row.names = attr(stats::model.frame(x), "row.names"))
}

#' @exportS3Method insight::model_info
model_info.woodbury_fit <- function(x, ...) {
  x <- open_regression(x, "x", takes_several = TRUE)
  family <- stats::family(x)
  # insight knows a family by its name in glm(), or by a class.
  known <- c(
    negbin = "negative binomial",
    student = "gaussian",
    censored = "gaussian",
    ordinal = "cumulative"
  )
  family$family <- if (x$model$family %in% names(known)) known[[x$model$family]] else family$family
  info <- insight::model_info(
    structure(list(family = family, nobs = x$model$count), class = "woodbury_family_holder"),
    verbose = FALSE
  )
  info$is_mixed <- !is.null(insight::find_formula(x)$random)
  info$is_censored <- takes(x$design, "censored")
  info$is_bernoulli <- is_binary(x)
  info$n_obs <- x$model$count
  info
}

#' @export
family.woodbury_family_holder <- function(object, ...) object$family

# insight's own method answers only for the classes on its list.
#' @exportS3Method insight::find_transformation
find_transformation.woodbury_fit <- function(x, ...) {
  x <- open_regression(x, "x", takes_several = TRUE)
  if (!has_responses(x)) insight::find_transformation(x$design$response)
}

#' @exportS3Method insight::link_function
link_function.woodbury_fit <- function(x, ...) stats::family(x)$linkfun

#' @exportS3Method insight::link_inverse
link_inverse.woodbury_fit <- function(x, ...) stats::family(x)$linkinv

#' @exportS3Method insight::get_df
get_df.woodbury_fit <- function(x, type = "residual", ...) {
  x <- open_regression(x, "x")
  switch(
    type,
    model = sum(!is.na(stats::coef(x))) + attr(stats::logLik(x), "df"),
    normal = Inf,
    wald = summary_freedom(x),
    stats::df.residual(x)
  )
}

#' @exportS3Method insight::get_predicted
get_predicted.woodbury_fit <- function(x, data = NULL, predict = "expectation", ci = NULL, ...) {
  x <- open_regression(x, "x")
  predict <- check_choice(
    predict %||% "expectation",
    c("expectation", "response", "link", "prediction", "classification"),
    "predict"
  )
  if (predict == "classification") {
    return(stats::predict(x, data, type = "class"))
  }
  table <- limits_table(
    x,
    data,
    ci %||% 0.95,
    if (predict == "link") "link" else "response",
    predict == "prediction"
  )
  if (!is.null(table$class)) {
    rows <- rep_len(seq_len(nrow(table) / nlevels(table$class)), nrow(table))
    return(data.frame(Row = rows, Response = table$class, Predicted = table$fit))
  }
  structure(
    table$fit,
    ci_data = if (!is.null(ci)) {
      stats::setNames(table[c("se", "lwr", "upr")], c("SE", "CI_low", "CI_high"))
    },
    data = data %||% insight::get_data(x),
    class = c("get_predicted", "numeric")
  )
}

# Columns `fit`, `se`, `lwr` and `upr`, and for probabilities of several classes the `class`.
limits_table <- function(fit, data, level, type, noisy, ...) {
  interval <- if (noisy) "prediction" else "credible"
  at <- stats::predict(fit, data, type, se.fit = TRUE, interval = interval, level = level, ...)
  if (is.null(at$lwr)) {
    return(data.frame(at$fit, se = at$se.fit, row.names = NULL))
  }
  class <- factor(colnames(at$fit), colnames(at$fit))[col(at$fit)]
  data.frame(fit = c(at$fit), se = c(at$se.fit), lwr = c(at$lwr), upr = c(at$upr), class)
}

# Older versions lack the generic, and a method in NAMESPACE would then stop woodbury from loading.
register_ggeffects <- function(...) {
  home <- asNamespace("ggeffects")
  if (exists("get_predictions", home, inherits = FALSE)) {
    registerS3method("get_predictions", "woodbury_fit", predict_for_ggeffects, home)
  }
}

# Groups that were not asked for are left out, as ggeffects does for lme4's fits.
predict_for_ggeffects <- function(
  model,
  data_grid = NULL,
  terms = NULL,
  ci_level = 0.95,
  interval = "confidence",
  ...
) {
  model <- open_regression(model, "model", takes_several = TRUE)
  asked <- sub("\\s*\\[.*", "", terms)
  is_asked <- function(labels) any(setdiff(labels, model$design$closed) %in% asked)
  is_left_out <- population_target(model)$included == 0 &
    !vapply(variables_by_term(model), is_asked, NA)
  has_limits <- isTRUE(ci_level > 0)
  table <- limits_table(
    model,
    data_grid,
    if (has_limits) ci_level else 0.95,
    "response",
    identical(interval, "prediction"),
    exclude = term_labels(model)[is_left_out]
  )
  result <- data_grid[rep_len(seq_len(nrow(data_grid)), nrow(table)), , drop = FALSE]
  result[c("predicted", "conf.low", "conf.high")] <- table[c("fit", "lwr", "upr")]
  if (!has_limits) {
    result[c("conf.low", "conf.high")] <- NA_real_
  }
  result$response.level <- table$class
  structure(result, std.error = if (has_limits) table$se)
}

#' @exportS3Method performance::r2
r2.woodbury_fit <- function(model, ...) {
  model <- open_regression(model, "model")
  rows <- active_rows(training_rows(model, "`r2()`"))
  shares <- explained_shares(model, leave_one_out(model, rows), rows)
  structure(
    list(R2 = c(R2 = shares[[1]]), R2_loo = c(`left-out R2` = shares[[2]])),
    model_type = model_title(model),
    class = "r2_generic"
  )
}

#' @exportS3Method performance::model_performance
model_performance.woodbury_fit <- function(model, ...) {
  shares <- r2.woodbury_fit(model)
  table <- data.frame(
    AIC = stats::AIC(model),
    BIC = stats::BIC(model),
    R2 = unname(shares$R2),
    R2_loo = unname(shares$R2_loo),
    RMSE = sqrt(mean(stats::residuals(model)^2, na.rm = TRUE)),
    Sigma = stats::sigma(model)
  )
  structure(table, class = c("performance_model", "data.frame"))
}

#' @exportS3Method parameters::model_parameters
model_parameters.woodbury_fit <- function(model, ci = 0.95, exponentiate = FALSE, ...) {
  model <- open_regression(model, "model", takes_several = TRUE)
  level <- ci %||% 0.95
  table <- coefficient_table(model, check_level(level, "ci"))
  score <- table[, "estimate"] / table[, "sd"]
  freedom <- if (has_responses(model)) Inf else summary_freedom(model)
  if (isTRUE(exponentiate)) {
    table <- cbind(exp(table[, -2, drop = FALSE]), sd = exp(table[, 1]) * table[, 2])
  }
  result <- data.frame(
    Parameter = as.character(rownames(table)),
    Coefficient = table[, "estimate"],
    SE = table[, "sd"],
    CI = level,
    CI_low = table[, "lwr"],
    CI_high = table[, "upr"],
    t = score,
    df_error = freedom,
    p = 2 * stats::pt(-abs(score), freedom),
    row.names = NULL
  )
  structure(
    result,
    ci = level,
    model_class = class(model),
    class = c("parameters_model", "data.frame")
  )
}
