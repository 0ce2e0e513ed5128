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
#' * `"terms"`: a panel for each term, centred and on the link's scale, with a rug and partial
#'   residuals. The panels share an axis, unless they are the parts of one series.
#' * `"inputs"`: a panel for each input, with partial residuals.
#' * `"map"`: the mean and epistemic SD over the coordinates (a geometry, or the two inputs of a
#'   kernel term), blank far from the data. If the data or `newdata` are sf polygons, those are
#'   drawn, each with its own row's prediction.
#' * `"coefficients"`: the linear coefficients with their intervals; at most the 30 clearest.
#' * `"diagnostics"`: leave-one-out predictions, residuals and calibration.
#' * `"calibration"`: how often leave-one-out intervals cover, or for classes how often what was
#'   given each probability came true.
#' * `"qq"`: leave-one-out [quantile residuals][woodbury-extractors] against the normal's, which
#'   they follow under any family that is right.
#' * `"ranef"`: each group's effects in order, with their intervals.
#' * `"acf"`: the residuals' autocorrelation, by rows in order of time within any groups. Time is
#'   the first date among the inputs, else the first numeric one (of a group's
#'   term, if any has one), else the rows' own order.
#' * `"variogram"`: the residuals' semivariance against distance on the map, from 2000 rows.
#'
#' The last two use Pearson's residuals. A rough term or a group's effect makes those of close rows
#' a little opposed, so only likeness is a sign of a missing term.
#'
#' For classes, the curves and maps are of probabilities.
#' @param level A number: the bands' probability.
#' @param ... Graphical parameters, such as `main`. `xlim`, and a map's `ylim`, also set how far
#'   the predictions reach.
#' @param newdata A data frame or an sf object: the cells of a map, with all the inputs.
#' @param scale A string: `"original"` [undoes a transformation][predict.woodbury_gpr] of the
#'   response in curves and maps.
#' @param parameter `NULL` for the response, or a string: [the function][woodbury-parameters] to
#'   draw instead, such as `"zeros"`.
#' @param response Character or numeric: which of [several responses][woodbury-responses] to draw.
#'   By default it is up to 12, evenly spread.
#' @return The data that were drawn, invisibly: a data frame, or a list with one for each panel.
#' @inherit gpr references
#' @concept variogram
#' @concept partial dependence
#' @concept autocorrelation
#' @concept Q-Q plot
#' @examples
#' plot(gpr(dist ~ speed, cars))
#' plot(gpr(Volume ~ Girth + Height, trees))
#' plot(blr(mpg ~ wt + qsec + am, mtcars))
#' plot(blr(mpg ~ wt + qsec + am, mtcars), which = "diagnostics")
#' @export
plot.woodbury_gpr <- function(
  x,
  which = "auto",
  level = 0.95,
  ...,
  newdata = NULL,
  scale = c("fitted", "original"),
  response = NULL,
  parameter = NULL
) {
  x <- for_parameter(open_fit(x, "x"), parameter)
  check_level(level)
  which <- check_choice(
    which,
    c("auto", "fit", "terms", "inputs", "map", "variogram", "acf", plots_without_inputs),
    "which"
  )
  if (which == "auto" && length(x$design$linear$names) > 200) {
    which <- "coefficients"
  }
  asked <- list(xlim = list(...)[["xlim"]], ylim = list(...)[["ylim"]], newdata = newdata)
  asked$scale <- check_choice(scale, c("fitted", "original"), "scale")
  asked$areas <- if (which %in% c("auto", "map")) map_areas(x, newdata)
  if (which == "auto" && !is.null(asked$areas) && !anyDuplicated(asked$areas$shapes)) {
    leaves <- if (!is.null(x$model$settings$kernel)) kernel_leaves(x$model$settings$kernel)
    which <- if ("graph" %in% lapply(leaves, `[[`, "type")) "map" else which
  }
  space_of <- function(fit) {
    if (!which %in% plots_without_inputs) c(plot_inputs(fit), asked)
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
  needed <- c(fit = 1, map = 2, variogram = 2)[which]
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
  is_probabilities <- gives_probabilities(x$model$family)
  draw <- switch(
    which,
    fit = if (is_probabilities) plot_probability_curves else plot_curve,
    terms = plot_terms,
    inputs = if (is_probabilities) plot_probabilities_by_input else plot_each_input,
    map = if (is_probabilities) plot_probability_maps else plot_maps,
    areas = plot_areas,
    coefficients = plot_coefficients,
    diagnostics = plot_diagnostics,
    calibration = plot_calibration,
    qq = plot_quantiles,
    ranef = plot_effects,
    acf = plot_autocorrelation,
    variogram = plot_variogram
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

plots_without_inputs <- c("coefficients", "diagnostics", "calibration", "qq", "ranef")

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
