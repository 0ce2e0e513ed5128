# The log likelihood of a fit, and comparisons by it.

likelihood_kind <- function(fit, kind_of = evidence_kind) {
  if (has_exact_sites(fit$model$family)) {
    fit$model$likelihood_kind %||% kind_of(fit$model$method)
  } else if (is_maximised(fit)) {
    "exact"
  } else {
    "approximation"
  }
}

# Whether its likelihood is the maximum over the coefficients, as that of glm() is.
is_maximised <- function(fit) {
  is_regression(fit) &&
    !has_exact_sites(fit$model$family) &&
    is_classical(fit) &&
    is.null(fit$model$settings$keeps_evidence)
}

# Laplace's evidence of a flat prior is that maximum, times the volume of the posterior.
log_likelihood <- function(fit) {
  if (!is_maximised(fit) || is_joint(fit)) {
    return(fit$model$log_evidence + recounted_classes(fit) + log_jacobian(fit))
  }
  count <- nrow(fit$model$posterior$coefficients)
  roots <- abs(diag(fit$model$posterior$triangle)[seq_len(count)])
  fit$model$log_evidence + sum(log(roots)) - count * log(2 * pi) / 2
}

# Those that the likelihood is maximised over, and that hyperparameters() does not list.
maximised_coefficients <- function(fit) {
  if (!is_maximised(fit)) {
    return(0)
  }
  count <- sum(!is.na(c(stats::coef(fit), parameter_coefficients(fit, 0.95)[, "estimate"])))
  if (is_joint(fit) && has_classes(fit)) count * (1 - 1 / length(fit$design$classes)) else count
}

flat_terms <- function(fit) {
  if (!is_regression(fit)) {
    return(inherits(fit, c("woodbury_ppca", "woodbury_table")))
  }
  if (is_maximised(fit)) {
    return("none is integrated out")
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
  check_not_asked(
    "logLik",
    list(...),
    list(REML = TRUE),
    "The evidence integrates over the coefficients."
  )
  warn_if_among_others(object)
  object <- open_fit(object)
  table <- hyperparameters(object)
  learnt <- sum(
    !table$fixed & (table$estimate != 0 | table$parameter == "power") & is.finite(table$estimate)
  )
  structure(
    log_likelihood(object),
    df = learnt +
      (object$noise$determined %||% 0) +
      (object$model$other_parameters %||% 0) +
      maximised_coefficients(object),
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
  check_rule(is_numbers(k) && length(k) == 1, k, "k", "one number")
  criteria(list(object, ...), substitute(list(object, ...)), "AIC", function(evidence) k)
}

#' @rdname woodbury-extractors
#' @export
BIC.woodbury_fit <- function(object, ...) {
  penalty <- function(evidence) log(stats::nobs(evidence))
  criteria(list(object, ...), substitute(list(object, ...)), "BIC", penalty)
}

# One number, or a row for each fit in the order given, named as it was `typed`.
criteria <- function(fits, typed, name, penalty) {
  warn_if_unlike(fits)
  evidence <- lapply(unname(fits), stats::logLik)
  df <- vapply(evidence, attr, 0, "df")
  values <- -2 * vapply(evidence, c, 0) + df * vapply(evidence, penalty, 0)
  if (length(fits) == 1) {
    return(values)
  }
  labels <- Map(
    function(typed, k) if (is.language(typed)) label_of(typed) else paste0("fit", k),
    as.list(typed)[-1],
    seq_along(fits)
  )
  stats::setNames(data.frame(df, values, row.names = make.unique(unlist(labels))), c("df", name))
}

# When another package's fit comes first, the default method compares them, and only logLik() is
# asked of this one.
warn_if_among_others <- function(fit) {
  for (frame in rev(sys.frames())) {
    if (isTRUE(frame$.Generic %in% c("AIC", "BIC"))) {
      first <- frame$object
      if (!is.null(first) && !inherits(first, c("woodbury_fit", "logLik"))) {
        warn_if_unlike(list(first, fit))
      }
      break
    }
  }
}

warn_if_unlike <- function(fits) {
  differ <- function(property) length(unique(lapply(fits, property))) > 1
  own <- vapply(fits, inherits, NA, "woodbury_fit")
  fits[own] <- lapply(fits[own], open_fit)
  reason <- if (!all(own)) {
    "only some are marginal likelihoods"
  } else if (differ(function(fit) family_of(fit)$is_discrete)) {
    "only some are probabilities, and the others densities"
  } else if (differ(function(fit) likelihood_kind(fit, compared_as))) {
    paste("they are of different kinds:", listing(vapply(fits, likelihood_kind, "")))
  } else if (differ(function(fit) list(as.double(fit$model$count), fit$design$response))) {
    "they have different responses or rows"
  } else if (differ(flat_terms)) {
    "they differ in their flat-prior terms, or in what else is integrated out"
  }
  if (!is.null(reason)) {
    warn("These fits' likelihoods cannot be compared: ", reason, ". Use `cross_validate()`.")
  }
}
