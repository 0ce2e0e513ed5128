# Plots of the probabilities of classes.

# The grid's columns, the `class`, and its probability's `mean`, `sd`, `lwr` and `upr`.
probability_bands <- function(fit, space, axes, level = NULL) {
  at <- grid_over(space, axes)
  query <- new_query(fit, at$data, list(noisy = FALSE))
  predictive <- answer_query(fit, query, "variance")
  probabilities <- class_probabilities(predictive)
  columns <- c(
    list(mean = probabilities),
    if (!is.null(level)) probability_uncertainties(predictive, probabilities, level)[-1]
  )
  classes <- fit$design$classes
  data.frame(
    at$grid[rep(seq_len(nrow(at$grid)), length(classes)), , drop = FALSE],
    class = factor(rep(classes, each = nrow(at$grid)), classes),
    lapply(columns, function(values) c(fill_rows(values, query$known))),
    row.names = NULL
  )
}

probability_curves <- function(fit, space, name, level) {
  probability_bands(fit, space, stats::setNames(list(axis_values(space, name, 100)), name), level)
}

plot_probability_curves <- function(fit, space, level, ..., names = space$numeric[1]) {
  local_panels(length(names))
  panels <- lapply(stats::setNames(nm = names), function(name) {
    bands <- probability_curves(fit, space, name, level)
    defaults <- list(ylab = "Probability", ylim = c(0, 1.04))
    draw_level_curves(bands, c(name, fit$design$response), NULL, defaults, level, ...)
    shown <- evenly_spaced(length(space$inputs[[name]]), 1500)
    classes <- training_response(fit)[shown]
    colours <- level_colours(length(fit$design$classes))[classes]
    heights <- 1.01 + 0.05 * classes / length(fit$design$classes)
    graphics::points(space$inputs[[name]][shown], heights, pch = "|", cex = 0.4, col = colours)
    bands
  })
  if (length(panels) == 1) panels[[1]] else panels
}

plot_probabilities_by_input <- function(fit, space, level, ...) {
  if (length(space$numeric) == 0) {
    abort("This fit has no numeric column to plot its probabilities against.")
  }
  plot_probability_curves(fit, space, level, ..., names = space$numeric)
}

plot_probability_maps <- function(fit, space, level, ...) {
  if (!is.null(space$newdata)) {
    abort("Maps of several classes take no `newdata`. Draw `predict(fit, newdata)` instead.")
  }
  names <- map_axes(fit, space)
  axes <- map_grid(space, names)
  maps <- probability_bands(fit, space, axes)
  maps$mean[far_from_data(maps[seq_len(prod(lengths(axes))), 1:2], space$inputs[names])] <- NA
  classes <- fit$design$classes
  local_panels(length(classes))
  for (k in seq_along(classes)) {
    title <- paste("Probability of", classes[k])
    is_own <- training_response(fit) == k
    draw_map(
      fit,
      maps[as.integer(maps[[3]]) == k, ],
      "mean",
      space,
      names,
      title,
      ...,
      marked = is_own
    )
  }
  maps
}
