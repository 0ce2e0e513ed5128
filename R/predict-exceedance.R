# The probability that a prediction is above a threshold.

check_threshold <- function(type, threshold) {
  if (type == "exceedance") {
    check_rule(is_numbers(threshold) && length(threshold) > 0, threshold, "threshold", "numbers")
  } else {
    check_rule(is.null(threshold), threshold, "threshold", "NULL unless `type = \"exceedance\"`")
  }
}

# Finds where the increasing or decreasing `through(latent)` crosses each `threshold`, and gives the
# probability of the side that is above.
monotone_exceedance <- function(predictive, through, threshold, noise = 0) {
  # In SDs, and as many halvings as leave nothing of that.
  reach <- 40
  halvings <- 45
  sds <- sqrt(predictive$variance + noise)
  centre <- over_components(predictive, predictive$mean)
  step <- reach * sqrt(over_components(predictive, sds^2 + (predictive$mean - centre)^2))
  side <- ifelse(through(centre + step / reach) < through(centre - step / reach), -1, 1)
  for (k in seq_len(halvings)) {
    centre <- centre + side * step * ifelse(through(centre) > threshold, -1, 1)
    step <- step / 2
  }
  scores <- side * (predictive$mean - centre) / sds
  scores <- ifelse(sds > 0, scores, ifelse(through(c(centre)) > threshold, Inf, -Inf))
  over_components(predictive, stats::pt(scores, predictive$freedom))
}

exceedance <- function(predictive, threshold, noisy) {
  transform <- predictive$transform
  if (!is.null(predictive$sample)) {
    rowMeans(predictive$sample(noisy) > threshold)
  } else if (noisy && predictive$family %in% c("gaussian", "censored")) {
    monotone_exceedance(predictive, function(y) undo(transform, y), threshold, predictive$noise)
  } else if (noisy) {
    1 - response_at_most(predictive, threshold)
  } else if (!is.null(predictive$joint)) {
    spread_of_means(predictive, thresholds = threshold)$above
  } else if (gives_probabilities(predictive$family)) {
    moves <- function_moves(predictive)
    blocks <- lapply(split(seq_along(threshold), seq_along(threshold) %/% 500), function(rows) {
      above <- function(own) rowMeans(own > threshold[rows])
      do.call(cbind, lapply(spread_of_probabilities(predictive, rows, moves), above))
    })
    do.call(rbind, blocks)
  } else {
    monotone_exceedance(predictive, function(f) mean_given(predictive, f), threshold)
  }
}

# For any `values`, which the response need not be able to take.
response_at_most <- function(predictive, values) {
  family <- families[[predictive$family]]
  is_share <- family$link == "logit" || "two_columns" %in% family$takes
  if (family$is_discrete) {
    trials <- if (is_share) trials_of(predictive$noise) else 1
    values <- floor(values * trials + 1e-9) / trials
  }
  has_zero <- family$is_discrete || isTRUE(family$has_mass_at_zero)
  is_below <- !family$is_real & (values < 0 | values == 0 & !has_zero)
  is_above <- is_share & values >= 1
  inside <- ifelse(is_below | is_above, if (has_zero) 0 else 0.5, values)
  ifelse(
    is_below,
    0,
    ifelse(is_above, 1, predictive_cumulative(predictive, list(response = inside)))
  )
}

shape_exceedance <- function(fit, query, shape) {
  has_probabilities <- gives_probabilities(fit$model$family)
  if (has_probabilities) {
    check_not_summed(query)
    check_rule(!shape$noise, TRUE, "noise", "FALSE for classes, whose probabilities are compared")
  }
  count <- length(query$names)
  holds <- length(shape$threshold) %in% c(1, count)
  check_rule(holds, shape$threshold, "threshold", paste("one number, or", count, "of them"))
  threshold <- rep_len(as.double(shape$threshold), count)[rep_len(query$known, count)]
  above <- exceedance(answer_query(fit, query, "variance"), threshold, shape$noise)
  above <- pmin(pmax(above, 0), 1)
  for_all_rows(if (has_probabilities) `colnames<-`(above, fit$design$classes) else c(above), query)
}
