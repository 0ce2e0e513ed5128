#' Plot a latent variable model
#'
#' `plot()` draws the map of the rows' positions. For the GP-LVM the background darkens with the
#' predictive SD \eqn{\sqrt{k(x, x) - k_x^\top C^{-1} k_x}}{sqrt(k(x, x) - k_x' C^-1 k_x)}, so a
#' dark gap between clusters is a region that the data say nothing about. For the linear models,
#' `biplot()` adds the loadings as arrows, and `screeplot()` shows each dimension's share of the
#' variance beside the noise level.
#'
#' @param x A fit from [ppca()], [dual_ppca()] or [gplvm()].
#' @param colour A factor or a vector with a value for each row.
#' @param newdata A matrix or data frame of new rows, drawn as crosses.
#' @param dims An integer vector: the one or two dimensions to draw.
#' @param ... Graphical parameters, such as `main`.
#' @param which A string: `"map"`, or `"relevance"` for the slope of the map along each dimension,
#'   beside the steepest.
#' @return The data that were drawn, invisibly, as a data frame.
#' @inherit ppca references
#' @examples
#' fit <- ppca(iris[1:4], ndim = 2)
#' plot(fit, colour = iris$Species, newdata = iris[c(1, 51, 101), ])
#' biplot(fit)
#' screeplot(fit)
#' @export
plot.woodbury_ppca <- function(
  x,
  colour = NULL,
  newdata = NULL,
  dims = NULL,
  ...,
  which = c("map", "relevance")
) {
  x <- open_fit(x, "x")
  if (check_choice(which, c("map", "relevance"), "which") == "relevance") {
    table <- dimension_relevance(x)
    draw_dimension_bars(table$relevance, "Relevance", ...)
    return(invisible(table))
  }
  map <- latent_map(x, colour, newdata, dims)
  draw_latent_map(x, map, ...)
  invisible(map)
}

#' @rdname plot.woodbury_ppca
#' @export
plot.woodbury_dual_ppca <- plot.woodbury_ppca

#' @rdname plot.woodbury_ppca
#' @export
plot.woodbury_gplvm <- plot.woodbury_ppca

# Two columns to draw (with one dimension, the second is the row number), `new` and `colour`.
latent_map <- function(fit, colour, newdata, dims) {
  ndim <- latent_ndim(fit)
  dims <- dims %||% seq_len(min(ndim, 2))
  check_rule(
    is_counts(dims) && length(dims) <= 2 && all(dims <= ndim) && !anyDuplicated(dims),
    dims,
    "dims",
    paste("one or two of the", counted(ndim, "dimension"))
  )
  known <- stats::predict(fit)
  positions <- rbind(known, if (!is.null(newdata)) stats::predict(fit, newdata))
  map <- data.frame(positions[, dims, drop = FALSE], row.names = NULL)
  if (length(dims) == 1) {
    map$row <- seq_len(nrow(map))
  }
  map$new <- seq_len(nrow(map)) > nrow(known)
  if (!is.null(colour)) {
    if (length(colour) != nrow(known) && length(colour) == fit$rows$given) {
      colour <- colour[row_index(fit$rows)]
    }
    check_rule(
      is.atomic(colour) && length(colour) == nrow(known),
      colour,
      "colour",
      paste("a vector with a value for each of the", counted(nrow(known), "row"))
    )
    map$colour <- (if (is.numeric(colour) && length(unique(colour)) > 10) {
      colour
    } else {
      factor(colour)
    })[seq_len(nrow(map))]
  }
  map
}

# A colour for each value, and the `legend` that explains them.
colour_key <- function(values) {
  if (is.null(values)) {
    return(list(colours = ink$line))
  }
  if (is.factor(values)) {
    colours <- level_colours(nlevels(values))
    return(list(colours = colours[values], legend = levels(values), swatches = colours))
  }
  ends <- range(values, finite = TRUE)
  shade <- function(values) {
    grDevices::hcl.colors(110)[1 + round(99 * (values - ends[1]) / diff(ends))]
  }
  marks <- Filter(function(mark) mark >= ends[1] && mark <= ends[2], pretty(ends))
  list(colours = shade(values), legend = format(marks), swatches = shade(marks))
}

