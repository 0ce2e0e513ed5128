# The automatic choice of a method.

# An exact fit to this many rows takes a few seconds; so does an exact GP-LVM, whose search takes
# twenty times the passes, to this many. Beyond, 100 points cover a map of two or three dimensions.
largest_exact <- 4000
largest_exact_latent <- 1500
latent_points <- 100

# A structure is used if a pass costs no more for each row than the largest exact fit's does.
most_seconds_for_row <- 3e-4

#' @export
method_for_rows.woodbury_auto <- function(method, count, structured) {
  if (count <= largest_exact) {
    return(structured %||% new_method("exact"))
  }
  if (is.null(structured) || isTRUE(structured$seconds > most_seconds_for_row * count)) {
    return(method)
  }
  if (!isTRUE(structured$is_open)) {
    return(structured)
  }
  method$layered <- structured
  method
}

#' @export
evidence_kind.woodbury_auto <- function(method) "approximation"

# The core chooses between these, once it has rough hyperparameters.
#' @export
search_settings.woodbury_auto <- function(method, design, covariance, rows) {
  method$vecchia <- vecchia()
  method$inducing <- search_settings(inducing(), design, covariance, rows)
  method
}

#' @export
method_for_chunks.woodbury_auto <- function(method) inducing()

#' @export
method_for_latent.woodbury_auto <- function(method, count, ndim) {
  exact <- count <= largest_exact_latent
  method_for_latent(if (exact) new_method("exact") else inducing(latent_points, TRUE), count, ndim)
}
