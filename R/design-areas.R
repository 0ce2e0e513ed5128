# An sf geometry of polygons as the levels of a term. Its source is each row's place among the
# distinct shapes, and its prototype keeps those shapes' `keys`.

is_polygons <- function(geometry) {
  is_area <- function(shape) inherits(shape, c("POLYGON", "MULTIPOLYGON"))
  inherits(geometry, "sfc") &&
    length(geometry) > 0 &&
    is_area(geometry[[1]]) &&
    all(vapply(geometry, is_area, NA))
}

# The polygons of an sf object, or NULL.
areas_of <- function(data) {
  geometry <- if (inherits(data, "sf")) .subset2(data, attr(data, "sf_column"))
  if (is_polygons(geometry)) geometry
}

area_keys <- function(geometry) {
  key <- function(shape) {
    numbers <- unlist(shape)
    sprintf("%d %.13g %.13g", length(numbers), sum(numbers), sum(numbers * seq_along(numbers)))
  }
  vapply(geometry, key, "")
}

area_places <- function(geometry, name) {
  keys <- area_keys(geometry)
  prototype <- structure(list(keys = unique(keys)), class = "woodbury_areas")
  structure(match(keys, prototype$keys), points = prototype)
}

conform_areas <- function(column, prototype, name) {
  if (!inherits(column, "sfc")) {
    return(column)
  }
  places <- match(area_keys(column), prototype$keys)
  if (anyNA(places)) {
    abort(
      "`",
      name,
      "` must hold the polygons that were fitted, in their system, but has another in row ",
      listing(which(is.na(places))),
      "."
    )
  }
  places
}

# For each distinct shape, the others that it touches.
touching_areas <- function(geometry, name) {
  if (!is_polygons(geometry)) {
    abort("`k_graph()` must have `neighbours`, unless `", name, "` is an sf geometry of polygons.")
  }
  check_installed("sf", "to find which areas touch")
  # Whether shapes meet is the same in any system, and the plane takes invalid ones.
  shapes <- sf::st_set_crs(geometry[!duplicated(area_keys(geometry))], NA)
  lapply(sf::st_intersects(shapes), identity)
}
