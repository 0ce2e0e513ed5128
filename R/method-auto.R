# What is asked of the automatic method. The choice itself is the core's (inference/plan.cpp).

# An exact GP-LVM on this many rows takes a few seconds. Beyond, 100 points cover a map of two or
# three dimensions.
largest_exact_latent <- 1500
latent_points <- 100

# An approximation is reported if a finer one would move its means by this many posterior SDs. At
# that, a 95% interval of the exact width would cover 89%.
most_uncertainty <- 0.7

#' @export
evidence_kind.woodbury_auto <- function(method) "approximation"

#' @export
search_settings.woodbury_auto <- function(method, design, covariance, rows) {
  method$nearest <- usual_nearest(covariance)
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
  # The components of an integrated fit differ in those that are `varying`.
  model <- list(
    covariance = covariance,
    varying = which(fit$model$covariance$free),
    method = search_settings(fit$model$settings$method, fit$design, covariance, rows),
    likelihood = held_likelihood(fit)
  )
  pools <- find_pools(fit$design, covariance, fit$noise, rows)
  rows$weights <- relative_precisions(fit$noise, rows)
  found <- search_in_core(fit$design, rows, model, new_noise(1, list(), NULL), NULL, pools, TRUE)
  for (note in uncertainty_notes(found, covariance)) {
    warn(note)
  }
  as_method_value(c(found[names(found) != "aliases"], is_new = TRUE))
}

# What an approximation found out about itself.
uncertainty_notes <- function(method, covariance) {
  c(
    if (isTRUE(method$doubt > most_uncertainty)) {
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
