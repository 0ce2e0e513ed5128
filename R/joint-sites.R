# Sweeps for several functions. Sites are made from the rows' marginals, the part is fitted to their
# cells, and so on until the marginals stay where they are.

most_joint_sweeps <- 200

# The `value`, `gradient` and `information` of the rows' likelihood at the `means` of their
# marginals `at`, or at first guesses. The means leave out the offsets.
score_sites <- function(form, data, at, ...) UseMethod("score_sites")

#' @export
score_sites.default <- function(form, data, at, ...) {
  rows <- c(data$outcomes, list(covariances = at$covariances, has_noise = !is.null(form$unit), ...))
  rows$means <- if (!is.null(at)) at$means + data$offsets
  score <- core(core_joint, form$likelihood, rows, "score")
  score$means <- at$means %||% (score$means - data$offsets)
  score
}

# The part's cells for some `sites`, as its rows.
cells_for <- function(form, data, sites) UseMethod("cells_for")

#' @export
cells_for.default <- function(form, data, sites) {
  split <- split_sites(form, data$sources, sites[c("means", "gradient", "information")])
  rows <- rbind(split$rows, form$anchors, sites$rows)
  as_cell_rows(
    if (is.null(rows)) split$cells else with_linear_rows(form, data$sources, split$cells, rows)
  )
}

# The `means` and `covariances` of the rows' functions, less the offsets, after a sweep.
site_marginals <- function(form, data, sites) UseMethod("site_marginals")

#' @export
site_marginals.default <- function(form, data, sites) {
  function_moments(form, data$sources, part_target(form), !form$is_mode)
}

# The part on new `cells`. It may "hold" its hyperparameters, "climb" on from them by the same
# method, or "search" afresh and `integrate` if that is asked. With `shifts` of the cells'
# responses, the mean's change under each adds to the posterior's variance.
refit_part <- function(part, cells, job, integrate = FALSE, shifts = NULL) {
  settings <- part$model$settings
  part$model$site_shifts <- shifts
  noise <- new_noise(1, list(), NULL)
  if (is.null(settings$compiled)) {
    part <- learn_linear(part$design, cells, settings, noise, NULL)
  } else if (job == "search") {
    settings$integrate <- integrate
    part <- learn_process(part$design, cells, settings, noise, NULL, settings$method)
  } else if (job == "climb" && any(part$model$covariance$free)) {
    resumed <- replace(settings, c("resumes", "integrate"), list(TRUE, FALSE))
    resumed$compiled$covariance <- part$model$covariance
    part <- learn_process(part$design, cells, resumed, noise, NULL, held_method(part))
    part$model$settings <- settings
  } else {
    part <- condition_on_rows(part, cells)
  }
  part$rows <- cells
  structure(part, class = c("woodbury_blr", "woodbury_fit"))
}

# The row and column of each entry of a symmetric matrix that is packed.
packed_pairs <- function(size) which(lower.tri(diag(size), TRUE), arr.ind = TRUE)

# Each row's product of a symmetric matrix, packed as its covariances are, and a vector.
packed_times <- function(packed, vectors) {
  pairs <- packed_pairs(ncol(vectors))
  result <- 0 * vectors
  for (k in seq_len(nrow(pairs))) {
    for (side in seq_len(1 + (pairs[k, 1] != pairs[k, 2]))) {
      to <- pairs[k, side]
      result[, to] <- result[, to] + packed[, k] * vectors[, pairs[k, 3 - side]]
    }
  }
  result
}

# What the `sites`' gradient loses when the means move so. A hazard with `moves` follows them.
site_pulls <- function(sites, moves) {
  if (is.null(sites$moves)) {
    return(packed_times(sites$information, moves))
  }
  followed <- multiply(sites$moves, multiply(sites$moves, sites$held * moves, TRUE))
  sites$held * (moves - followed)
}

# That share of the way between two sites.
sites_between <- function(from, to, step) {
  if (step < 1) {
    gradient <- from$gradient - site_pulls(from, to$means - from$means)
    to$gradient <- step * to$gradient + (1 - step) * gradient
    to$information <- step * to$information + (1 - step) * from$information
  }
  to
}

# A site with a slope and next to no curvature promises far more than its row can give, which a
# search would buy with a wild term. So there a site's peak is within this reach of the row's mean.
with_near_peaks <- function(form, sites) {
  reach <- rep(8 * function_units(form), each = nrow(sites$gradient))
  pairs <- packed_pairs(ncol(sites$gradient))
  own <- pairs[, 1] == pairs[, 2]
  sites$information[, own] <- pmax(sites$information[, own], abs(c(sites$gradient)) / reach)
  sites
}

# A `state` has a `form` and its `sites`. This fits the part to those, and adds the marginals `at`
# the rows and their `score`. Once it has its `evidence`, the marginals are its whole `mixture`'s.
# Beside the jobs of refit_part(), it may "extend" an `earlier` part by the rows.
sweep_sites <- function(state, data, job, integrate = FALSE) {
  form <- state$form
  sites <- if (job %in% c("hold", "extend")) state$sites else with_near_peaks(form, state$sites)
  cells <- cells_for(form, data, sites)
  form$parts[[1]] <- if (job == "extend") {
    earlier <- state$earlier
    extend_fit(replace(earlier, "rows", list(append_rows(earlier$rows, cells))), cells)
  } else {
    refit_part(form$parts[[1]], cells, job, integrate)
  }
  state$mixture <- if (job == "hold") state$mixture else mixture_of(form$parts[[1]])
  form$parts[[1]]$model$mixture <- NULL
  state[c("form", "change")] <- list(form, Inf)
  if (!is.null(state$evidence)) {
    form$parts[[1]]$model$mixture <- state$mixture
  }
  state$at <- site_marginals(form, data, state$sites)
  state$score <- score_sites(form, data, state$at)
  state
}

# How far a sweep moved the marginals' means: the `moves`, their `pulls`, and the `change` in log
# likelihood that they stand for.
sweep_moves <- function(before, after) {
  moves <- after$at$means - before$at$means
  pulls <- site_pulls(after$sites, moves)
  list(moves = moves, pulls = pulls, change = sum(moves * pulls) / 2)
}

settle_sites <- function(state, data, job, tolerance, most = most_joint_sweeps) {
  slack <- if (state$form$is_mode && is.null(state$form$anchors)) 1e-6 else 10
  sweep <- function(state, step) {
    trial <- replace(state, "sites", list(sites_between(state$sites, state$score, step)))
    trial <- sweep_sites(trial, data, job)
    loss <- state$score$value - trial$score$value
    trial$has_lost <- !isTRUE(loss < slack + 0.05 * (slack > 1) * abs(state$score$value))
    moved <- sweep_moves(state, trial)
    last <- state$moved
    trial$swings <- !is.null(last) && sum(moved$pulls * last$moves) < -last$change / 2
    change <- if (is.na(trial$score$value)) NA else moved$change / step^2
    replace(trial, c("moved", "moves", "change"), list(moved, moved$moves / step, change))
  }
  settle(replace(state, "moved", NULL), sweep, tolerance, most)
}
