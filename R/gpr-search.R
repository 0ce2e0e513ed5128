# Finding the hyperparameters with few full-size passes: many starts on a small subset, where a
# pass is nearly free, and then the best few on growing ones.

# Rows spread evenly over the response's ranks, so that the choice does not depend on row order.
spread_rows <- function(data, size) {
  keys <- c(
    list(data$response),
    lapply(seq_len(min(ncol(data$inputs), 5)), function(j) data$inputs[, j])
  )
  do.call(order, keys)[evenly_spaced(length(data$response), size)]
}

spread_subset <- function(data, size) {
  if (size >= length(data$response)) {
    data
  } else {
    with_mean_identified(lapply(data, take_rows, spread_rows(data, size)))
  }
}

pilot_size <- function(space, count) {
  size <- if (length(space$covariance$leaves) > 1) {
    500
  } else {
    max(250, min(500, 25 * length(space$lower)))
  }
  if (count < 1.3 * size) count else size
}

all_starts <- function(space, data, count) {
  recipes <- start_recipes(space$covariance, space$scales, count)
  periods <- period_candidates(space$covariance, space$range, data$inputs, data$response)
  options <- max(1, lengths(periods$values))
  # With several periods to find, each starts from a different peak.
  pick <- function(option) {
    values <- vapply(
      seq_along(periods$values),
      function(k) {
        own <- periods$values[[k]]
        own[(option + k - 2) %% length(own) + 1]
      },
      0
    )
    list(positions = periods$positions, values = values)
  }
  starts <- lapply(recipes, start_from, space = space, periods = pick(1))
  for (option in seq_len(options)[-1]) {
    starts <- c(starts, lapply(recipes[1:2], start_from, space = space, periods = pick(option)))
  }
  unique(starts)
}

# Climbs from each start, and returns the distinct maxima, best first. A climb that comes within
# reach of a known maximum is given up.
climb_from <- function(objective, space, starts, tolerance) {
  found <- list()
  is_known <- function(at, score) {
    any(vapply(
      found,
      function(known) {
        gap <- at - known$at
        drop <- known$value - score$value
        drop > -tolerance &&
          drop < 2 &&
          sum(gap * (known$information %*% gap)) < 4 &&
          sum(gap * (score$information %*% gap)) < 4
      },
      NA
    ))
  }
  for (start in starts) {
    result <- maximise_newton(objective, start, space$lower, space$upper, tolerance, 60, is_known)
    if (is.finite(result$value) && !is_known(result$at, result)) found <- c(found, list(result))
  }
  if (length(found) == 0) {
    abort_unfactorised()
  }
  # Maxima that tie keep the order of their starts, whatever the rounding.
  values <- vapply(found, `[[`, 0, "value")
  found[order(-pmin(values, max(values) - tolerance))]
}

abort_unfactorised <- function() {
  abort(
    "The covariance matrix could not be factorised at any starting value. Check the ",
    "hyperparameters that are given."
  )
}

# Those that more data might yet favour.
contenders <- function(found, most) {
  values <- vapply(found, `[[`, 0, "value")
  lapply(utils::head(found[values > values[1] - 8], most), `[[`, "at")
}

pilot_search <- function(space, data) {
  size <- pilot_size(space, length(data$response))
  climb_from(
    exact_objective(space, spread_subset(data, size)),
    space,
    all_starts(space, data, size),
    0.02
  )
}

# A subset cannot see structure finer than its own spacing, and takes it for noise. Vecchia's
# likelihood sees it cheaply, so a short start is tried there. NULL unless that clearly wins.
finer_start <- function(space, data, best) {
  count <- length(data$response)
  dimensions <- max(1, sum(space$scales$columns$range > 0))
  if (
    count <= pilot_size(space, count) ||
      dimensions > 3 ||
      !any(space$scales$spatial & space$covariance$free)
  ) {
    return(NULL)
  }
  spacing <- 10 * count^(-1 / dimensions)
  several <- has_several_scales(space$covariance, space$scales)
  terms <- length(space$covariance$products)
  short <- start_from(
    space,
    if (several) c(1, spacing^(1 / max(terms - 1, 1)), 0.5, 0.1) else c(spacing, 1, 1, 0.1)
  )
  short <- with_periods_of(space, short, best)
  sets <- conditioning_sets(space, data, short, 15, 1500, scrambled_order(data))
  objective <- vecchia_objective(space, data, sets)
  found <- lapply(list(best, short), function(start) {
    maximise_newton(objective, start, space$lower, space$upper, 0.5, 20)
  })
  if (found[[2]]$value > found[[1]]$value + 5) found[[2]]$at
}

with_periods_of <- function(space, start, known) {
  periods <- which(space$covariance$parameters$parameter[space$covariance$free] == "period")
  replace(start, periods, known[periods])
}

# Nearly as good as the maximin order, and free. Counts from 0.
scrambled_order <- function(data) {
  ranked <- order(data$response, data$inputs[, 1])
  ranked[order(scrambled(seq_along(ranked)))] - 1L
}

