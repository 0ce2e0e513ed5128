# The sparse latent solver, for a sum of terms. Each has a form: weights on the levels of its
# groups, on a grid or on both; or its values at nodes, or on a panel of sites by times. Only the
# automatic method gives grids, nodes and panels.

node_forms <- function(method) Filter(function(form) !is.null(form$nodes), method$forms)
panel_forms <- function(method) Filter(function(form) !is.null(form$sites), method$forms)
count_sparse_forms <- function(method) length(node_forms(method)) + length(panel_forms(method))

#' @export
format.woodbury_terms <- function(x, ...) {
  on_nodes <- function(form) {
    kind <- if (form$is_chain) "a Markov chain on" else "latent Vecchia on"
    paste(kind, counted(nrow(form$nodes), "node"))
  }
  on_panel <- function(form) {
    paste(
      "a Markov chain of",
      counted(nrow(form$sites), "site"),
      "by",
      counted(length(form$times), "time")
    )
  }
  grid <- paste0(if (x$has_splines) "splines ", "on a grid of ", counted(x$nodes, "node"))
  parts <- c(
    if (x$has_splines || x$nodes > 0 && !x$has_groups) grid,
    vapply(node_forms(x), on_nodes, ""),
    vapply(panel_forms(x), on_panel, "")
  )
  if (length(parts) == 0) {
    return("exact, by a sparse factor")
  }
  paste0(
    if (is_exact(x)) "exact, ",
    paste(parts, collapse = " and "),
    if (x$has_groups) ", with a sparse factor for the groups"
  )
}

#' @export
evidence_kind.woodbury_terms <- function(method) {
  errors <- vapply(node_forms(method), `[[`, 0, "error")
  if (method$has_splines || any(errors > 0)) "approximation" else "exact"
}

# Splines and chains are refined until the evidence is expected to be within half a log unit.
#' @export
compared_as.woodbury_terms <- function(method) {
  if (all(vapply(node_forms(method), `[[`, NA, "is_chain"))) "exact" else "approximation"
}

#' @export
cells_for_paths.woodbury_terms <- function(method, fit, target) {
  method$nodes + 100 + count_sparse_forms(method) * (350 + 2 * target$draws)
}

#' @export
keeps_rows.woodbury_terms <- function(method) method$has_groups || count_sparse_forms(method) > 0

#' @export
sums_serve_any_kernel.woodbury_terms <- function(method) !keeps_rows(method)

# Grids are chosen again once new rows double them, or the rows that they were fine enough for.
#' @export
method_for_more_rows.woodbury_terms <- function(method, fit, added) {
  if (count_sparse_forms(method) > 0) {
    return(planned_again(fit))
  }
  if (method$nodes == 0) {
    return(method)
  }
  covariance <- fit$model$covariance
  grow <- function() {
    core(core_grow_forms, covariance, method$forms, kernel_inputs(covariance, added))
  }
  method$planned <- method$planned %||% c(rows = fit$model$count, nodes = method$nodes)
  grown <- if (is.null(fit$rows)) {
    grow()
  } else {
    tryCatch(grow(), woodbury_error = function(error) list(nodes = Inf))
  }
  sizes <- c(if (method$has_splines) fit$model$count + added$count else 0, grown$nodes)
  if (!is.null(fit$rows) && any(sizes > 2 * method$planned)) {
    return(planned_again(fit))
  }
  replace(method, names(grown), grown)
}

# Sums that are not pooled serve for any level of noise.
#' @export
sums_of_rows.woodbury_terms <- function(method, fit, rows) {
  condition_in_core(fit, rows, known = list())$posterior$sums
}

#' @export
add_sums.woodbury_terms <- function(method, fit, first, second) {
  core(core_term_sums, fit$model$covariance, first, second)
}

#' @export
finish_from_sums.woodbury_terms <- function(method, fit, sums, learn) {
  if (is.null(learn)) {
    none <- matrix(0, 0, length(fit$model$covariance$layout$owner))
    grown <- core(core_grow_forms, fit$model$covariance, sums$forms, none)
    fit$model$method[names(grown)] <- grown
    return(condition_on_sums(fit, sums))
  }
  method[c("sums", "values", "noise_sd")] <- list(
    sums,
    fit$model$covariance$values,
    as.double(fit$noise$sd)
  )
  learn(method)
}
