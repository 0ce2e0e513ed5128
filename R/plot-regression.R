#' Plot a regression
#'
#' Bands are the intervals of [predict()][predict.woodbury_gpr]: the darker one for the function
#' (epistemic), inside the lighter one for a new observation. Inputs that are not on an axis are at
#' their median or commonest value.
#'
#' @param x A fit from [blr()] or [gpr()].
#' @param which A string. The default suits the fit.
#' * `"fit"`: the data, the mean and both bands along the first numeric input, with a curve for each
#'   level if there is one factor too.
#' * `"terms"`: a panel for each term, centred.
#' * `"inputs"`: a panel for each input, with partial residuals.
#' * `"map"`: the mean and epistemic SD over the first two numeric inputs, blank far from the data.
#' * `"coefficients"`: the linear coefficients with their intervals; at most the 30 clearest.
#' * `"diagnostics"`: leave-one-out predictions, residuals and calibration.
#' * `"calibration"`: how often leave-one-out intervals cover, or for classes how often what was
#'   given each probability came true.
#'
#' For classes, the curves and maps are of probabilities.
#' @param level A number: the bands' probability.
#' @param ... Graphical parameters, such as `main` or `ylim`.
#' @return The data that were drawn, invisibly: a data frame, or a list with one for each panel.
#' @inherit gpr references
#' @examples
#' plot(gpr(dist ~ speed, cars))
#' plot(gpr(Volume ~ Girth + Height, trees))
#' plot(blr(mpg ~ wt + qsec + am, mtcars))
#' plot(blr(mpg ~ wt + qsec + am, mtcars), which = "diagnostics")
#' @export
plot.woodbury_gpr <- function(
  x,
  which = c("auto", "fit", "terms", "inputs", "map", "coefficients", "diagnostics", "calibration"),
  level = 0.95,
  ...
) {
  x <- open_fit(x, "x")
  check_level(level)
  which <- check_choice(
    if (identical(which, "c")) "coefficients" else which,
    c("auto", "fit", "terms", "inputs", "map", "coefficients", "diagnostics", "calibration"),
    "which"
  )
  if (which == "auto" && length(x$design$linear$names) > 200) {
    which <- "coefficients"
  }
  space <- if (!which %in% c("coefficients", "diagnostics", "calibration")) plot_inputs(x)
  if (which == "auto") {
    which <- default_view(x, space)
  }
  needed <- c(fit = 1, map = 2)[which]
  if (isTRUE(length(space$numeric) < needed)) {
    abort(
      "`which = \"",
      which,
      "\"` needs ",
      counted(needed, "numeric input"),
      ", but the fit has ",
      length(space$numeric),
      "."
    )
  }
  is_chances <- gives_chances(x$model$family)
  draw <- switch(
    which,
    fit = if (is_chances) plot_chance_curves else plot_curve,
    terms = plot_terms,
    inputs = if (is_chances) plot_chances_by_input else plot_each_input,
    map = if (is_chances) plot_chance_maps else plot_maps,
    coefficients = plot_coefficients,
    diagnostics = plot_diagnostics,
    calibration = plot_calibration
  )
  invisible(draw(x, space, level, ...))
}

#' @rdname plot.woodbury_gpr
#' @export
plot.woodbury_blr <- plot.woodbury_gpr

# One panel along the first axis of `bands`, with `points` (a list of x and y) if there are any.
draw_bands <- function(bands, space, name, points, defaults, ...) {
  along <- bands[[1]]
  heights <- c(bands$lwr, bands$upr, bands$prediction_lwr, bands$prediction_upr, points$y)
  defaults$xlab <- name
  if (name %in% space$discrete) {
    places <- seq_along(along)
    open_panel(c(0.5, length(along) + 0.5), heights, c(defaults, xaxt = "n"), ...)
    graphics::axis(1, places, as.character(along), col = NA, col.ticks = ink$frame, cex.axis = 0.85)
    if (!is.null(points)) {
      draw_points(
        match(points$x, along) + 0.4 * (scrambled(seq_along(points$x)) - 0.5),
        points$y,
        ink$frame
      )
    }
    graphics::segments(places, bands$lwr, y1 = bands$upr, col = ink$inner, lwd = 4, lend = 1)
    graphics::points(places, bands$mean, pch = 16, col = ink$line, cex = 1.2)
    return(bands)
  }
  open_panel(along, heights, defaults, ...)
  if (!is.null(bands$prediction_lwr)) {
    draw_band(along, bands$prediction_lwr, bands$prediction_upr, ink$outer)
  }
  draw_band(along, bands$lwr, bands$upr, ink$inner)
  if (!is.null(points)) {
    draw_points(points$x, points$y)
  }
  graphics::lines(along, bands$mean, col = ink$line, lwd = if (nrow(bands) > 600) 1 else 2)
  bands
}