conditioning_sets <- function(space, data, at, neighbours, terms, order = integer()) {
  core(core_condition_in_order, decode(space, at)$covariance, data$inputs, neighbours, terms, order)
}

# Up to this many rows, passes are cheap enough to follow several maxima.
cheap_size <- 1200

# An input that a subset found useless has a length scale so long that the gradient is flat there.
# A fresh start gives such inputs a second hearing on more rows. NULL if there are none.
second_hearing <- function(space, at) {
  free <- space$covariance$free
  spatial <- which(space$scales$spatial[free])
  if (any(at[spatial] > log(20 * space$scales$typical[free][spatial]))) {
    with_periods_of(
      space,
      start_from(space, start_recipes(space$covariance, space$scales, Inf)[[1]]),
      at
    )
  }
}

# Maxima that disagree on which inputs matter are different models, and the evidence can favour the
# one that predicts worse when neither is true (Bachoc 2013). So leave-one-out decides between them.
best_predicting <- function(space, data, found) {
  found <- Filter(function(maximum) maximum$value > found[[1]]$value - 20, found)
  if (length(found) == 1) {
    return(found)
  }
  density_at <- objective_for(space, data, function(covariance, data) {
    lower <- core(core_exact_factor, covariance, data, NULL)
    posterior <- c(
      core(core_solve_gls, lower, data$mean_columns, data$response),
      list(lower = lower)
    )
    precisions <- pmax(core(core_leave_one_out_precisions, posterior), 1e-10 / diag(lower)^2)
    list(value = sum(log(precisions) - posterior$weights^2 / precisions) / 2)
  })
  densities <- vapply(found, function(maximum) density_at(maximum$at)$value, 0)
  found[if (max(densities) > densities[1] + 2) which.max(densities) else 1]
}

search_exact <- function(space, data, shape) {
  count <- length(data$response)
  found <- pilot_search(space, data)
  finer <- finer_start(space, data, found[[1]]$at)
  pilot <- pilot_size(space, count)
  sizes <- round(count / 2^(8:0))
  sizes <- sizes[sizes > 1.3 * pilot & (sizes < count | count <= cheap_size)]
  for (size in sizes) {
    starts <- contenders(found, if (size <= cheap_size) 3 else 1)
    rival <- if (size == max(0, sizes[sizes <= cheap_size])) second_hearing(space, starts[[1]])
    if (!is.null(rival)) {
      starts <- c(starts, list(rival))
    }
    if (size == count && length(starts) == 1) {
      break
    }
    subset <- spread_subset(data, size)
    found <- climb_from(exact_objective(space, subset), space, starts, 0.2)
    if (!is.null(rival)) found <- best_predicting(space, subset, found)
  }
  start <- found[[1]]$at
  if (!is.null(finer)) {
    value_at <- function(at) max(exact_objective(space, data, FALSE)(at)$value, -Inf, na.rm = TRUE)
    if (value_at(finer) > value_at(start)) start <- finer
  }
  final_search(space, data, shape, start, function(data) exact_objective(space, data))
}

# A start for the approximations, from a few thousand terms of Vecchia's likelihood.
local_start <- function(space, data) {
  count <- length(data$response)
  found <- pilot_search(space, data)
  if (count <= pilot_size(space, count)) {
    return(found[[1]]$at)
  }
  starts <- c(contenders(found, 2), list(finer_start(space, data, found[[1]]$at)))
  order <- scrambled_order(data)
  climbed <- lapply(Filter(Negate(is.null), starts), function(start) {
    objective <- vecchia_objective(
      space,
      data,
      conditioning_sets(space, data, start, 20, 4000, order)
    )
    maximise_newton(objective, start, space$lower, space$upper, 0.5, 30)
  })
  climbed[[which.max(vapply(climbed, `[[`, 0, "value"))]]$at
}

# Whether the shape of the kernel's distance differs enough to need a new ordering.
distance_changed <- function(space, before, after) {
  is_sd <- space$covariance$parameters$parameter == "sd" & length(space$covariance$products) > 1
  clipped <- function(at) log(pmin(decode(space, at)$covariance$values, 30 * space$scales$typical))
  change <- (clipped(after) - clipped(before))[space$scales$spatial | is_sd]
  length(change) > 1 && diff(range(change)) > 0.5
}

search_vecchia <- function(space, data, shape, start, neighbours) {
  count <- length(data$response)
  sets <- conditioning_sets(space, data, start, neighbours, min(count, 15000))
  settled <- maximise_newton(
    vecchia_objective(space, data, sets),
    start,
    space$lower,
    space$upper,
    0.5,
    30
  )$at
  order <- if (distance_changed(space, start, settled)) integer() else sets$order
  sets <- conditioning_sets(space, data, settled, neighbours, count, order)
  found <- final_search(space, data, shape, settled, function(data) {
    vecchia_objective(space, data, sets)
  })
  c(found, list(sets = sets))
}
