# The log likelihood of a fit, and comparisons by it.

likelihood_kind <- function(fit) {
  if (is.null(fit$model$sites)) evidence_kind(fit$model$method) else "approximation"
}

flat_terms <- function(fit) {
  if (!is_regression(fit)) {
    return(class(fit)[1] == "woodbury_ppca")
  }
  sort(c(
    character(),
    if (fit$design$linear$intercept) "(Intercept)",
    if (has_flat_slopes(fit)) fit$design$linear$names
  ))
}

#' @rdname woodbury-extractors
#' @export
logLik.woodbury_fit <- function(object, ...) {
  object <- open_fit(object)
  table <- hyperparameters(object)
  learnt <- sum(!table$fixed & table$estimate > 0 & is.finite(table$estimate))
  structure(
    object$model$log_evidence,
    df = learnt + (object$noise$determined %||% 0) + (object$model$other_parameters %||% 0),
    nobs = object$model$count,
    kind = likelihood_kind(object),
    class = c("woodbury_logLik", "logLik")
  )
}

#' @export
print.woodbury_logLik <- function(x, ...) {
  NextMethod()
  if (attr(x, "kind") != "exact") {
    cat(
      "This is ",
      if (attr(x, "kind") == "lower bound") "a " else "an ",
      attr(x, "kind"),
      ".\n",
      sep = ""
    )
  }
  invisible(x)
}

#' @rdname woodbury-extractors
#' @export
AIC.woodbury_fit <- function(object, ..., k = 2) {
  warn_if_unlike(list(object, ...))
  NextMethod()
}

#' @rdname woodbury-extractors
#' @export
BIC.woodbury_fit <- function(object, ...) {
  warn_if_unlike(list(object, ...))
  NextMethod()
}

warn_if_unlike <- function(fits) {
  differ <- function(property) length(unique(lapply(fits, property))) > 1
  own <- vapply(fits, inherits, NA, "woodbury_fit")
  fits[own] <- lapply(fits[own], open_fit)
  reason <- if (!all(own)) {
    "only some are marginal likelihoods"
  } else if (differ(function(fit) family_of(fit)$is_discrete)) {
    "only some are probabilities, and the others densities"
  } else if (differ(likelihood_kind)) {
    paste("they are of different kinds:", listing(vapply(fits, likelihood_kind, "")))
  } else if (differ(function(fit) list(as.double(fit$model$count), unique(fit$design$response)))) {
    "they have different responses or rows"
  } else if (differ(flat_terms)) {
    "they differ in their flat-prior terms, or in what else is integrated out"
  }
  if (!is.null(reason)) {
    warn("These fits' likelihoods cannot be compared: ", reason, ". Use `cross_validate()`.")
  }
}
