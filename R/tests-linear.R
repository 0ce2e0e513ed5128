# Tests of linear coefficients, and of the terms that they belong to.

# A table of `estimate` and `sd`, with the columns of a t test added.
with_t_tests <- function(table, freedom) {
  statistic <- table[, "estimate"] / table[, "sd"] * sqrt(variance_inflation(freedom))
  statistic[!is.finite(statistic)] <- NA
  df <- replace(rep_len(freedom$whole, nrow(table)), is.na(table[, "estimate"]), NA)
  cbind(table, df, statistic, p = 2 * stats::pt(-abs(statistic), df))
}

# A row of anova() for each of the linear `terms`. Each is tested given all the others but those
# that contain it (type II), which is what makes the test free of the contrasts.
test_linear_terms <- function(fit, terms) {
  if (length(terms) == 0) {
    return(list())
  }
  linear <- fit$design$linear
  # Of classes, the contrasts between them.
  at <- if (has_classes(fit)) {
    joint_coefficients(fit, "covariance", diag(length(form_of(fit)$has_kernel)))
  }
  estimates <- at$mean %||% stats::coef(fit)
  covariance <- at$covariance %||% stats::vcov(fit)
  owners <- replace(
    rep_len(c(if (linear$intercept) 0, linear$assign), length(estimates)),
    !diag(covariance) > 0 | is.na(estimates),
    0
  )
  uncertainty <- covariance_uncertainty(fit)
  interactions <- which(lengths(linear$variables) > 1)
  lapply(terms, function(term) {
    contains <- function(other) {
      other != term && all(linear$variables[[term]] %in% linear$variables[[other]])
    }
    own <- which(owners == term)
    larger <- which(owners %in% Filter(contains, interactions))
    if (length(own) == 0) {
      return(no_test(0, "it is constant, aliased with other terms, or dropped by the prior"))
    }
    both <- c(own, larger)
    sds <- sqrt(diag(covariance)[both])
    scaled <- covariance[both, both, drop = FALSE] / tcrossprod(sds)
    first <- seq_along(own)
    given <- if (length(larger) > 0) {
      -t(span_coefficients(
        span_of(scaled[-first, -first], 1e-12),
        scaled[-first, first, drop = FALSE]
      ))
    }
    contrasts <- cbind(diag(length(own)), given)
    root <- span_of(semidefinite_root(contrast_covariance(scaled, contrasts)), 1e-12)
    wald <- sum(span_coefficients(root, contrasts %*% (estimates[both] / sds))^2)
    freedom <- if (is.null(uncertainty)) {
      plain_freedom(fit)
    } else {
      all <- matrix(0, length(own), length(estimates))
      all[, both] <- scale_columns(contrasts, 1 / sds)
      contrast_freedom(uncertainty, all, summary_freedom(fit))
    }
    f_test(wald / length(root$kept) * variance_inflation(freedom), length(root$kept), freedom$whole)
  })
}

f_test <- function(statistic, df, den, p = stats::pf(statistic, df, den, lower.tail = FALSE)) {
  list(df = df, den = den, statistic = statistic, p = p)
}

nothing_left <- "the other terms leave nothing for it to explain"

no_test <- function(df, reason) c(f_test(NA, df, NA, NA), reason = reason)
