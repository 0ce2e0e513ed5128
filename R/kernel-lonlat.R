#' Longitude and latitude as a kernel's input
#'
#' Gives points on a sphere of radius \eqn{R} = 6371 km, as \eqn{R(\cos\phi\cos\lambda,
#' \cos\phi\sin\lambda, \sin\phi)}{R (cos(lat) cos(lon), cos(lat) sin(lon), sin(lat))}. Inside a
#' kernel the three coordinates share one length scale, in km, so distance is the chord through
#' the sphere. Unlike the great-circle distance, that keeps every kernel valid; the two differ by
#' 0.1% at 1000 km.
#'
#' @param lon,lat Numeric vectors, in degrees. Longitudes wrap.
#' @return A matrix with three columns.
#' @references Gneiting, T. (2013). Strictly and non-strictly positive definite functions on
#'   spheres. *Bernoulli*, 19(4), 1327--1349.
#' @examples
#' fit <- gpr(depth ~ k_matern(lonlat(long, lat)), quakes[1:200, ])
#' hyperparameters(fit)
#' @export
lonlat <- function(lon, lat) {
  check_rule(is.numeric(lon) || is_all_missing(lon), lon, "lon", "numeric")
  check_rule(is.numeric(lat) || is_all_missing(lat), lat, "lat", "numeric")
  check_rule(length(lon) == length(lat), lat, "lat", "as long as `lon`")
  check_rule(!any(is.infinite(lon)), Inf, "lon", "finite")
  # The slack lets a derivative be taken at a pole.
  outside <- lat[which(abs(lat) > 90.001)]
  check_rule(length(outside) == 0, outside, "lat", "between -90 and 90 degrees")
  ring <- cospi(lat / 180)
  6371 * cbind(x = ring * cospi(lon / 180), y = ring * sinpi(lon / 180), z = sinpi(lat / 180))
}
