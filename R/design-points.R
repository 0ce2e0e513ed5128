# An sf geometry as an input. Its source is a matrix of two coordinates, and its prototype keeps the
# coordinate reference system, into which new points are transformed.

is_points <- function(prototype) inherits(prototype, "woodbury_points")

point_coordinates <- function(geometry, name) {
  check_installed("sf", paste0("to read the geometry `", name, "`"))
  types <- if (!inherits(geometry, "sfc_POINT")) {
    setdiff(as.character(sf::st_geometry_type(geometry)), "POINT")
  }
  if (length(types) > 0) {
    abort("`", name, "` must hold points, not ", quoted(types), ". Use `sf::st_centroid()`.")
  }
  is_spherical <- isTRUE(sf::st_is_longlat(geometry))
  names <- if (is_spherical) c("longitude", "latitude") else c("X", "Y")
  coordinates <- matrix(
    vapply(geometry, `[`, numeric(2), 1:2),
    ncol = 2,
    byrow = TRUE,
    dimnames = list(NULL, names)
  )
  prototype <- structure(
    list(crs = sf::st_crs(geometry), is_spherical = is_spherical),
    class = "woodbury_points"
  )
  structure(coordinates, points = prototype)
}

# A bare matrix is taken to be in the training system.
conform_points <- function(column, prototype, name) {
  if (!inherits(column, "sfc")) {
    check_rule(
      is.numeric(column) && NCOL(column) == 2,
      column,
      name,
      "an sf geometry, as it was in training"
    )
    return(column)
  }
  check_installed("sf", paste0("to read the geometry `", name, "`"))
  is_missing <- c(training = is.na(prototype$crs), `the new data` = is.na(sf::st_crs(column)))
  if (sum(is_missing) == 1) {
    abort(
      "`",
      name,
      "` has no CRS in ",
      names(which(is_missing)),
      ", so the two cannot be matched. Set it with `sf::st_set_crs()`."
    )
  }
  if (sf::st_crs(column) != prototype$crs && length(column) > 0) {
    column <- sf::st_transform(column, prototype$crs)
  }
  `attr<-`(point_coordinates(column, name), "points", NULL)
}

# Longitude and latitude stand for their place on the sphere.
call_for_points <- function(name, column) {
  if (isTRUE(attr(column, "points")$is_spherical)) {
    bquote(woodbury::lonlat(.(name)[, 1], .(name)[, 2]))
  } else {
    name
  }
}

as_geometry <- function(coordinates, prototype) {
  sf::st_geometry(sf::st_as_sf(
    as.data.frame(coordinates),
    coords = 1:2,
    crs = prototype$crs,
    na.fail = FALSE
  ))
}

# The name of the source that holds points, or NULL.
points_source <- function(design) {
  Find(function(name) is_points(design$prototypes[[name]]), names(design$prototypes))
}
