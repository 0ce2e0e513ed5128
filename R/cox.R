# Cox's model: one function whose sites depend on all the rows, through the baseline hazard. What
# that hazard could take from the function is fitted with it, as further flat columns of the part
# (see likelihood/cox.h in the core).

entry_label <- ".entry"
# The hazard may move along this many directions. For as many linear columns that is exact.
most_hazard_moves <- 200
# Beside a kernel, so many strata each have a level among them.
most_strata_with_levels <- 30

has_hazard <- function(fit) identical(.subset2(fit, "model")$family, "cox")

# A fitter's form, with the arguments of any `strata()` taken out of its formula as `strata`.
with_strata <- function(form) {
  sum <- split_sum(right_side(form$formula))
  is_strata <- vapply(sum$parts, call_name, "") == "strata" & sum$signs == "+"
  if (form$family$name != "cox" || !any(is_strata)) {
    return(form)
  }
  columns <- unlist(lapply(sum$parts[is_strata], function(part) as.list(part)[-1]))
  if (!is.null(names(columns)) || length(columns) == 0) {
    abort("`strata()` must have columns for its arguments, and nothing else.")
  }
  form$family$strata <- columns
  form$formula <- with_right_side(
    form$formula,
    join_sum(sum$parts[!is_strata], sum$signs[!is_strata])
  )
  form
}

stratum_keys <- function(design, rows) {
  if (length(design$strata) == 0) {
    return(NULL)
  }
  each <- lapply(unname(rows$values[design$strata]), function(own) {
    if (is.factor(own)) as.character(own) else sprintf("%.15g", own)
  })
  do.call(paste, c(each, sep = ", "))
}

# The `strata`; each event's `time` and `stratum`, in order; and the rows as the core reads them.
#' @export
joint_outcomes.woodbury_cox <- function(form, design, rows) {
  limits <- rows$values[[limits_label]]
  keys <- stratum_keys(design, rows)
  strata <- unique(keys)
  stratum <- if (is.null(keys)) rep(1L, rows$count) else match(keys, strata)
  entries <- rows$values[[entry_label]]
  has_event <- is.finite(limits[, 2])
  events <- which(has_event)
  events <- events[order(stratum[events], limits[events, 1])]
  events <- events[c(TRUE, diff(stratum[events]) != 0 | diff(limits[events, 1]) != 0)]
  events <- list(strata = strata, time = limits[events, 1], stratum = stratum[events])
  c(
    events,
    list(
      rows = list(
        response = has_event + 0,
        weights = rows$weights,
        entry = events_until(events, stratum, entries %||% rep(-Inf, rows$count)),
        exit = events_until(events, stratum, limits[, 1]),
        times = length(events$time),
        openings = which(!duplicated(events$stratum))
      )
    )
  )
}

# How many of the `events`, through their strata in turn, are no later than each time in its own.
events_until <- function(events, strata, times) {
  if (length(events$strata) < 2) {
    return(findInterval(times, events$time))
  }
  # Ranks put all the strata on one line, exactly.
  all <- sort(unique(events$time))
  place <- function(strata, times) strata * (length(all) + 1) + findInterval(times, all)
  findInterval(place(strata, times), place(events$stratum, events$time))
}

# Sums over the risk sets then read memory in order.
in_fitting_order <- function(design, rows) {
  if (takes(design, "entry")) subset_rows(rows, order(rows$values[[design$response]])) else rows
}

# The directions that do not come from the linear columns. A kernel may take any shape, and its
# risk sets' means then change slowly with the events' rank.
hazard_trends <- function(form, outcomes) {
  stratum <- outcomes$stratum
  if (!form$has_kernel) {
    return(matrix(1, length(stratum), 1))
  }
  ranks <- (seq_along(stratum) - match(stratum, stratum) + 0.5) / tabulate(stratum)[stratum] - 0.5
  levels <- seq_len(form$levels)[-1]
  cbind(outer(ranks, 0:3, `^`), outer(stratum, levels, `==`))
}

# The form with the number of the hazard's `moves`, which stays as it is when the rows change.
with_hazard_moves <- function(form, design, rows) {
  own <- form$predictors[[1]]
  keys <- stratum_keys(design, rows)
  count <- length(unique(keys))
  form$levels <- if (count <= most_strata_with_levels) max(count, 1) else 1
  width <- if (length(own$basis$root) > 0 && is.null(own$basis$mixed)) {
    ncol(own$basis$root)
  } else {
    length(own$basis$kept)
  }
  form$moves <- min(width + if (form$has_kernel) 4 + form$levels else 1, most_hazard_moves)
  if (count > 1 && is.null(own$positions)) {
    columns <- column_matrix(linear_columns(design, rows))[, own$basis$kept, drop = FALSE]
    is_level <- colSums(columns != columns[match(keys, keys), , drop = FALSE]) == 0
    if (any(is_level)) {
      abort(
        ticked(design$linear$names[own$basis$kept][is_level]),
        " is constant within each stratum, so its effect cannot be told from the baseline hazards."
      )
    }
  }
  form
}

