# Scores of predictions for held-out rows.

# On the scale of the fit's predictive distributions.
scored_outcomes <- function(fit, rows) {
  outcomes <- if (has_hazard(fit)) cox_outcomes(fit, rows) else outcomes_of(fit$design, rows)
  if (!is.null(fit$design$power)) {
    outcomes$stretch <- power_log_slopes(rows$values[[fit$design$response]], fit$design$power)
  }
  outcomes
}

# Of a fit's predictions for some `rows`.
score_rows <- function(fit, predictive, rows, is_original = FALSE) {
  transform <- if (is_original) response_transform(fit)
  if (!is.null(transform)) {
    return(original_scores(score_rows(fit, predictive, rows), predictive, transform, rows))
  }
  outcomes <- scored_outcomes(fit, rows)
  observed <- rows$values[[fit$design$response]]
  moments <- if (has_classes(fit) || has_hazard(fit)) {
    list(mean = NA_real_, variance = NA_real_)
  } else {
    predictive_moments(predictive)
  }
  table <- data.frame(
    observed = observed,
    mean = moments$mean,
    variance = moments$variance,
    log_density = predictive_log_density(predictive, outcomes) + (outcomes$stretch %||% 0)
  )
  if (has_exact_sites(fit$model$family) && is.null(fit$design$power)) {
    return(table)
  }
  probabilities <- if (has_class_rows(fit, active_rows(fit$rows))) class_probabilities(predictive)
  is_seen <- if (!is.null(probabilities)) {
    col(probabilities) == observed + takes(fit$design, "two_levels")
  }
  below <- if (has_classes(fit)) {
    rowSums(probabilities * (col(probabilities) <= observed))
  } else {
    predictive_cumulative(predictive, outcomes)
  }
  is_mass <- family_of(fit)$is_discrete |
    outcomes$response < (outcomes$uppers %||% -Inf) |
    isTRUE(family_of(fit)$has_mass_at_zero) & observed == 0
  place <- scrambled(cbind(as.double(row_index(rows)), observed))
  table$quantile <- below - ifelse(is_mass, place * exp(table$log_density), 0)
  if (!is.null(outcomes$uppers)) {
    table$is_censored <- is_mass
  }
  if (!is.null(probabilities)) {
    table$predicted <- likeliest_class(fit$design, probabilities)
    table$chance <- row_maxima(probabilities)
    table$is_right <- is_seen[cbind(seq_len(rows$count), as.integer(table$predicted))]
    # For two classes the usual score counts one of them.
    table$brier <- rowSums((is_seen - probabilities)^2) / if (ncol(probabilities) == 2) 2 else 1
  }
  table
}

# How far out each held-out row lies, as a standard normal would.
normal_scores <- function(table) {
  if (is.null(table$quantile)) {
    return((table$observed - table$mean) / sqrt(table$variance))
  }
  stats::qnorm(pmin(pmax(table$quantile, .Machine$double.eps), 1 - .Machine$double.eps))
}

held_out_scores <- function(table) {
  average <- function(values) stats::weighted.mean(values, table_weights(table), na.rm = TRUE)
  if (!is.null(table$brier)) {
    return(c(
      log_density = average(table$log_density),
      brier = average(table$brier),
      accuracy = average(table$is_right)
    ))
  }
  z <- normal_scores(table)
  standard_crps <- z * (2 * stats::pnorm(z) - 1) + 2 * stats::dnorm(z) - 1 / sqrt(pi)
  c(
    rmse = if (any(table$is_censored)) NA else sqrt(average((table$observed - table$mean)^2)),
    log_density = average(table$log_density),
    crps = if (is.null(table$quantile)) average(sqrt(table$variance) * standard_crps) else NA,
    coverage = average(abs(z) < stats::qnorm(0.975))
  )
}