# A curve for each level of the second axis, with bands if there are few.
draw_level_curves <- function(bands, names, points, defaults, ...) {
  curves <- split(bands, bands[[2]], drop = TRUE)
  colours <- level_colours(length(curves))
  few <- length(curves) <= 7
  open_panel(
    bands[[1]],
    c(bands$mean, points$y, if (few) c(bands$lwr, bands$upr)),
    c(defaults, xlab = names[1]),
    ...
  )
  for (k in seq_along(curves)[few]) {
    draw_band(
      curves[[k]][[1]],
      curves[[k]]$lwr,
      curves[[k]]$upr,
      grDevices::adjustcolor(colours[k], 0.18)
    )
  }
  if (!is.null(points)) {
    draw_points(points$x, points$y, colours[match(as.character(points$level), names(curves))])
  }
  for (k in seq_along(curves)) {
    graphics::lines(curves[[k]][[1]], curves[[k]]$mean, col = colours[k], lwd = if (few) 2 else 1)
  }
  if (few) {
    draw_legend(
      c(bands[[1]], points$x),
      c(bands$mean, points$y),
      legend = names(curves),
      title = names[2],
      col = colours,
      lwd = 2
    )
  }
  bands
}

level_axes <- function(space, along, by) {
  stats::setNames(
    list(axis_values(space, along, 100), utils::head(axis_values(space, by), 100)),
    c(along, by)
  )
}

plot_curve <- function(fit, space, level, ...) {
  name <- space$numeric[1]
  points <- list(x = space$inputs[[name]], y = training_response(fit))
  labels <- list(ylab = response_label(fit))
  if (length(space$discrete) == 1) {
    points$level <- space$inputs[[space$discrete]]
    bands <- bands_over(fit, space, level_axes(space, name, space$discrete), level)
    return(draw_level_curves(bands, c(name, space$discrete), points, labels, ...))
  }
  bands <- bands_over(
    fit,
    space,
    stats::setNames(list(axis_values(space, name, curve_length(space))), name),
    level
  )
  draw_bands(bands, space, name, points, labels, ...)
  draw_legend(
    c(points$x, rep(bands[[1]], 3)),
    c(
      points$y,
      bands$mean,
      bands$prediction_lwr %||% bands$lwr,
      bands$prediction_upr %||% bands$upr
    ),
    legend = c(
      "Mean",
      paste0(100 * level, "% ", c("credible", if (!is.null(bands$prediction_lwr)) "prediction"))
    ),
    col = c(ink$line, ink$inner, ink$outer),
    lty = c(1, NA, NA),
    lwd = 2,
    pch = c(NA, 15, 15),
    pt.cex = 2
  )
  bands
}

plot_each_input <- function(fit, space, level, ...) {
  names <- intersect(names(space$inputs), c(space$numeric, space$discrete))
  if (length(names) == 0) {
    abort("This fit has no single column to plot against.")
  }
  panels <- lapply(
    stats::setNames(nm = names),
    input_panel,
    fit = fit,
    space = space,
    level = level,
    sample = partial_sample(fit, space)
  )
  # One scale for all, so that the panels show which inputs matter.
  heights <- range(
    unlist(lapply(panels, function(panel) c(panel$points$y, panel$bands$lwr, panel$bands$upr))),
    finite = TRUE
  )
  local_panels(length(names))
  Map(
    function(panel, name) {
      draw_bands(
        panel$bands,
        space,
        name,
        panel$points,
        list(ylab = response_label(fit), ylim = heights),
        ...
      )
    },
    panels,
    names
  )
}

