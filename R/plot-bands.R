# Drawing curves with their bands, in base graphics.

# One panel along the first axis of `bands`, with `points` (a list of x and y) if there are any,
# and a legend if it has a `key`.
draw_bands <- function(bands, space, name, points, defaults, key, ...) {
  along <- bands[[1]]
  heights <- c(bands$lwr, bands$upr, bands$prediction_lwr, bands$prediction_upr, points$y)
  defaults$xlab <- name
  if (name %in% space$discrete) {
    places <- seq_along(along)
    open_panel(c(0.5, length(along) + 0.5), heights, c(defaults, xaxt = "n"), ...)
    graphics::axis(1, places, as.character(along), col = NA, col.ticks = ink$frame, cex.axis = 0.85)
    if (!is.null(bands$prediction_lwr)) {
      graphics::segments(
        places,
        bands$prediction_lwr,
        y1 = bands$prediction_upr,
        col = ink$outer,
        lwd = 10,
        lend = 1
      )
    }
    if (!is.null(points)) {
      draw_points(
        match(points$x, along) + 0.4 * (scrambled(seq_along(points$x)) - 0.5),
        points$y,
        ink$frame
      )
    }
    graphics::segments(places, bands$lwr, y1 = bands$upr, col = ink$inner, lwd = 4, lend = 1)
    graphics::points(places, bands$mean, pch = 16, col = ink$line, cex = 1.2)
    draw_key(key, places, bands, NULL)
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
  draw_key(key, along, bands, points)
  bands
}

draw_key <- function(key, along, bands, points) {
  heights <- c(bands$mean, bands$prediction_lwr %||% bands$lwr, bands$prediction_upr %||% bands$upr)
  if (!is.null(key)) {
    do.call(draw_legend, c(list(c(rep(along, 3), points$x), c(heights, points$y)), key))
  }
}

# A curve for each level of the second axis, with bands if there are few.
draw_level_curves <- function(bands, names, points, defaults, level, ...) {
  curves <- split(bands, bands[[2]], drop = TRUE)
  few <- length(curves) <= most_level_curves
  colours <- if (few) {
    level_colours(length(curves))
  } else {
    rep(grDevices::adjustcolor(ink$line, 0.5), length(curves))
  }
  reach <- if (few) {
    unlist(bands[intersect(c("lwr", "upr", "prediction_lwr", "prediction_upr"), names(bands))])
  }
  open_panel(bands[[1]], c(bands$mean, points$y, reach), c(defaults, xlab = names[1]), ...)
  shades <- c(credible = 0.22, prediction = if (!is.null(bands$prediction_lwr)) 0.08)
  for (k in seq_along(curves)[few]) {
    own <- curves[[k]]
    draw_band(own[[1]], own$lwr, own$upr, grDevices::adjustcolor(colours[k], shades[1]))
    if (length(shades) > 1) {
      draw_band(
        own[[1]],
        own$prediction_lwr,
        own$prediction_upr,
        grDevices::adjustcolor(colours[k], shades[2])
      )
    }
  }
  if (!is.null(points)) {
    draw_points(points$x, points$y, colours[match(as.character(points$level), names(curves))])
  }
  for (k in seq_along(curves)) {
    graphics::lines(curves[[k]][[1]], curves[[k]]$mean, col = colours[k], lwd = if (few) 2 else 1)
  }
  key <- if (few) {
    list(
      legend = c(names(curves), paste0(100 * level, "% ", names(shades))),
      title = names[2],
      col = c(colours, grDevices::rgb(0, 0, 0, 1.3 * shades)),
      lty = c(rep(1, length(curves)), NA, NA),
      pch = c(rep(NA, length(curves)), 15, 15),
      pt.cex = 2,
      lwd = 2
    )
  } else {
    list(legend = paste("Each", names[2]), col = colours[1], lwd = 1)
  }
  draw_key(key, bands[[1]], bands, points)
  bands
}
