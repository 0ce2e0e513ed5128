# Whether residuals that are close in time or in space are alike.

# For the active rows, standardised.
scaled_residuals <- function(fit, used = TRUE) {
  check_one_function(fit)
  rows <- active_rows(training_rows(fit, "Plotting residuals"))
  rows <- subset_rows(rows, seq_len(rows$count)[used])
  values <- diagnostic_residuals(fit, rows)
  if (!isTRUE(stats::sd(values) > 0)) {
    abort("The residuals do not vary, so there is nothing to plot.")
  }
  c(scale(values))
}

plot_autocorrelation <- function(fit, space, level, ...) {
  residuals <- scaled_residuals(fit)
  is_date <- vapply(space$inputs[space$numeric], inherits, NA, c("Date", "POSIXct"))
  grouped <- sources_of(fit$design, unlist(fit$model$term_variables[fit$model$term_is_grouped]))
  time <- utils::head(
    c(space$numeric[is_date], intersect(grouped, space$numeric), space$numeric),
    1
  )
  groups <- intersect(space$discrete, grouped)
  codes <- lapply(unname(space$inputs[groups]), function(own) match(own, unique(own)))
  series <- if (length(groups) > 0) scrambled(do.call(cbind, codes)) else 0 * residuals
  order <- do.call(order, c(list(series), unname(space$inputs[time])))
  residuals <- residuals[order]
  series <- series[order]
  at_lag <- function(lag) {
    earlier <- which(utils::head(series, -lag) == series[-seq_len(lag)])
    c(mean(residuals[earlier] * residuals[earlier + lag]), length(earlier))
  }
  lags <- seq_len(min(10 * log10(length(residuals)), max(rle(series)$lengths) - 1))
  if (length(lags) == 0) {
    abort(
      "`which = \"acf\"` needs two rows in a series, but each level of ",
      ticked(groups),
      " has one."
    )
  }
  found <- vapply(lags, at_lag, numeric(2))
  table <- data.frame(lag = lags, correlation = found[1, ], pairs = found[2, ])
  reach <- pmin(stats::qnorm((1 + level) / 2) / sqrt(table$pairs), 1)
  along <- paste0(
    "Lag, in rows",
    if (length(time) > 0) paste(" by", time),
    if (length(groups) > 0) paste(" within", listing(groups))
  )
  labels <- list(xlab = along, ylab = "Correlation", main = titled(fit, "Residual autocorrelation"))
  open_panel(
    c(0.5, max(lags) + 0.5),
    c(-0.2, 0.3, 1.3 * table$correlation, -reach, 1.3 * reach),
    labels,
    ...
  )
  draw_band(
    rep(lags, each = 2) + c(-0.5, 0.5),
    rep(-reach, each = 2),
    rep(reach, each = 2),
    ink$chance
  )
  graphics::abline(h = 0, col = ink$frame)
  graphics::segments(lags, 0, y1 = table$correlation, col = ink$line, lwd = 3, lend = 1)
  draw_probability_key("topright", level)
  table
}

plot_variogram <- function(fit, space, level, ...) {
  names <- map_axes(fit, space)
  used <- evenly_spaced(NROW(space$inputs[[1]]), 2000)
  residuals <- scaled_residuals(fit, used)
  layout <- fit$model$covariance$layout
  is_spherical <- any(layout$spherical)
  places <- if (is_spherical) {
    kernel_inputs(fit$model$covariance, subset_rows(active_rows(fit$rows), used))[, which(
      layout$spherical
    )[1:3]]
  } else {
    vapply(space$inputs[names], function(own) as_numbers(own)[used], numeric(length(used)))
  }
  # As is usual, fifteen bins reach a third of the way across.
  reach <- sqrt(sum(apply(places, 2, function(own) diff(range(own)))^2)) / 3
  distances <- c(stats::dist(places))
  near <- which(distances <= reach)
  halves <- c(stats::dist(residuals))[near]^2 / 2
  sums <- rowsum(
    cbind(1, distances[near], halves),
    pmax(as.integer(ceiling(15 * distances[near] / reach)), 1L)
  )
  table <- data.frame(
    distance = sums[, 2] / sums[, 1],
    semivariance = sums[, 3] / sums[, 1],
    pairs = sums[, 1],
    row.names = NULL
  )
  labels <- list(
    xlab = if (is_spherical) {
      "Distance, km"
    } else {
      paste("Distance in", paste(names, collapse = " and "))
    },
    ylab = "Semivariance, over the variance",
    main = titled(fit, "Residual variogram")
  )
  open_panel(c(0, reach), c(0, 1.2, table$semivariance), labels, ...)
  graphics::abline(h = 1, col = ink$frame, lty = 2)
  graphics::points(
    table$distance,
    table$semivariance,
    pch = 16,
    col = ink$line,
    cex = 0.6 + sqrt(table$pairs / max(table$pairs, 1))
  )
  graphics::legend(
    "bottomright",
    "Independent residuals",
    col = ink$frame,
    lty = 2,
    bty = "n",
    cex = 0.8
  )
  table
}
