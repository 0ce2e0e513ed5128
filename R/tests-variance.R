# Likelihood ratio tests of terms that no few points can stand for: groups, and rough terms.

# Twice the log evidence that is lost when the term's SD is held at next to nothing, and the other
# hyperparameters are learnt again.
evidence_ratio <- function(fit, term) {
  covariance <- fit$model$covariance
  held <- replace(covariance$values, covariance$parameters$term != covariance$terms[term], NA)
  scales <- scale_positions(covariance, term)
  held[scales] <- 1e-8 * held[scales]
  settings <- replace(fit$model$settings, c("held", "integrate"), list(held, FALSE))
  without <- learn_gpr(fit$design, active_rows(fit$rows), settings, fit$noise)
  2 * (fit$model$log_evidence - without$model$log_evidence)
}

# The most degrees of freedom that a term's effects could take.
count_effects <- function(working, term) {
  covariance <- working$model$covariance
  leaves <- term_leaves(covariance, term)
  is_level <- vapply(leaves, `[[`, "", "profile") %in% c("same", "known")
  is_linear <- vapply(leaves, `[[`, "", "profile") == "linear"
  columns <- unlist(lapply(leaves[!is_linear], `[[`, "columns"))
  inputs <- kernel_inputs(covariance, working$rows)[, columns, drop = FALSE]
  levels <- if (length(columns) > 0) length(unique(scrambled(inputs))) else 2
  each <- if (all(is_level | is_linear)) {
    prod(lengths(lapply(leaves[is_linear], `[[`, "columns")))
  } else {
    1
  }
  (levels - 1) * each
}

# A term with no degrees of freedom may have collapsed, or may have none at any size.
as_large_as_noise <- function(working, term) {
  working$model$covariance$values[scale_positions(
    working$model$covariance,
    term
  )] <- working$noise$sd
  working
}

# A variance cannot be negative, so the ratio has a mixture of chi-squared distributions (Self and
# Liang 1987), which with few groups is too cautious. So it is reported as the F that would give it
# in a balanced analysis of variance, whose p is exact there.
test_variance <- function(fit, working, term, df, den) {
  covariance <- fit$model$covariance
  if (!any(covariance$free[scale_positions(covariance, term)])) {
    return(no_test(df, "its SD is held"))
  }
  if (df < 1e-6 && effective_freedoms(as_large_as_noise(working, term))[term] < 1e-3) {
    return(no_test(0, nothing_left))
  }
  between <- count_effects(working, term)
  # Its effects may use up the rows, if it can be told from the noise by its shape.
  within <- min(max(den + df - between, den / 2), 1e7)
  ratio <- evidence_ratio(fit, term)
  count <- sum(covariance$free[covariance$parameters$term == covariance$terms[term]])
  logs <- stats::dbinom(seq_len(count), count, 0.5, log = TRUE) +
    stats::pchisq(ratio, seq_len(count), lower.tail = FALSE, log.p = TRUE)
  score <- -stats::qnorm(max(logs) + log(sum(exp(logs - max(logs)))), log.p = TRUE)
  if (score < 1e-2) {
    return(f_test(0, df, den, 1))
  }
  excess <- function(at) {
    (between + within) * log1p(between * expm1(at) / (between + within)) - between * at - score^2
  }
  statistic <- if (excess(600) < 0) Inf else exp(stats::uniroot(excess, c(0, 600), tol = 1e-9)$root)
  f_test(
    statistic,
    df,
    if (is.finite(den)) within else Inf,
    stats::pf(statistic, between, within, lower.tail = FALSE)
  )
}
