# The solver for a sum of terms, each of which is weights on the levels of its groups, on a grid of
# nodes, or on both. Only the automatic method gives it grids.

# A row's cost grows with the square of its effects.
most_effects_in_row <- 60

# Whether the kernel is a sum of groups, each times at most one linear leaf.
is_sum_of_effects <- function(covariance) {
  types <- character()
  for (leaf in covariance$leaves) {
    if (leaf$profile != "same" && leaf$profile != "linear") {
      return(FALSE)
    }
    types <- c(types, leaf$type)
  }
  linear <- lapply(covariance$products, function(own) own[types[own] %in% c("linear", "effects")])
  widths <- vapply(covariance$leaves[unlist(linear)], function(leaf) length(leaf$columns), 0L)
  any(types == "group") &&
    all(lengths(linear) <= 1) &&
    sum(widths, lengths(linear) == 0) <= most_effects_in_row
}

effects_method <- function() {
  new_method("terms", nodes = 0L, has_splines = FALSE, has_groups = TRUE)
}

#' @export
format.woodbury_terms <- function(x, ...) {
  grid <- paste("on a grid of", counted(x$nodes, "node"))
  if (x$has_splines) {
    paste0("splines ", grid, if (x$has_groups) ", with a sparse factor for the groups")
  } else {
    paste("exact,", if (x$has_groups || x$nodes == 0) "by a sparse factor" else grid)
  }
}

#' @export
evidence_kind.woodbury_terms <- function(method) {
  if (method$has_splines) "approximation" else "exact"
}

# Splines are refined until the evidence is expected to be within half a log unit.
#' @export
compared_as.woodbury_terms <- function(method) "exact"

#' @export
check_size.woodbury_terms <- function(method, count, columns) {
  check_memory(
    16 * method$nodes^2 + count * (4 * columns + 30),
    paste("This fit to", counted(count, "row")),
    if (method$has_groups) "Use fewer rows" else "Use `data_chunks()`"
  )
}

# Only the core finds out how far the factor fills in.
#' @export
search_settings.woodbury_terms <- function(method, design, covariance, rows) {
  method$most_cells <- memory_limit() * 1e9 / 8
  method
}

#' @export
cells_for_paths.woodbury_terms <- function(method, fit, target) method$nodes + 100

#' @export
keeps_rows.woodbury_terms <- function(method) method$has_groups

# Grids are chosen again once new rows double them, or the rows that they were fine enough for.
#' @export
method_for_more_rows.woodbury_terms <- function(method, fit, added) {
  method <- search_settings(method)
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
  condition_in_core(fit, rows, "posterior", known = list())$posterior$sums
}

#' @export
add_sums.woodbury_terms <- function(method, fit, first, second) {
  core(core_term_sums, fit$model$covariance, first, second)
}

#' @export
finish_from_sums.woodbury_terms <- function(method, fit, sums, learn) {
  method[c("sums", "values", "noise_sd")] <- list(
    sums,
    fit$model$covariance$values,
    as.double(fit$noise$sd)
  )
  learn(method)
}
