# Survival curves, and what follows from a Cox model's baseline hazard.

# The last of the baseline's events in each row's stratum that is no later than its time, or NA.
baseline_places <- function(baseline, strata, times) {
  found <- events_until(baseline, strata, rep_len(times, length(strata)))
  replace(found, c(0, baseline$stratum)[1 + found] != strata, NA)
}

row_strata <- function(fit, rows) {
  keys <- stratum_keys(fit$design, rows)
  strata <- if (is.null(keys)) rep(1, rows$count) else match(keys, form_of(fit)$baseline$strata)
  if (anyNA(strata)) {
    abort(
      "Each stratum must be one that was fitted, not ",
      quoted(unique(keys[is.na(strata)])),
      "."
    )
  }
  strata
}

# The `mean` of the function as the baseline has it; and its `variance`, or draws of its
# `deviations`, together with that one's uncertainty at each row's `places`.
hazard_ratio_moments <- function(fit, rows, target, places, wanted = "variance") {
  form <- form_of(fit)
  request <- joint_request(fit, rows, list(fit), list(target))
  moves <- form$baseline$moves[replace(places, is.na(places), 1), , drop = FALSE]
  along <- function(sources, wanted) cells_posterior(form, sources, 1, request$target, wanted)
  moved <- with_moves(request$sources, moves)
  at <- along(moved, wanted)
  list(
    mean = along(request$sources, "mean")$mean + c(request$offsets),
    variance = at$variance,
    deviations = if (wanted == "draws") array(at$draws, dim(at$draws)) - along(moved, "mean")$mean
  )
}

# The `mean` and `variance` of the logarithm of each row's cumulative hazard at a `time`, and the
# `survival` that is expected.
cox_hazards <- function(fit, query, time) {
  baseline <- form_of(fit)$baseline
  places <- baseline_places(baseline, row_strata(fit, query$rows), time)
  at <- hazard_ratio_moments(fit, query$rows, query$target, places)
  at$mean <- replace(at$mean + log(baseline$hazard[places]), is.na(places), -Inf)
  at$variance <- replace(at$variance + baseline$variance[places], is.na(places), 0)
  at
}

# The logarithm is shape * (log(time) - f), to first order in the shape's.
weibull_hazards <- function(fit, predictive, time) {
  joint <- predictive$joint
  shapes <- rep(c(predictive$likelihood$parameters), each = NROW(predictive$mean))
  shapes <- if (is.null(joint)) shapes else exp(joint$means[, 2])
  root <- predictive$parameter_root
  is_plain <- is.null(root) && !has_uncertain_noise(fit) && learns_likelihood(fit)
  uncertainty <- joint$covariances[, 3] %||%
    sum(root^2, if (is_plain) min(fit$noise$error, 2)^2, na.rm = TRUE)
  together <- joint$covariances[, 2] %||%
    if (is.null(root)) 0 else c(function_moves(predictive) %*% t(root))
  means <- shapes * (log(time) - predictive$mean)
  variances <- shapes^2 *
    predictive$variance +
    means^2 * uncertainty -
    2 * shapes * means * together
  mean <- over_components(predictive, means)
  variance <- over_components(predictive, variances + (means - mean)^2)
  list(mean = mean, variance = if (time > 0) pmax(variance, 0) else numeric(length(mean)))
}

check_times <- function(fit, type, times) {
  if (type != "survival") {
    return(check_rule(is.null(times), times, "times", "NULL unless `type = \"survival\"`"))
  }
  if (!takes(fit$design, "times")) {
    abort("`type = \"survival\"` needs `family_cox()` or `family_weibull()`.")
  }
  check_rule(is_numbers(times) && length(times) > 0, times, "times", "finite numbers")
}

# Limits are those of the log cumulative hazard, as survfit()'s "log-log" are.
shape_survival <- function(fit, query, shape, times) {
  if (shape$interval == "prediction") {
    abort("A survival probability has no prediction interval. Use `interval = \"credible\"`.")
  }
  if (!is.null(query$sums) && wanted_for(shape) != "mean") {
    abort("With `combine`, `type = \"survival\"` gives only the means.")
  }
  sums <- query$sums
  query$sums <- NULL
  predictive <- if (!has_hazard(fit)) answer_query(fit, query, "variance")
  tables <- lapply(times, function(time) {
    at <- if (query$rows$count == 0) {
      list(mean = numeric(), variance = numeric())
    } else if (has_hazard(fit)) {
      cox_hazards(fit, query, time)
    } else {
      weibull_hazards(fit, predictive, max(time, 0))
    }
    at$mean <- pmax(at$mean, -700)
    ended <- new_predictive(at, "binomial_cloglog", 1, Inf)
    moments <- predictive_moments(ended)
    limits <- 1 - predictive_limits(ended, shape$level, FALSE)
    cbind(
      fit = 1 - moments$mean,
      se.fit = sqrt(moments$epistemic),
      lwr = limits[, 2],
      upr = limits[, 1]
    )
  })
  names <- c(
    "fit",
    if (wanted_for(shape) != "mean") "se.fit",
    if (shape$interval != "none") c("lwr", "upr")
  )
  result <- lapply(stats::setNames(nm = names), function(name) {
    values <- do.call(cbind, lapply(tables, function(table) table[, name]))
    values <- if (is.null(sums)) values else add_up(sums, values)
    for_all_rows(`colnames<-`(values, as.character(times)), query)
  })
  if (length(result) == 1) result$fit else result
}

