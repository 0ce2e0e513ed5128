# What print() and summary() say of a family.

describe_family <- function(fit) {
  power <- fit$design$power
  if (!is.null(power)) {
    return(paste0("Box-Cox, power ", number(power$value, 2), if (is.na(power$error)) " (held)"))
  }
  if (has_exact_sites(fit$model$family)) {
    return(NULL)
  }
  family <- stats::family(fit)
  limits <- fit$rows$values[[limits_label]]
  table <- if (length(setdiff(family_of(fit)$parameter, "gap")) > 0) hyperparameters(fit)
  table <- table[table$term == "family", ]
  toString(c(
    family$family,
    if (!has_identity_link(fit)) paste(family$link, "link"),
    if (fit$model$family == "against_rest") "each class against the others",
    if (takes(fit$design, "censored")) {
      paste(c(if (!is.null(limits)) sum(limits[, 1] < limits[, 2]), "censored"), collapse = " ")
    },
    if (!is.null(family$constants$freedom)) paste(number(family$constants$freedom), "df"),
    if (NROW(table) > 0) {
      paste0(table$parameter, " ", number(table$estimate), ifelse(table$fixed, " (held)", ""))
    }
  ))
}

# A line for each parameter that has a formula.
describe_parameter_formulas <- function(fit) {
  vapply(
    fit$design$functions,
    function(own) {
      design <- list(terms = own$terms, env = fit$design$env)
      deparse1(full_formula(design, own$kernel))
    },
    ""
  )
}
