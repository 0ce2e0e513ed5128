# What print() and summary() say of a family.

describe_family <- function(fit) {
  if (has_exact_sites(fit$model$family)) {
    return(NULL)
  }
  family <- stats::family(fit)
  limits <- fit$rows$values[[limits_label]]
  own <- family_of(fit)$parameter
  table <- if (!is.null(own) && is.null(fit$design$classes)) utils::tail(hyperparameters(fit), 1)
  toString(c(
    family$family,
    if (!has_identity_link(fit)) paste(family$link, "link"),
    if (has_classes(fit)) "each class against the others",
    if (takes(fit$design, "censored")) {
      paste(c(if (!is.null(limits)) sum(limits[, 1] < limits[, 2]), "censored"), collapse = " ")
    },
    if (!is.null(family$constants$freedom)) paste(number(family$constants$freedom), "df"),
    if (!is.null(table)) paste0(own, " ", number(table$estimate), if (table$fixed) " (held)")
  ))
}
