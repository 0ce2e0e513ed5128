# The pieces that all plots are drawn from, in base graphics.

ink <- list(
  line = "#14507A",
  inner = "#8FB8D6",
  outer = "#DCE9F3",
  chance = "#E8E8E8",
  point = "#333333",
  frame = "#999999"
)

# Colours that stay apart under colour blindness, as far as that goes.
level_colours <- function(count) {
  distinct <- c("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
  if (count <= length(distinct)) {
    distinct[seq_len(count)]
  } else {
    grDevices::hcl.colors(count, "Dark 3")
  }
}

# While several responses are drawn, they share one layout.
shared_layout <- new.env(parent = emptyenv())

# Lays out panels until the calling function returns. One panel leaves the user's layout alone, so
# that it can be part of a larger figure, or be drawn on.
local_panels <- function(count, stacked = FALSE, caller = parent.frame(), columns = NULL) {
  if (count > 1 && !isTRUE(shared_layout$is_set)) {
    saved <- graphics::par(c("mfrow", "cex", "mex", "mar", "mgp"))
    do.call(on.exit, list(bquote(graphics::par(.(saved))), add = TRUE), envir = caller)
    columns <- columns %||%
      if (count <= 3) c(count, 1)[1 + stacked] else min(4, ceiling(sqrt(count)))
    graphics::par(
      mfrow = c(
        min(3 + (columns < 4 && count %in% (4 * columns)), ceiling(count / columns)),
        columns
      ),
      mar = c(3.8, 4.4, 2, 1),
      mgp = c(2.6, 0.7, 0)
    )
    graphics::par(cex = if (count <= 4) 0.83 else 0.7)
  }
}

# An empty panel around `x` and `y`. The user's graphical parameters override the `defaults`.
open_panel <- function(x, y, defaults, ...) {
  settings <- list(
    type = "n",
    bty = "l",
    las = 1,
    fg = ink$frame,
    font.main = 1,
    cex.main = 1,
    cex.axis = 0.85
  )
  settings <- utils::modifyList(utils::modifyList(settings, defaults), list(...))
  do.call(plot, c(list(range(x, na.rm = TRUE), range(y, finite = TRUE)), settings))
}

# The more points, the smaller and fainter; beyond 20,000 only a sample is drawn.
draw_points <- function(x, y, colour = ink$point, pch = 16) {
  shown <- evenly_spaced(length(x), 20000)
  crowding <- min(1, (150 / length(shown))^0.2)
  colour <- grDevices::adjustcolor(rep_len(colour, length(x))[shown], 0.8 * crowding^2)
  graphics::points(x[shown], y[shown], pch = pch, cex = 0.8 * crowding, col = colour)
}

draw_band <- function(x, lower, upper, colour) {
  graphics::polygon(c(x, rev(x)), c(lower, rev(upper)), col = colour, border = NA)
}

# The entries of a legend for a mean with its bands.
band_key <- function(bands, level, space = NULL) {
  kinds <- c("credible", if (!is.null(bands$prediction_lwr)) "prediction")
  list(
    legend = c("Mean", paste0(100 * level, "% ", kinds)),
    title = if (length(space$groups) > 0) paste("For a new", listing(space$groups)),
    col = c(ink$line, ink$inner, ink$outer),
    lty = c(1, NA, NA),
    lwd = 2,
    pch = c(NA, 15, 15),
    pt.cex = 2
  )
}

# A legend in the corner that hides fewest of the points `x`, `y`.
draw_legend <- function(x, y, ...) {
  corners <- c("topleft", "topright", "bottomright", "bottomleft")
  settings <- list(..., cex = 0.8, bg = "#FFFFFF66", box.col = NA, inset = 0.01)
  hidden <- vapply(
    corners,
    function(corner) {
      box <- do.call(graphics::legend, c(corner, settings, plot = FALSE))$rect
      sum(x > box$left & x < box$left + box$w & y < box$top & y > box$top - box$h, na.rm = TRUE)
    },
    0
  )
  do.call(graphics::legend, c(corners[which.min(hidden)], settings))
}

mean_palette <- function() grDevices::hcl.colors(80, "YlGnBu", rev = TRUE)[1:64]

uncertainty_palette <- function() grDevices::hcl.colors(80, "Oranges", rev = TRUE)[1:60]