plot_terms <- function(fit, space, level, ...) {
  check_one_function(fit)
  labels <- term_labels(fit)
  sources <- lapply(variables_by_term(fit), sources_of, design = fit$design)
  drawable <- vapply(sources, function(own) any(own %in% c(space$numeric, space$discrete)), NA)
  if (!any(drawable)) {
    abort("No term of this fit has a single column to plot it against.")
  }
  local_panels(sum(drawable), stacked = length(space$inputs) == 1)
  Map(
    function(term, own) {
      numeric <- intersect(own, space$numeric)
      discrete <- intersect(own, space$discrete)
      defaults <- list(ylab = "Centred effect", main = term)
      if (length(numeric) > 1) {
        return(draw_map(
          map_over(fit, space, numeric[1:2], level, term),
          "mean",
          space,
          numeric[1:2],
          term,
          ...
        ))
      }
      if (length(numeric) == 1 && length(discrete) > 0) {
        bands <- bands_over(fit, space, level_axes(space, numeric, discrete[1]), level, term)
        return(draw_level_curves(bands, c(numeric, discrete[1]), NULL, defaults, ...))
      }
      name <- c(numeric, discrete)[1]
      bands <- bands_over(
        fit,
        space,
        stats::setNames(list(axis_values(space, name, curve_length(space))), name),
        level,
        term
      )
      draw_bands(bands, space, name, NULL, defaults, ...)
    },
    labels[drawable],
    sources[drawable]
  )
}

# Rows that are not `marked` are hollow.
draw_map <- function(map, field, space, names, title, ..., marked = NULL) {
  palette <- if (field == "mean") mean_palette() else uncertainty_palette()
  draw_surface(
    unique(map[[1]]),
    unique(map[[2]]),
    map[[field]],
    palette,
    list(xlab = names[1], ylab = names[2], main = title),
    ...
  )
  shown <- evenly_spaced(length(space$inputs[[names[1]]]), 1500)
  graphics::points(
    space$inputs[[names[1]]][shown],
    space$inputs[[names[2]]][shown],
    pch = if (is.null(marked)) 16 else ifelse(marked[shown], 21, 1),
    bg = "white",
    cex = if (length(shown) > 200 + 200 * !is.null(marked)) 0.2 else 0.5,
    col = "#00000066"
  )
  map
}

plot_maps <- function(fit, space, level, ...) {
  names <- space$numeric[1:2]
  map <- map_over(fit, space, names, level)
  local_panels(2)
  marked <- if (is_binary(fit)) training_response(fit) == 1
  draw_map(map, "mean", space, names, response_label(fit, "Mean of "), ..., marked = marked)
  draw_map(map, "sd", space, names, "Epistemic SD", ...)
}

plot_coefficients <- function(fit, space, level, ...) {
  table <- coefficients_to_show(fit, level)
  places <- rev(seq_len(nrow(table)))
  labels <- strtrim(table$term, 30)
  saved <- graphics::par(mar = replace(graphics::par("mar"), 2, 1.5 + 0.45 * max(nchar(labels))))
  on.exit(graphics::par(saved))
  title <- if (attr(table, "total") > nrow(table)) {
    paste("The", nrow(table), "clearest of", counted(attr(table, "total"), "coefficient"))
  }
  defaults <- list(
    xlab = paste0("Coefficient, with its ", 100 * level, "% interval"),
    ylab = "",
    yaxt = "n",
    main = title
  )
  open_panel(c(0, table$lwr, table$upr), c(0.5, nrow(table) + 0.5), defaults, ...)
  graphics::mtext(
    labels,
    2,
    0.5,
    at = places,
    las = 1,
    cex = graphics::par("cex") * if (nrow(table) > 15) 0.7 else 0.85
  )
  graphics::abline(v = 0, col = ink$frame, lty = 2)
  graphics::segments(table$lwr, places, table$upr, col = ink$inner, lwd = 4, lend = 1)
  graphics::points(table$estimate, places, pch = 16, col = ink$line)
  table
}
