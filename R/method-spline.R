# The spline basis, which only the automatic method chooses.

#' @export
format.woodbury_spline <- function(x, ...) paste("splines on a grid of", counted(x$nodes, "node"))

#' @export
evidence_kind.woodbury_spline <- function(method) "approximation"
