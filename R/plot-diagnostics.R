# Plots of leave-one-out predictions.

plot_diagnostics <- function(fit, space, level, ...) {
  training_rows(fit, "Plotting diagnostics")
  table <- held_out_table(fit, NULL, FALSE, TRUE)
  table$z <- normal_scores(table)
  has_means <- is.null(table$brier) && !has_hazard(fit)
  local_panels(if (has_means) 4 else 3)
  if (has_means) {
    range <- range(table$observed, table$mean, na.rm = TRUE)
    open_panel(
      range,
      range,
      list(xlab = "Predicted", ylab = "Observed", main = titled(fit, "Leave-one-out predictions")),
      ...
    )
    graphics::abline(0, 1, col = ink$frame)
    draw_points(table$mean, table$observed, ink$line)
  }
  predicted <- if (has_classes(fit)) table$chance else table$mean
  if (has_hazard(fit)) {
    predicted <- function_means(fit, active_rows(fit$rows))
  }
  open_panel(
    predicted,
    c(-2.5, 2.5, table$z),
    list(xlab = "Predicted", ylab = "Standardised residual", main = "Residuals"),
    ...
  )
  graphics::abline(
    h = c(-1, 0, 1) * stats::qnorm((1 + level) / 2),
    col = ink$frame,
    lty = c(2, 1, 2)
  )
  draw_points(predicted, table$z, ink$line)
  draw_legend(
    predicted,
    table$z,
    legend = paste0(100 * level, "% limits"),
    col = ink$frame,
    lty = 2
  )
  draw_quantiles(table$z, level, "Normality", ...)
  draw_calibration(list(fit = table), ink$line, ...)
  table
}

plot_quantiles <- function(fit, space, level, ...) {
  training_rows(fit, "Plotting residuals")
  scores <- normal_scores(held_out_table(fit, NULL, FALSE, TRUE))
  draw_quantiles(scores, level, titled(fit, "Quantile residuals"), ...)
}

# Over a band that holds each of them by chance. Of many, the middle ones are thinned.
draw_quantiles <- function(scores, level, title, ...) {
  scores <- sort(scores)
  count <- length(scores)
  if (count == 0) {
    abort("No row can be predicted from the others, so there are no residuals to plot.")
  }
  normal <- stats::qnorm(stats::ppoints(count))
  ranks <- which(!duplicated(round(200 * normal)))
  limit <- function(side) {
    stats::qnorm(stats::qbeta((1 + side * level) / 2, ranks, count + 1 - ranks))
  }
  table <- data.frame(
    normal = normal[ranks],
    residual = scores[ranks],
    lwr = limit(-1),
    upr = limit(1)
  )
  open_panel(
    table$normal,
    unlist(table[-1]),
    list(xlab = "Normal quantile", ylab = "Quantile residual", main = title),
    ...
  )
  draw_band(table$normal, table$lwr, table$upr, ink$chance)
  graphics::abline(0, 1, col = ink$frame)
  draw_points(table$normal, table$residual, ink$line)
  draw_probability_key("bottomright", level)
  table
}

draw_probability_key <- function(corner, level) {
  text <- paste0(100 * level, "% by chance")
  graphics::legend(corner, text, col = ink$chance, pch = 15, pt.cex = 2, bty = "n", cex = 0.8)
}

# Observed against nominal coverage, over a band of what chance alone would give.
draw_calibration <- function(tables, colours, ...) {
  if (!is.null(tables[[1]]$brier)) {
    return(draw_reliability(tables, colours, ...))
  }
  nominal <- seq(0, 1, 0.01)
  count <- nrow(tables[[1]])
  open_panel(
    0:1,
    0:1,
    list(xlab = "Interval's probability", ylab = "Share of rows covered", main = "Calibration"),
    ...
  )
  draw_band(
    nominal,
    stats::qbinom(0.025, count, nominal) / count,
    stats::qbinom(0.975, count, nominal) / count,
    ink$chance
  )
  draw_probability_key("bottomright", 0.95)
  graphics::abline(0, 1, col = ink$frame)
  do.call(
    rbind,
    unname(Map(
      function(table, name, colour) {
        scores <- abs(normal_scores(table))
        share_within <- function(reach) {
          stats::weighted.mean(scores <= reach, table_weights(table), na.rm = TRUE)
        }
        covered <- vapply(stats::qnorm((1 + nominal) / 2), share_within, 0)
        graphics::lines(nominal, covered, col = colour, lwd = 2)
        data.frame(fit = name, nominal = nominal, covered = covered)
      },
      tables,
      names(tables),
      colours
    ))
  )
}

# The share of events against their predicted probability, in bins of equal counts, with limits that
# hold the true share 19 times in 20. For several classes the event is the likeliest one's coming
# true.
draw_reliability <- function(tables, colours, ...) {
  is_binary <- nlevels(tables[[1]]$predicted) == 2 &&
    !anyNA(tables[[1]]$mean) &&
    all(tables[[1]]$observed <= 1)
  labels <- if (is_binary) {
    list(xlab = "Predicted probability", ylab = "Share of successes")
  } else {
    list(xlab = "Probability of the likeliest class", ylab = "Share right")
  }
  open_panel(0:1, 0:1, c(labels, main = "Calibration"), ...)
  graphics::legend("bottomright", "95% limits", col = ink$inner, lwd = 3, bty = "n", cex = 0.8)
  graphics::abline(0, 1, col = ink$frame)
  draw <- function(table, name, colour) {
    table <- table[!is.na(table$chance), ]
    probability <- if (is_binary) table$mean else table$chance
    happened <- if (is_binary) table$observed else table$is_right + 0
    bins <- ceiling(
      rank(probability) / length(probability) * min(max(length(probability) %/% 25, 3), 12)
    )
    sums <- rowsum(table_weights(table) * cbind(1, probability, happened), bins)
    limit <- function(side) stats::qbeta(side, sums[, 3] + 0.5, sums[, 1] - sums[, 3] + 0.5)
    shown <- data.frame(
      fit = name,
      predicted = sums[, 2] / sums[, 1],
      observed = sums[, 3] / sums[, 1],
      lwr = limit(0.025),
      upr = limit(0.975),
      count = sums[, 1],
      row.names = NULL
    )
    faint <- grDevices::adjustcolor(colour, 0.4)
    graphics::segments(shown$predicted, shown$lwr, y1 = shown$upr, col = faint, lwd = 3, lend = 1)
    graphics::points(shown$predicted, shown$observed, pch = 16, col = colour)
    shown
  }
  do.call(rbind, unname(Map(draw, tables, names(tables), colours)))
}

plot_calibration <- function(fit, space, level, ...) {
  training_rows(fit, "Plotting the calibration")
  draw_calibration(list(fit = held_out_table(fit, NULL, FALSE, TRUE)), ink$line, ...)
}
