# Survival times, which look like any other censored numbers until a normal model goes below zero.

# Beyond this share of rows whose 95% prediction intervals reach below zero, the model is refuted.
most_negative_share <- 0.05
rows_for_durations <- 500

# For a fit whose family was left to the default.
check_not_durations <- function(fit) {
  rows <- active_rows(fit$rows %||% fit$design$sample)
  limits <- rows$values[[limits_label]]
  label <- fit$design$response
  # Left censoring is the tobit model's, whose function is meant to pass its limit.
  is_left <- any(limits[, 1] == -Inf) && !any(limits[, 2] == Inf)
  is_logged <- any(all.names(fit$design$variables[[label]]$call) %in% names(inverse_steps))
  if (is_left || is_logged || any(limits[is.finite(limits)] < 0)) {
    return(invisible())
  }
  predictive <- predictive_at(fit, sample_rows(rows, rows_for_durations))
  share <- mean(predictive_limits(predictive, 0.95, TRUE)[, "lwr"] < 0)
  if (share > most_negative_share) {
    abort(
      "`",
      label,
      "` looks like durations: none is negative, but a normal model's intervals reach ",
      "below 0 in ",
      round(100 * share),
      "% of the rows. Fit their logarithm, as in ",
      "`Surv(log(time), status)`, and predict with `scale = \"original\"`. If the values can be ",
      "negative, give `family = gaussian()`."
    )
  }
}
