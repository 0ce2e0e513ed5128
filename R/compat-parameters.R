# parameters' table of coefficients, which modelsummary prints.

# Its arguments for other models that ask for what these cannot give. modelsummary turns to tidy()
# when it is refused, so that checks them too.
foreign_table_arguments <- list(
  bootstrap = FALSE,
  group_level = FALSE,
  include_sigma = FALSE,
  ci_method = "wald",
  conf.method = "Wald",
  component = c("all", "conditional")
)

# As coefficient_table(), with the errors of a given `covariance`: a matrix, or a function of the
# fit.
table_with_covariance <- function(fit, level, covariance, arguments = NULL) {
  table <- coefficient_table(fit, level)
  if (is.null(covariance)) {
    return(table)
  }
  if (is.function(covariance)) {
    covariance <- explain_errors(do.call(covariance, c(list(fit), arguments)), "`vcov` failed")
  }
  known <- !is.na(table[, "estimate"])
  holds <- is.matrix(covariance) &&
    is.numeric(covariance) &&
    nrow(covariance) == ncol(covariance) &&
    if (is.null(rownames(covariance))) {
      nrow(covariance) == nrow(table)
    } else {
      all(rownames(table)[known] %in% rownames(covariance))
    }
  check_rule(
    holds,
    covariance,
    "vcov",
    "the coefficients' covariance matrix, or a function that gives it"
  )
  table[, "sd"] <- sqrt(diag(covariance))[
    if (is.null(rownames(covariance))) TRUE else match(rownames(table), rownames(covariance))
  ]
  reach <- stats::qt((1 + level) / 2, table[, "df"]) * table[, "sd"]
  table[, c("lwr", "upr")] <- table[, "estimate"] + cbind(-reach, reach)
  with_t_tests(table[, 1:4, drop = FALSE], list(whole = table[, "df"], rest = table[, "df"]))
}

# The fit to its numeric columns' z-scores, and to its response's if that has no link.
standardised_fit <- function(fit) {
  design <- fit$design
  rows <- training_rows(fit, "`standardize`")
  is_number <- function(variable) is.null(variable$levels %||% variable$is_group)
  labels <- setdiff(
    names(Filter(is_number, design$variables)),
    if (!has_identity_link(fit)) design$response
  )
  held <- hyperparameters(fit)$fixed & has_noise(fit)
  is_plain <- vapply(design$variables[labels], function(variable) is.name(variable$call), NA)
  if (
    !all(is_plain) || !is.null(rows$weights) || any(held) || length(noise_labels(fit$noise)) > 0
  ) {
    abort(
      "`standardize = \"refit\"` needs plain columns, and no weights, changing noise or held ",
      "hyperparameters. Standardise the data, and fit those."
    )
  }
  rows$values[labels] <- lapply(rows$values[labels], function(values) {
    replace(values, TRUE, replace(scale(values), !is.finite(scale(values)), 0))
  })
  refit_to(fit, rows, TRUE)
}

#' @exportS3Method parameters::model_parameters
model_parameters.woodbury_fit <- function(
  model,
  ci = 0.95,
  exponentiate = FALSE,
  ...,
  standardize = NULL,
  vcov = NULL,
  vcov_args = NULL,
  p_adjust = NULL,
  keep = NULL,
  drop = NULL
) {
  model <- open_regression(model, "model", takes_several = TRUE)
  harmless <- list(effects = c("all", "fixed"), standardize = list(FALSE, "refit"))
  check_not_asked(
    "model_parameters",
    list(..., standardize = standardize),
    c(harmless, foreign_table_arguments)
  )
  if (identical(standardize, "refit")) {
    model <- seal_fit(standardised_fit(model))
  }
  level <- ci %||% 0.95
  table <- table_with_covariance(model, check_level(level, "ci"), vcov, vcov_args)
  adjustment <- check_choice(p_adjust %||% "none", stats::p.adjust.methods, "p_adjust")
  if (isTRUE(exponentiate) || identical(exponentiate, "nongaussian") && !has_identity_link(model)) {
    table[, 1:4] <- cbind(
      exp(table[, 1]),
      exp(table[, 1]) * table[, 2],
      exp(table[, 3:4, drop = FALSE])
    )
  }
  result <- data.frame(
    Parameter = as.character(rownames(table)),
    Coefficient = table[, "estimate"],
    SE = table[, "sd"],
    CI = rep(level, nrow(table)),
    CI_low = table[, "lwr"],
    CI_high = table[, "upr"],
    t = table[, "statistic"],
    df_error = table[, "df"],
    p = stats::p.adjust(table[, "p"], adjustment),
    row.names = NULL
  )
  matches <- function(patterns) {
    grepl(paste(patterns, collapse = "|"), result$Parameter, perl = TRUE)
  }
  structure(
    result[matches(keep) & (is.null(drop) | !matches(drop)), ],
    ci = level,
    model_class = class(model),
    class = c("parameters_model", "data.frame")
  )
}