# A step function gives a new time no density. So for scores and draws the cumulative hazard of a
# stratum is drawn through some of its steps, as many as there are events between them, and goes on
# at its last rate. These are those points' `time` and `hazard`.
hazard_line <- function(fit, stratum) {
  baseline <- form_of(fit)$baseline
  own <- which(baseline$stratum == stratum)
  if (length(own) == 0) {
    return(list(time = 0:1, hazard = c(0, 1e-300)))
  }
  count <- floor(sqrt(length(own)))
  own <- own[ceiling(seq_len(count) * length(own) / count)]
  first <- min(baseline$time[baseline$stratum == stratum])
  start <- if (first > 0) 0 else first - max(diff(range(baseline$time)), 1) / length(baseline$time)
  list(time = c(start, baseline$time[own]), hazard = c(0, baseline$hazard[own]))
}

# Along each row's line `from` one of those to the other: the `values` there, and the `slopes`.
along_hazard <- function(fit, strata, at, from = "time") {
  found <- list(values = at, slopes = at)
  for (rows in split(seq_along(at), rep_len(strata, length(at)))) {
    line <- hazard_line(fit, rep_len(strata, rows[1])[rows[1]])
    to <- line[[setdiff(names(line), from)]]
    piece <- findInterval(at[rows], line[[from]], left.open = TRUE, all.inside = TRUE)
    found$slopes[rows] <- (diff(to) / diff(line[[from]]))[piece]
    found$values[rows] <- pmax(
      to[piece] + found$slopes[rows] * (at[rows] - line[[from]][piece]),
      to[1]
    )
  }
  found
}

# On the scale of the cumulative hazard, times are exponential.
hazard_predictive <- function(fit, mean, variance) {
  predictive <- new_predictive(list(mean = -mean, variance = variance), "weibull", 1, Inf)
  c(predictive, list(likelihood = list(parameters = matrix(1))))
}

cox_predictive <- function(fit, rows, target) {
  times <- rows$values[[limits_label]][, 1]
  places <- baseline_places(form_of(fit)$baseline, row_strata(fit, rows), times)
  at <- hazard_ratio_moments(fit, rows, target, places)
  hazard_predictive(fit, at$mean, at$variance)
}

# The rows' outcomes on that scale, and the logarithm of its `stretch` at each event.
cox_outcomes <- function(fit, rows) {
  strata <- row_strata(fit, rows)
  limits <- rows$values[[limits_label]]
  exits <- along_hazard(fit, strata, limits[, 1])
  entries <- rows$values[[entry_label]]
  spent <- pmax(
    exits$values - if (is.null(entries)) 0 else along_hazard(fit, strata, entries)$values,
    1e-300
  )
  has_event <- is.finite(limits[, 2])
  list(
    response = spent,
    uppers = ifelse(has_event, spent, Inf),
    stretch = ifelse(has_event, log(exits$slopes), 0)
  )
}

# Times from the start of follow-up, a column for each draw. The baseline takes up most of the
# uncertainty about the function's level, and moves as it does at the middle event of each row's
# stratum.
draw_event_times <- function(fit, query) {
  form <- form_of(fit)
  strata <- row_strata(fit, query$rows)
  events <- split(seq_along(form$baseline$stratum), form$baseline$stratum)
  places <- vapply(events, function(own) own[ceiling(length(own) / 2)], 0L)[as.character(strata)]
  target <- replace(query$target, "is_raw", TRUE)
  at <- hazard_ratio_moments(fit, query$rows, target, places, "draws")
  hazards <- stats::rexp(length(at$deviations)) / exp(at$mean + at$deviations)
  along_hazard(fit, strata, hazards, "hazard")$values
}

# Each row's events less those that are expected, for the active rows: its martingale residual, and
# that over its SD or as a deviance residual.
cox_residuals <- function(fit, rows, type) {
  baseline <- form_of(fit)$baseline
  strata <- row_strata(fit, rows)
  total <- function(times) {
    values <- baseline$hazard[baseline_places(baseline, strata, times)]
    replace(values, is.na(values), 0)
  }
  limits <- rows$values[[limits_label]]
  target <- replace(whole_target(fit), "is_raw", TRUE)
  means <- posterior_of(fit, rows, target, "mean")$mean + offset_of(fit$design, rows)
  expected <- exp(means) * (total(limits[, 1]) - total(rows$values[[entry_label]] %||% -Inf))
  events <- is.finite(limits[, 2])
  gaps <- events - expected
  switch(
    type,
    response = gaps,
    pearson = ifelse(expected > 0, gaps * sqrt(row_weights(rows) / expected), 0),
    deviance = sign(gaps) *
      sqrt(2 * row_weights(rows) * pmax(-gaps - log(ifelse(events, expected, 1)), 0))
  )
}

#' @export
plain_residuals.woodbury_cox <- function(fit, rows, is_pearson) {
  cox_residuals(fit, rows, if (is_pearson) "pearson" else "response")
}

#' @export
deviance_residuals.woodbury_cox <- function(fit, rows) cox_residuals(fit, rows, "deviance")
