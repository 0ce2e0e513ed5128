# Maps of polygons, each in the colour of its own row's prediction.

# The `shapes` and the `data` to predict them from: the new data's, or else the fit's. NULL if those
# are not polygons.
map_areas <- function(fit, newdata) {
  if (!is.null(newdata)) {
    shapes <- areas_of(newdata)
    return(if (!is.null(shapes)) list(shapes = shapes, data = newdata))
  }
  if (!is.null(fit$areas)) {
    check_installed("sf", "to draw areas")
    # Areas that are the only input are all drawn, with or without data.
    sources <- sources_of(fit$design, input_labels(fit$design))
    if (length(sources) == 1 && inherits(fit$design$prototypes[[sources]], "woodbury_areas")) {
      shapes <- fit$areas[!duplicated(area_keys(fit$areas))]
      places <- stats::setNames(list(seq_along(shapes)), sources)
      return(list(shapes = shapes, data = new_frame(places, seq_along(shapes))))
    }
    # Rows that were added later have none.
    rows <- subset_rows(fit$rows, row_index(fit$rows) <= length(fit$areas))
    columns <- source_columns(rows, sources_of(fit$design, input_labels(fit$design)))
    list(shapes = fit$areas[row_index(rows)], data = new_frame(columns, seq_len(rows$count)))
  }
}

plot_areas <- function(fit, space, level, ...) {
  shapes <- space$areas$shapes
  if (anyDuplicated(shapes)) {
    abort(
      "A map has one value for each area, but these repeat. Give `newdata` with a row for each."
    )
  }
  cells <- structure(data.frame(area = seq_along(shapes)), data = space$areas$data)
  if (gives_probabilities(fit$model$family)) {
    probabilities <- stats::predict(fit, space$areas$data)
    local_panels(ncol(probabilities))
    for (class in colnames(probabilities)) {
      draw_areas(shapes, probabilities[, class], "mean", paste("Probability of", class), ...)
    }
    return(data.frame(
      area = cells$area,
      class = as_classes(fit$design, c(col(probabilities))),
      mean = c(probabilities)
    ))
  }
  map <- bands_over(fit, space, cells, level, NULL, has_exact_sites(fit$model$family))
  local_panels(2)
  draw_areas(shapes, map$mean, "mean", response_label(fit, space, "Mean of "), ...)
  draw_areas(shapes, map$sd, "sd", "Epistemic SD", ...)
  map
}

draw_areas <- function(shapes, values, field, title, ...) {
  saved <- graphics::par(mar = pmax(graphics::par("mar"), c(0, 0, 0, 3.6)))
  on.exit(graphics::par(saved))
  box <- sf::st_bbox(shapes)
  is_degrees <- isTRUE(sf::st_is_longlat(shapes))
  labels <- if (is_degrees) c("longitude", "latitude") else c("X", "Y")
  defaults <- list(xlab = labels[1], ylab = labels[2], main = title, las = 0)
  defaults$asp <- if (is_degrees) aspect_of_degrees(box[c(2, 4)]) else 1
  open_panel(box[c(1, 3)], box[c(2, 4)], defaults, ...)
  colours <- map_colours(values, field)
  plot(
    shapes,
    col = colours,
    border = if (length(shapes) > 1000) colours else ink$frame,
    lwd = 0.4,
    add = TRUE
  )
}
