#' Space by time
#'
#' A product such as `k_matern(east, north) * k_matern(day, nu = 1 / 2)` is a field that changes
#' through time. The first factor may be any kernel, [k_graph()] for areas too. Other terms add on
#' top, under every family.
#'
#' @section Method:
#' If places repeat and the kernel in time is Matern, with `nu` of 1/2, 3/2 or 5/2, a Kalman filter
#' over all the sites is exact. Readings may be missing, times uneven, and stations may come and go.
#' Its cost is linear in the times and cubic in the sites, and `nu = 3 / 2` costs about four times
#' what 1/2 does. Maps and forecasts for any place and day are exact too. With `nu = 1 / 2`, sites
#' and areas take a sparse factor where that is cheaper, as it is beside curves and groups. That is
#' exact too. Many groups that cross the sites and times at random make either method slow.
#'
#' Readings that never repeat a place, as from a ship or a satellite, get the approximations of
#' [gpr()], which test their own error. `print()` names the method.
#' @references Sarkka, S., Solin, A. and Hartikainen, J. (2013). Spatiotemporal learning via
#'   infinite-dimensional Bayesian filtering and smoothing. *IEEE Signal Processing Magazine*,
#'   30(4), 51--61.
#' @concept spatio-temporal model
#' @concept Kalman filter
#' @examples
#' set.seed(1)
#' readings <- merge(data.frame(east = runif(15), north = runif(15)), data.frame(day = 1:100))
#' readings$y <- with(readings, sin(4 * east + day / 5) + north) + rnorm(1500, sd = 0.2)
#' fit <- gpr(y ~ k_matern(east, north) * k_matern(day, nu = 3 / 2), readings)
#' predict(fit, data.frame(east = 0.5, north = 0.5, day = 101:103), interval = "prediction")
#' @name woodbury-space-time
NULL
