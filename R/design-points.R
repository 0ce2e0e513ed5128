# An sf geometry as an input. Its source is a matrix of two coordinates and any height, and its
# prototype keeps the coordinate reference system, into which new points are transformed.

is_points <- function(prototype) inherits(prototype, "woodbury_points")

# Heights that are all 0 only fill a file format's third place, and are left out by default.
point_coordinates <- function(geometry, name, has_height = NULL) {
  check_installed("sf", paste0("to read the geometry `", name, "`"))
  types <- if (!inherits(geometry, "sfc_POINT")) {
    setdiff(as.character(sf::st_geometry_type(geometry)), "POINT")
  }
  if (length(types) > 0) {
    abort("`", name, "` must hold points, not ", quoted(types), ". Use `sf::st_centroid()`.")
  }
  is_spherical <- isTRUE(sf::st_is_longlat(geometry))
  names <- if (is_spherical) c("longitude", "latitude") else c("X", "Y")
  # A point's class says which coordinates it has. A measure, M, is no part of its place.
  has_z <- vapply(geometry, inherits, NA, c("XYZ", "XYZM"))
  coordinates <- matrix(
    vapply(geometry, `[`, numeric(3), 1:3),
    ncol = 3,
    byrow = TRUE,
    dimnames = list(NULL, c(names, "Z"))
  )
  coordinates[!has_z, 3] <- NA
  has_height <- has_height %||% any(coordinates[, 3] != 0, na.rm = TRUE)
  if (has_height && any(!has_z & !is.na(coordinates[, 1]))) {
    abort(
      "`",
      name,
      "` must have a Z in every point, since the fit uses heights. `sf::st_zm()` drops them."
    )
  }
  coordinates <- coordinates[, seq_len(2 + has_height), drop = FALSE]
  prototype <- structure(
    list(crs = sf::st_crs(geometry), is_spherical = is_spherical, has_height = has_height),
    class = "woodbury_points"
  )
  structure(coordinates, points = prototype)
}

# A bare matrix is taken to be in the training system.
conform_points <- function(column, prototype, name) {
  if (!inherits(column, "sfc")) {
    check_rule(
      is.numeric(column) && NCOL(column) == 2 + isTRUE(prototype$has_height),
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
  `attr<-`(point_coordinates(column, name, isTRUE(prototype$has_height)), "points", NULL)
}

# Longitude and latitude stand for their place on the sphere.
call_for_points <- function(name, column) {
  if (!isTRUE(attr(column, "points")$is_spherical)) {
    return(name)
  }
  place <- bquote(woodbury::lonlat(.(name)[, 1], .(name)[, 2]))
  if (ncol(column) == 2) place else bquote(cbind(.(place), Z = .(name)[, 3]))
}

as_geometry <- function(coordinates, prototype) {
  sf::st_geometry(sf::st_as_sf(
    as.data.frame(coordinates),
    coords = seq_len(ncol(coordinates)),
    crs = prototype$crs,
    na.fail = FALSE
  ))
}

# The name of the source that holds points, or NULL.
points_source <- function(design) {
  Find(function(name) is_points(design$prototypes[[name]]), names(design$prototypes))
}
