# A panel for each term of a regression, and for each group's effects.

plot_terms <- function(fit, space, level, ...) {
  check_one_function(fit)
  labels <- term_labels(fit)
  sources <- lapply(variables_by_term(fit), inputs_of, fit = fit, space = space)
  drawable <- vapply(sources, function(own) any(own %in% c(space$numeric, space$discrete)), NA)
  if (!any(drawable)) {
    abort("No term of this fit has a single column to plot it against.")
  }
  # The parts of one series differ so much in size that one axis would hide the smaller.
  is_series <- length(space$inputs) == 1 && sum(drawable) > 1
  sample <- term_sample(fit, space, with_residuals = !is_series)
  panels <- Map(
    term_panel,
    labels[drawable],
    sources[drawable],
    MoreArgs = list(fit, space, level, sample)
  )
  heights <- unlist(lapply(panels, function(own) c(own$bands$lwr, own$bands$upr, own$points$y)))
  local_panels(length(panels), stacked = is_series)
  draw <- function(panel, term) {
    defaults <- list(ylab = "Centred effect", main = titled(fit, term))
    defaults$ylim <- if (!is_series && length(heights) > 0) range(heights, finite = TRUE)
    if (!is.null(panel$map)) {
      return(draw_map(fit, panel$map, "mean", space, panel$names, defaults$main, ...))
    }
    if (length(panel$names) > 1) {
      draw_level_curves(panel$bands, panel$names, panel$points, defaults, level, ...)
    } else if (panel$names %in% space$groups) {
      table <- stats::setNames(
        panel$bands[c(1, match(c("mean", "lwr", "upr"), names(panel$bands)))],
        c("grp", "condval", "lwr", "upr")
      )
      draw_caterpillar(table, c(defaults, xlab = panel$names), ...)
    } else {
      key <- if (term == names(panels)[1]) band_key(panel$bands, level)
      draw_bands(panel$bands, space, panel$names, panel$points, defaults, key, ...)
    }
    if (panel$names[1] %in% space$numeric) {
      graphics::rug(as_numbers(sample$rows[[panel$names[1]]]), 0.02, col = ink$frame, quiet = TRUE)
    }
    panel$bands
  }
  Map(draw, panels, names(panels))
}

# Some training `rows`, and their `residuals` on the link's scale, each times the root of its
# relative weight. Those of classes would be two bands that say nothing.
term_sample <- function(fit, space, with_residuals) {
  shown <- evenly_spaced(NROW(space$inputs[[1]]), 1000)
  sample <- list(rows = lapply(space$inputs, take_rows, shown))
  has_sites <- !is.null(fit$rows) && !is_joint(fit)
  if (with_residuals && has_sites && !has_class_rows(fit, active_rows(fit$rows))) {
    rows <- subset_rows(active_rows(fit$rows), shown)
    sites <- fit$model$sites
    precisions <- sites$precisions[shown] %||%
      (1 / noise_variances(replace(fit$noise, "sd", 1), rows))
    response <- sites$response[shown] %||% response_of(fit$design, rows)
    gaps <- response + offset_of(fit$design, rows) - function_means(fit, rows)
    sample$residuals <- gaps * sqrt(precisions / mean(precisions))
  }
  sample
}

# The `names` of its axes, and a `map` or else `bands` with partial residuals as `points`.
term_panel <- function(term, sources, fit, space, level, sample) {
  numeric <- intersect(sources, space$numeric)
  discrete <- intersect(sources, space$discrete)
  if (length(numeric) > 1) {
    return(list(names = numeric[1:2], map = map_over(fit, space, numeric[1:2], level, term)))
  }
  names <- c(numeric, utils::head(discrete, 1))
  axes <- if (length(names) > 1) {
    level_axes(space, numeric, discrete[1])
  } else {
    stats::setNames(list(axis_values(space, names, curve_length(space))), names)
  }
  panel <- list(names = names, bands = bands_over(fit, space, axes, level, term))
  if (
    !is.null(sample$residuals) && length(sources) == length(names) && !any(names %in% space$groups)
  ) {
    values <- stats::predict(fit, as_newdata(space, sample$rows), type = "link", terms = term)
    panel$points <- list(
      x = sample$rows[[names[1]]],
      y = unname(values) + sample$residuals,
      level = sample$rows[[names[length(names)]]]
    )
  }
  panel
}

plot_effects <- function(fit, space, level, ...) {
  check_one_function(fit)
  check_rule(is.null(view_of(fit)), "ranef", "which", "another for several responses")
  table <- effects_with_limits(fit, level)
  labels <- paste0(table$term, " | ", table$grpvar)
  panels <- split(table, factor(labels, unique(labels)))
  local_panels(length(panels))
  for (name in names(panels)) {
    defaults <- list(
      xlab = panels[[name]]$grpvar[1],
      ylab = paste0("Effect, with its ", 100 * level, "% interval"),
      main = name
    )
    draw_caterpillar(panels[[name]], defaults, ...)
  }
  table
}

# The levels `grp` in order of their `condval`. Of very many, evenly spaced ranks are drawn.
draw_caterpillar <- function(table, defaults, ...) {
  ranks <- unique(c(1, evenly_spaced(nrow(table), 300), nrow(table)))
  is_named <- nrow(table) <= 40
  table <- table[order(table$condval)[ranks], ]
  if (is_named) {
    defaults[c("xaxt", "xlab")] <- list("n", "")
  } else {
    defaults$xlab <- paste("Rank of", defaults$xlab)
  }
  open_panel(c(0.5, max(ranks) + 0.5), c(table$lwr, table$upr), defaults, ...)
  if (is_named) {
    graphics::mtext(
      shortened(as.character(table$grp), 9),
      1,
      0.3,
      at = ranks,
      las = 2,
      cex = 0.7 * graphics::par("cex")
    )
  }
  graphics::segments(
    ranks,
    table$lwr,
    y1 = table$upr,
    col = ink$inner,
    lwd = if (is_named) 3 else 1,
    lend = 1
  )
  graphics::abline(h = 0, col = ink$frame, lty = 2)
  graphics::points(ranks, table$condval, pch = 16, col = ink$line, cex = if (is_named) 0.9 else 0.4)
}
