#' Plot a regression
#'
#' Bands are the intervals of [predict()][predict.woodbury_gpr]: the darker one for the function
#' (epistemic), inside the lighter one for a new observation. Inputs that are not on an axis are at
#' their median or commonest value, and the points are moved to match. Where the rows are in more
#' than seven groups, the bands are for a new group.
#'
#' @param x A fit from [blr()] or [gpr()].
#' @param which A string. The default suits the fit.
#' * `"fit"`: the data, the mean and both bands along the first numeric input, with a curve for each
#'   level if there is one factor too.
#' * `"terms"`: a panel for each term, centred.
#' * `"inputs"`: a panel for each input, with partial residuals.
#' * `"map"`: the mean and epistemic SD over the coordinates (a geometry, or the two inputs of a
#'   kernel term), blank far from the data. If the data or `newdata` are sf polygons, those are
#'   drawn, each with its own row's prediction.
#' * `"coefficients"`: the linear coefficients with their intervals; at most the 30 clearest.
#' * `"diagnostics"`: leave-one-out predictions, residuals and calibration.
#' * `"calibration"`: how often leave-one-out intervals cover, or for classes how often what was
#'   given each probability came true.
#'
#' For classes, the curves and maps are of probabilities.
#' @param level A number: the bands' probability.
#' @param ... Graphical parameters, such as `main`. `xlim`, and a map's `ylim`, also set how far
#'   the predictions reach.
#' @param newdata A data frame or an sf object: the cells of a map, with all the inputs.
#' @param scale A string: `"original"` [undoes a transformation][predict.woodbury_gpr] of the
#'   response in curves and maps.
#' @param response Character or numeric: which of [several responses][woodbury-responses] to draw.
#'   By default it is up to 12, evenly spread.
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
  ...,
  newdata = NULL,
  scale = c("fitted", "original"),
  response = NULL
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
  asked <- list(xlim = list(...)[["xlim"]], ylim = list(...)[["ylim"]], newdata = newdata)
  asked$scale <- check_choice(scale, c("fitted", "original"), "scale")
  asked$areas <- if (which %in% c("auto", "map")) map_areas(x, newdata)
  space_of <- function(fit) {
    if (!which %in% c("coefficients", "diagnostics", "calibration")) c(plot_inputs(fit), asked)
  }
  space <- space_of(x)
  if (which == "auto") {
    which <- default_view(x, space)
  }
  check_rule(
    is.null(newdata) || which == "map",
    newdata,
    "newdata",
    "NULL unless `which = \"map\"`"
  )
  if (which == "map" && !is.null(asked$areas)) {
    which <- "areas"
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
    areas = plot_areas,
    coefficients = plot_coefficients,
    diagnostics = plot_diagnostics,
    calibration = plot_calibration
  )
  if (!has_responses(x)) {
    check_rule(is.null(response), response, "response", "NULL for a fit with one")
    return(invisible(draw(x, space, level, ...)))
  }
  chosen <- chosen_responses(x, response)
  each <- switch(
    which,
    areas = ,
    map = 2,
    diagnostics = 4,
    terms = length(term_labels(x)),
    inputs = length(shown_inputs(space)),
    1
  )
  local_panels(length(chosen) * each, columns = if (each %in% 2:4) each)
  on.exit(shared_layout$is_set <- FALSE, add = TRUE)
  shared_layout$is_set <- TRUE
  invisible(map_functions(
    x,
    function(view, k) draw(seal_fit(view), space_of(view), level, ...),
    chosen
  ))
}

chosen_responses <- function(fit, response) {
  names <- fit$design$responses
  chosen <- if (is.character(response)) {
    match(response, names)
  } else {
    response %||% evenly_spaced(length(names), 12)
  }
  check_rule(
    is_counts(chosen) && all(chosen <= length(names)),
    response,
    "response",
    paste("among", ticked(names))
  )
  chosen
}

# A title that begins with the response's name, if it is one of several.
titled <- function(fit, title) paste(c(fit$design$title, title), collapse = ": ")

#' @rdname plot.woodbury_gpr
#' @export
plot.woodbury_blr <- plot.woodbury_gpr

plot_curve <- function(fit, space, level, ...) {
  panel <- curve_panel(fit, space, level)
  labels <- list(ylab = response_label(fit, space))
  if (!is.null(panel$by)) {
    labels$main <- if (length(space$groups) > 0) paste("Bands for a new", listing(space$groups))
    return(draw_level_curves(
      panel$bands,
      c(panel$name, panel$by),
      panel$points,
      labels,
      level,
      ...
    ))
  }
  draw_bands(
    panel$bands,
    space,
    panel$name,
    panel$points,
    labels,
    band_key(panel$bands, level, space),
    ...
  )
}

shown_inputs <- function(space) {
  names <- intersect(names(space$inputs), c(space$numeric, space$discrete))
  if (length(names) == 0) {
    abort("This fit has no single column to plot against.")
  }
  names
}

input_panels <- function(fit, space, level) {
  lapply(
    stats::setNames(nm = shown_inputs(space)),
    input_panel,
    fit = fit,
    space = space,
    level = level,
    sample = partial_sample(fit, space)
  )
}

plot_each_input <- function(fit, space, level, ...) {
  panels <- input_panels(fit, space, level)
  # One scale for all, so that the panels show which inputs matter.
  heights <- range(
    unlist(lapply(panels, function(panel) c(panel$points$y, panel$bands$lwr, panel$bands$upr))),
    finite = TRUE
  )
  local_panels(length(panels))
  labels <- list(ylab = response_label(fit, space), ylim = heights)
  draw <- function(panel, name) {
    key <- if (name == names(panels)[1]) band_key(panel$bands, level, space)
    draw_bands(panel$bands, space, name, panel$points, labels, key, ...)
  }
  Map(draw, panels, names(panels))
}

plot_terms <- function(fit, space, level, ...) {
  check_one_function(fit)
  labels <- term_labels(fit)
  sources <- lapply(variables_by_term(fit), inputs_of, fit = fit, space = space)
  drawable <- vapply(sources, function(own) any(own %in% c(space$numeric, space$discrete)), NA)
  if (!any(drawable)) {
    abort("No term of this fit has a single column to plot it against.")
  }
  local_panels(sum(drawable), stacked = length(space$inputs) == 1)
  draw <- function(term, own) {
    numeric <- intersect(own, space$numeric)
    discrete <- intersect(own, space$discrete)
    defaults <- list(ylab = "Centred effect", main = titled(fit, term))
    if (length(numeric) > 1) {
      map <- map_over(fit, space, numeric[1:2], level, term)
      return(draw_map(fit, map, "mean", space, numeric[1:2], defaults$main, ...))
    }
    if (length(numeric) == 1 && length(discrete) > 0) {
      bands <- bands_over(fit, space, level_axes(space, numeric, discrete[1]), level, term)
      return(draw_level_curves(bands, c(numeric, discrete[1]), NULL, defaults, level, ...))
    }
    name <- c(numeric, discrete)[1]
    axes <- stats::setNames(list(axis_values(space, name, curve_length(space))), name)
    bands <- bands_over(fit, space, axes, level, term)
    draw_bands(bands, space, name, NULL, defaults, band_key(bands, level), ...)
  }
  Map(draw, labels[drawable], sources[drawable])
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
    main = titled(fit, title)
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
