# The automatic choice of a method.

# An exact fit to this many rows takes a few seconds; so does an exact GP-LVM, whose search takes
# twenty times the passes, to this many. Beyond, 100 points cover a map of two or three dimensions.
largest_exact <- 4000
largest_exact_latent <- 1500
latent_points <- 100

# A structure is used if a pass costs no more for each row than the largest exact fit's does.
most_operations_for_row <- 1.5e7

# A term on top of a layer whose rank is open gets as many knots as keep a pass to a few seconds.
most_knot_work <- 4e10
least_open_knots <- 150

# An approximation is reported if a finer one would move its means by this many posterior SDs. At
# that, a 95% interval of the exact width would cover 89%.
most_doubt <- 0.7

#' @export
method_for_rows.woodbury_auto <- function(method, count, structured) {
  # The rows of data in pieces are a sample of the `total`.
  if (!is.null(method$total)) {
    return(if (method$total > most_learning_rows) method else inducing())
  }
  if (inherits(structured, "woodbury_terms")) {
    return(structured)
  }
  is_cheap <- isTRUE(structured$operations <= most_operations_for_row * count)
  if (count <= largest_exact || is_cheap && !structured$is_open) {
    method$exact <- structured %||% new_method("exact")
    return(method)
  }
  if (!is_cheap) {
    return(method)
  }
  affordable <- max(least_open_knots, floor(sqrt(most_knot_work / count)))
  structured$knots <- min(structured$knots, affordable)
  if (8 * count * structured$cells < 1e9 * memory_limit()) {
    method$layered <- structured
  }
  method
}

#' @export
evidence_kind.woodbury_auto <- function(method) "approximation"

#' @export
check_size.woodbury_auto <- function(method, count, columns) {
  check_size(method$exact %||% method$layered %||% vecchia(), count, columns)
}

# The core chooses between these, once it has rough hyperparameters.
#' @export
search_settings.woodbury_auto <- function(method, design, covariance, rows) {
  method$terms <- search_settings(new_method("terms"))
  if (!is.null(method$exact)) {
    return(method)
  }
  method$vecchia <- vecchia()
  method$vecchia$nearest <- usual_nearest(covariance)
  method$vecchia$searched <- rep(1, length(covariance$products))
  method$inducing <- search_settings(inducing(), design, covariance, rows)
  method
}

#' @export
method_for_chunks.woodbury_auto <- function(method, needs_points) {
  if (needs_points) inducing() else method
}

#' @export
method_for_latent.woodbury_auto <- function(method, count, ndim) {
  exact <- count <= largest_exact_latent
  method_for_latent(if (exact) new_method("exact") else inducing(latent_points, TRUE), count, ndim)
}

# The method that the fit's rows call for, now that there are more, with the hyperparameters held.
planned_again <- function(fit) {
  rows <- active_rows(fit$rows)
  covariance <- fit$model$covariance
  covariance$parameters$held <- covariance$values
  covariance$free[] <- FALSE
  inputs <- kernel_inputs(covariance, rows)
  pools <- find_pools(fit$design, covariance, fit$noise, rows, inputs)
  structured <- structured_method(covariance, inputs, pools, fit$noise)
  method <- method_for_rows(fit$model$settings$method, solver_rows(rows, pools), structured)
  method <- search_settings(method$exact %||% method, fit$design, covariance, rows)
  if (is_exact(method) && is_exact(fit$model$method)) {
    return(as_method_value(c(method, is_new = TRUE)))
  }
  # The components of an integrated fit differ in these.
  method$terms$varying <- which(fit$model$covariance$free)
  rows$weights <- relative_precisions(fit$noise, rows)
  model <- list(
    covariance = covariance,
    method = method,
    likelihood = held_likelihood(fit)
  )
  found <- search_in_core(fit$design, rows, model, new_noise(1, list(), NULL), pools = pools)
  for (note in doubt_notes(found$method, covariance)) {
    warn(note)
  }
  as_method_value(c(found$method, is_new = TRUE))
}

# What an approximation found out about itself.
doubt_notes <- function(method, covariance) {
  c(
    if (isTRUE(method$doubt > most_doubt)) {
      paste0(
        "The approximation is coarse: a finer one would move the means by about ",
        signif(method$doubt, 2),
        " of their SDs. Try `inducing()` with more points, more `neighbours` in `predict()`, or ",
        "`method = \"exact\"`."
      )
    },
    if (length(method$missed) > 0) {
      paste0(
        "The residuals vary with ",
        ticked(unique(covariance$layout$name[method$missed])),
        ", which the fit all but ignores. Give it a term of its own."
      )
    }
  )
}
