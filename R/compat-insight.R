# insight, which ggeffects, performance and parameters ask about a model.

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
get_data.woodbury_fit <- function(x, ..., effects = "all", source = "environment") {
  x <- open_regression(x, "x", takes_several = TRUE)
  effects <- check_choice(effects, c("all", "fixed", "random"), "effects")
  is_frame <- check_choice(
    source,
    c("environment", "data", "frame", "mf", "modelframe"),
    "source"
  ) %in%
    c("frame", "mf", "modelframe")
  design <- x$design
  rows <- training_rows(x, "`get_data()`")
  columns <- source_columns(rows, sources_of(design, names(design$variables)))
  if (design$response %in% names(columns) && !has_exact_sites(design$family)) {
    columns[[design$response]] <- response_as_given(design, rows)
  }
  if (effects != "all") {
    groups <- sources_of(
      design,
      setdiff(unlist(variables_by_term(x)[term_labels(x) %in% group_terms(x)]), design$closed)
    )
    columns <- columns[names(columns) %in% groups == (effects == "random")]
  }
  # Numbers that the formula makes into factors.
  has_levels <- vapply(design$variables, function(variable) length(variable$levels) > 0, NA)
  made <- Filter(
    function(variable) call_name(variable$call) %in% factor_makers,
    design$variables[has_levels]
  )
  factors <- intersect(sources_of(design, names(made)), names(Filter(is.numeric, columns)))
  if (is_frame) {
    columns[factors] <- lapply(columns[factors], structure, factor = TRUE)
  }
  if (effects != "random" && !is.null(design$weights)) {
    weights <- row_weights(rows) /
      if (has_trials(design)) pmax(new_trials(design, columns), 1) else 1
    typed <- if (is.name(x$call$weights)) as.character(x$call$weights)
    columns[setdiff(c(if (is_frame) "(weights)", typed), names(columns))] <- list(weights)
  }
  structure(
    columns,
    class = "data.frame",
    row.names = attr(stats::model.frame(x), "row.names"),
    factors = if (is_frame && length(factors) > 0) factors
  )
}

factor_makers <- c("factor", "as.factor", "ordered", "as.ordered", "relevel", "C", "as.character")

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
  core <- core_family(x$model$family)
  name <- core$inner %||% core$name
  family$family <- if (name %in% names(known)) known[[name]] else families[[name]]$title
  info <- insight::model_info(
    structure(list(family = family, nobs = x$model$count), class = "woodbury_family_holder"),
    verbose = FALSE
  )
  info$is_mixed <- !is.null(insight::find_formula(x)$random)
  info$is_censored <- takes(x$design, "censored")
  info$is_survival <- takes(x$design, "times")
  info$is_zero_inflated <- !is.null(core$inner)
  info$is_hurdle <- core$name == "hurdle"
  if (has_hazard(x)) {
    info[c("is_poisson", "is_count", "family")] <- list(FALSE, FALSE, "survival")
  }
  info$is_bernoulli <- is_binary(x)
  info$n_obs <- x$model$count
  info$is_ordinal <- info$is_cumulative <- takes(x$design, "ordered_levels")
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
    check_choice(
      type %||% "residual",
      c("residual", "analytical", "model", "normal", "wald"),
      "type"
    ),
    model = sum(!is.na(stats::coef(x))) + attr(stats::logLik(x), "df"),
    normal = Inf,
    wald = summary_freedom(x),
    stats::df.residual(x)
  )
}

#' @exportS3Method insight::get_predicted
get_predicted.woodbury_fit <- function(x, data = NULL, predict = "expectation", ci = NULL, ...) {
  x <- open_regression(x, "x")
  given <- list(...)
  harmless <- list(
    iterations = NULL,
    vcov = NULL,
    ci_method = NULL,
    dispersion_method = "sd",
    include_smooth = TRUE,
    bias_correction = FALSE
  )
  check_not_asked("get_predicted", given, c(harmless, foreign_prediction_arguments))
  data <- data %||% given[["newdata"]]
  predict <- check_choice(
    given[["type"]] %||% predict %||% "expectation",
    c("expectation", "response", "link", "prediction", "classification"),
    "predict"
  )
  # As for lme4's fits, groups that the data do not name are left out.
  is_unnamed <- function(labels) {
    columns <- as.list(data)[sources_of(x$design, setdiff(labels, x$design$closed))]
    is.list(data) && any(vapply(columns, function(column) all(is.na(column)), NA))
  }
  unnamed <- term_labels(x)[vapply(variables_by_term(x), is_unnamed, NA)]
  exclude <- c(
    excluded_terms(x, given),
    if (!isTRUE(given$include_random)) intersect(unnamed, group_terms(x))
  )
  if (predict == "classification") {
    return(stats::predict(x, data, type = "class", exclude = exclude))
  }
  ci_type <- check_choice(
    given[["ci_type"]] %||% "confidence",
    c("confidence", "prediction"),
    "ci_type"
  )
  table <- limits_table(
    x,
    data,
    ci %||% 0.95,
    if (predict == "link") "link" else "response",
    "prediction" %in% c(predict, ci_type),
    exclude = exclude,
    scale = given[["scale"]] %||% "fitted"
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
