# broom's tidy(), which for a fit with a kernel has broom.mixed's layout.

as_tidy <- function(frame) {
  rownames(frame) <- NULL
  if (requireNamespace("tibble", quietly = TRUE)) tibble::as_tibble(frame) else frame
}

#' @rdname woodbury-ecosystem
#' @exportS3Method generics::tidy
tidy.woodbury_fit <- function(
  x,
  conf.int = FALSE,
  conf.level = 0.95,
  effects = NULL,
  ...,
  exponentiate = FALSE
) {
  x <- open_fit(x, "x")
  given <- list(...)
  check_not_asked(
    "tidy",
    given,
    c(foreign_table_arguments, list(standardize = FALSE, p_adjust = "none", scales = NULL))
  )
  level <- check_level(conf.level, "conf.level")
  effects <- tidied_effects(x, effects, given[["parametric"]])
  if (
    check_flag(exponentiate, "exponentiate") &&
      !(is_regression(x) && any(effects %in% c("coefficients", "fixed")))
  ) {
    abort("`exponentiate` applies only to a regression's coefficients.")
  }
  tables <- lapply(effects, function(kind) {
    switch(
      kind,
      coefficients = ,
      fixed = tidy_coefficients(x, level, exponentiate, given[["vcov"]]),
      ran_vals = tidy_effects(open_regression(x, "x"), level),
      tidy_hyperparameters(x, level, kind == "ran_pars")
    )
  })
  table <- if (is_regression(x) && !any(effects %in% c("coefficients", "hyperparameters"))) {
    stack_effects(tables, effects)
  } else {
    tables[[1]][names(tables[[1]]) != "df"]
  }
  as_tidy(table[check_flag(conf.int, "conf.int") | !names(table) %in% c("conf.low", "conf.high")])
}

# `parametric` is mgcv's word, which mice uses.
tidied_effects <- function(fit, effects, parametric) {
  kinds <- c("coefficients", "hyperparameters", "fixed", "ran_pars", "ran_vals")
  if (is.null(effects)) {
    is_mixed <- is_regression(fit) && is.null(parametric) && !is.null(fit$model$settings$kernel)
    return(if (is_mixed) kinds[3:4] else kinds[1 + isFALSE(parametric)])
  }
  effects <- vapply(unique(effects), check_choice, "", kinds, "effects", USE.NAMES = FALSE)
  holds <- length(effects) == 1 ||
    length(effects) > 1 && is_regression(fit) && all(effects %in% kinds[3:5])
  check_rule(holds, effects, "effects", paste("one string, or several of", quoted(kinds[3:5])))
  effects
}

tidy_coefficients <- function(fit, level, exponentiate, covariance) {
  if (!is_regression(fit)) {
    loadings <- stats::coef(fit)
    return(data.frame(
      column = rownames(loadings),
      dimension = c(col(loadings)),
      value = c(loadings)
    ))
  }
  table <- table_with_covariance(fit, level, covariance)
  if (is.null(covariance)) {
    table <- rbind(table, parameter_coefficients(fit, level))
  }
  if (exponentiate) {
    table[, c("estimate", "lwr", "upr")] <- exp(table[, c("estimate", "lwr", "upr")])
  }
  columns <- c(
    estimate = "estimate",
    std.error = "sd",
    statistic = "statistic",
    df = "df",
    p.value = "p",
    conf.low = "lwr",
    conf.high = "upr"
  )
  data.frame(
    term = as.character(rownames(table)),
    `colnames<-`(table[, columns, drop = FALSE], names(columns))
  )
}

tidy_hyperparameters <- function(fit, level, is_mixed) {
  table <- hyperparameter_limits(fit, level)
  names(table)[match(c("lwr", "upr"), names(table))] <- c("conf.low", "conf.high")
  if (is_mixed && is_regression(fit)) {
    table <- data.frame(mixed_labels(fit, table), table[c("estimate", "conf.low", "conf.high")])
  }
  table
}

tidy_effects <- function(fit, level) {
  table <- effects_with_limits(fit, level)
  data.frame(
    group = table$grpvar,
    level = as.character(table$grp),
    term = as.character(table$term),
    estimate = table$condval,
    std.error = table$condsd,
    conf.low = table$lwr,
    conf.high = table$upr
  )
}

stack_effects <- function(tables, effects) {
  order <- c(
    "group",
    "level",
    "term",
    "estimate",
    "std.error",
    "statistic",
    "df",
    "p.value",
    "conf.low",
    "conf.high"
  )
  columns <- intersect(order, unlist(lapply(tables, names)))
  filled <- Map(
    function(table, effect) {
      table[setdiff(columns, names(table))] <- list(rep(NA, nrow(table)))
      data.frame(effect = rep(effect, nrow(table)), table[columns])
    },
    tables,
    effects
  )
  do.call(rbind, filled)
}