#' @export
flat_names.woodbury_cox <- function(form, design) {
  c(NextMethod(), rep("the baseline hazard", form$moves))
}

# The hazard's columns are zero until sites give them.
#' @export
data_sources.woodbury_cox <- function(form, data) {
  sources <- NextMethod()
  sources$own <- sources$flat
  sources$slots <- rep(1L, ncol(sources$flat) + form$moves)
  with_moves(sources, matrix(0, sources$count, form$moves))
}

with_moves <- function(sources, moves) replace(sources, "flat", list(cbind(sources$own, moves)))

#' @export
score_sites.woodbury_cox <- function(form, data, at, ...) {
  own <- data$values[[1]]
  means <- at$means %||% (0 * data$offsets)
  columns <- own$shrunk %||% own$flat
  rows <- list(
    mean = c(means + data$offsets),
    variance = at$covariances,
    columns = if (form$has_kernel) cbind(columns, means) else columns,
    trends = hazard_trends(form, data$outcomes),
    most = form$moves,
    ...
  )
  score <- core(core_joint, NULL, c(data$outcomes$rows, rows), "cox")
  for (name in intersect(c("gradient", "information"), names(score))) {
    dim(score[[name]]) <- dim(means)
  }
  scale <- list(least_size = 1, wall = 2, most_sd = 300, class_noise = Inf)
  # Sweeps may change the information, but the hazard's moves go with this one.
  score$held <- score$information
  c(score, list(means = means, covariances = at$covariances, scale = scale))
}

# The hazard's moves have the identity for their information, and no slope. Further rows make up
# what the cells leave of both.
#' @export
cells_for.woodbury_cox <- function(form, data, sites) {
  moves <- sites$moves
  data$sources <- with_moves(data$sources, moves)
  triangle <- linear_rows(list(moves), c(sites$gradient), c(sites$held))
  left <- diag(form$moves) - crossprod(triangle[, seq_len(form$moves), drop = FALSE])
  spectrum <- eigen(left, symmetric = TRUE)
  roots <- sqrt(pmax(spectrum$values, 1e-8))
  response <- -crossprod(spectrum$vectors, crossprod(moves, sites$gradient)) / roots
  places <- ncol(data$sources$own) + seq_len(form$moves)
  sites$rows <- placed_rows(
    form,
    data$sources,
    cbind(roots * t(spectrum$vectors), response),
    places
  )
  cells_for.default(form, data, sites)
}

# The hazard is found again for the means, but its uncertainty is part of the variances.
#' @export
site_marginals.woodbury_cox <- function(form, data, sites) {
  at <- function_moments(form, data$sources, part_target(form), FALSE)
  if (!form$is_mode) {
    moves <- sites$moves %||% score_sites(form, data, at)$moves
    at$covariances <- function_moments(
      form,
      with_moves(data$sources, moves),
      part_target(form)
    )$covariances
  }
  at
}

# The `baseline` at each event time: the cumulative `hazard`, and its logarithm's `moves` and the
# `variance` that those leave.
#' @export
finish_form.woodbury_cox <- function(form, data, state) {
  # The part's columns for the hazard are those of the sites' own point.
  found <- score_sites(form, data, state$sites[c("means", "covariances")], baseline = TRUE)
  found$variance <- pmax(found$variance - rowSums(found$moves^2), 0)
  if (form$has_kernel) {
    # A kernel's level is free, and has moved since, most of all in a mixture.
    at <- function_moments(form, data$sources, part_target(form), FALSE)
    found$hazard <- score_sites(form, data, c(at, state$at["covariances"]), baseline = TRUE)$hazard
  }
  form$baseline <- c(
    data$outcomes[c("strata", "time", "stratum")],
    found[c("hazard", "moves", "variance")]
  )
  form
}

# Only differences between rows can be told, so smooth terms are centred as linear ones are.
#' @export
level_target.woodbury_cox <- function(form, fit, target) {
  is_smooth <- c(logical(length(fit$design$linear$labels)), !as.logical(fit$model$term_is_grouped))
  if (is.null(target$moved) && !isTRUE(target$is_raw)) {
    target$averaged <- target$averaged - target$constant * is_smooth
  }
  target
}