draw_latent_map <- function(fit, map, extent = NULL, ...) {
  flat <- names(map)[2] == "row"
  labels <- sub("dim", "Dimension ", sub("row", "Row", names(map)))
  open_panel(
    c(map[[1]], extent[, 1]),
    c(map[[2]], extent[, 2]),
    list(xlab = labels[1], ylab = labels[2], asp = if (!flat) 1),
    ...
  )
  if (inherits(fit, "woodbury_gplvm")) {
    shade_uncertainty(fit, names(map)[1:2])
  }
  key <- colour_key(map$colour)
  colours <- rep_len(key$colours, nrow(map))
  colours[is.na(colours)] <- ink$frame
  graphics::points(
    map[!map$new, 1:2],
    pch = 16,
    col = grDevices::adjustcolor(colours[!map$new], 0.8),
    cex = min(1, (100 / nrow(map))^0.2)
  )
  graphics::points(map[map$new, 1:2], pch = 4, lwd = 1.5, cex = min(1.1, (100 / sum(map$new))^0.3))
  others <- c(if (any(map$new)) "New rows", if (inherits(fit, "woodbury_gplvm")) "Uncertain map")
  entries <- c(key$legend, others)
  if (length(entries) > 0) {
    draw_legend(
      map[[1]],
      map[[2]],
      legend = entries,
      col = c(key$swatches, ifelse(others == "New rows", "black", "grey60")),
      pch = c(rep(16, length(key$legend)), ifelse(others == "New rows", 4, 15)),
      ncol = ceiling(length(entries) / 12)
    )
  }
}

# Dimensions that are not drawn are at their mean.
shade_uncertainty <- function(fit, names) {
  limits <- graphics::par("usr")
  axes <- list(
    seq(limits[1], limits[2], length.out = 100),
    seq(limits[3], limits[4], length.out = 100)
  )
  positions <- matrix(colMeans(fit$model$positions), 1e4, latent_ndim(fit), byrow = TRUE)
  dims <- match(names, dimension_names(latent_ndim(fit)))
  positions[, dims[!is.na(dims)]] <- as.matrix(expand.grid(axes))[, !is.na(dims)]
  variance <- map_to_data(fit, positions, numeric())$variance[, 1] + fit$noise$sd^2
  raster <- !identical(grDevices::dev.capabilities()$rasterImage, "no")
  graphics::image(
    axes[[1]],
    axes[[2]],
    matrix(log(variance), 100),
    col = grDevices::grey(seq(1, 0.68, length.out = 64)),
    add = TRUE,
    useRaster = raster
  )
}

#' @rdname plot.woodbury_ppca
#' @export
biplot.woodbury_ppca <- function(x, colour = NULL, dims = 1:2, ...) {
  x <- open_fit(x, "x")
  check_rule(length(dims) == 2, dims, "dims", "two dimensions")
  map <- latent_map(x, colour, NULL, dims)
  loadings <- stats::coef(x)[, dims, drop = FALSE]
  lengths <- sqrt(rowSums(loadings^2))
  longest <- utils::head(order(-lengths), min(15, sum(lengths > 0.01 * max(lengths))))
  tips <- loadings[longest, , drop = FALSE] * 0.9 * max(abs(map[1:2]), na.rm = TRUE) / max(lengths)
  draw_latent_map(x, map, 1.2 * tips, ...)
  graphics::arrows(0, 0, tips[, 1], tips[, 2], length = 0.07, col = ink$point, lwd = 1.3)
  sides <- ifelse(abs(tips[, 1]) > abs(tips[, 2]), 3 + sign(tips[, 1]), 2 + sign(tips[, 2]))
  graphics::text(tips, rownames(tips), pos = sides, offset = 0.25, cex = 0.8, xpd = NA)
  invisible(data.frame(column = rownames(loadings), loadings, row.names = NULL))
}

#' @rdname plot.woodbury_ppca
#' @export
biplot.woodbury_dual_ppca <- biplot.woodbury_ppca

#' @rdname plot.woodbury_ppca
#' @export
screeplot.woodbury_ppca <- function(x, ...) {
  x <- open_fit(x, "x")
  shares <- x$model$shares
  dims <- seq_along(shares)
  noise <- (1 - sum(shares)) / (min(length(x$model$standard$scale), x$model$count) - length(shares))
  draw_dimension_bars(shares, "Share of variance", ...)
  graphics::abline(h = noise, lty = 2, col = ink$point)
  graphics::legend(
    "topright",
    "Mean of the rest",
    lty = 2,
    col = ink$point,
    bty = "n",
    cex = 0.8
  )
  invisible(data.frame(dimension = dims, share = shares))
}

#' @rdname plot.woodbury_ppca
#' @export
screeplot.woodbury_dual_ppca <- screeplot.woodbury_ppca

draw_dimension_bars <- function(heights, label, ...) {
  dims <- seq_along(heights)
  open_panel(
    c(0.5, length(dims) + 0.5),
    c(0, 1.2 * heights),
    list(xlab = "Dimension", ylab = label, xaxt = "n"),
    ...
  )
  graphics::axis(1, dims, col = NA, col.ticks = ink$frame, cex.axis = 0.85)
  graphics::rect(dims - 0.35, 0, dims + 0.35, heights, col = ink$inner, border = ink$inner)
}
