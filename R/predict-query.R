# What is asked of a fit, and the predictive distribution that answers it.

# A query has the complete `rows`, which of all the rows they are (`known`), the `names` of all, the
# `target`, whether it is on the scale of the `link` and, if it `is_noisy`, the `noise` variances.
# It may have `sums` of the rows, which the `names` are then of, and a `transform` to undo.
new_query <- function(fit, newdata, asked, plan = plan_query(fit, asked)) {
  target <- plan$target
  noisy <- plan$is_noisy
  query <- query_rows(fit, newdata, plan, asked$weights)
  if (!is.null(asked$also) && !is.null(newdata)) {
    query$rows <- read_response(fit$design, query$rows)
  } else if (noisy && !is.null(newdata) && is.null(asked$weights) && has_trials(fit$design)) {
    query$rows$weights <- new_trials(fit$design, newdata)[row_index(query$rows)]
  }
  if (!is.null(asked$deriv)) {
    target <- differentiate_target(fit, target, query$rows, asked$deriv, target$available)
  }
  query$target <- target
  query <- c(query, plan[c("link", "is_noisy", "is_original")])
  if (!is.null(asked$combine)) {
    query <- with_sums(query, asked$combine, fit, newdata)
  }
  if (has_responses(fit)) query else with_noise_and_scale(fit, query)
}

# The part of a query that does not depend on the new data.
plan_query <- function(fit, asked) {
  target <- choose_target(fit, asked$terms, asked$exclude)
  if (!has_exact_sites(fit$model$family) || !is.null(fit$design$power)) {
    check_scale(fit, asked, target)
  }
  is_original <- !is.null(asked$scale) && is_original_scale(asked, target)
  noisy <- needs_noise(fit, asked, is_original)
  # The mean is then the main function, whatever the others are.
  asked$link <- isTRUE(asked$link) || !noisy && is_joint(fit) && has_identity_link(fit)
  labels <- target$available <- query_labels(fit, target, asked)
  if (!is.null(asked$neighbours)) {
    target$neighbours <- check_neighbours(asked$neighbours)
  }
  needed <- if (noisy) unique(c(labels, noise_labels(fit$noise), asked$also)) else labels
  list(
    target = target,
    link = asked$link,
    is_noisy = noisy,
    is_original = is_original,
    needed = needed,
    reading = reading_of(fit$design, needed)
  )
}

# Where a transformation is undone, even the mean depends on the noise.
needs_noise <- function(fit, asked, is_original) {
  undoes_power <- !is.null(fit$design$power) && !isTRUE(asked$link)
  (asked$noisy || is_original || undoes_power) && is.null(asked$deriv)
}

# The variables that a target reads. A response reads those of every function.
query_labels <- function(fit, target, asked) {
  labels <- target_labels(fit, target)
  if (needs_all_functions(fit) && !isTRUE(asked$link)) {
    each <- Map(target_labels, predictor_views(fit), predictor_targets(fit, target))
    labels <- unique(unlist(each, use.names = FALSE))
  }
  c(labels, if (isTRUE(asked$in_time)) fit$design$strata)
}

with_noise_and_scale <- function(fit, query) {
  query$noise <- if (query$is_noisy) {
    predictive_noise(fit, query$rows)
  } else {
    as.double(!has_noise(fit))
  }
  query$transform <- if (query$is_original) response_transform(fit)
  query
}

# Under a link, parts of the function have no response, and the function has no noise.
check_scale <- function(fit, asked, target) {
  problem <- if (!is.null(asked$weights) && family_of(fit)$repeats_rows) {
    "`weights` apply only to the rows that are fitted"
  } else if (isTRUE(asked$link)) {
    if (asked$noisy && !fit$model$family %in% c("censored", "gaussian")) {
      "the link's scale has no new observations: use `simulate()`, or another `type`"
    }
  } else if (asked$noisy && !isTRUE(asked$in_time) && !predicts_observations(fit)) {
    abort_no_observations(fit)
  } else if (!has_identity_link(fit) && (!is.null(asked$deriv) || target$constant == 0)) {
    "a derivative or a centred term is on the link's scale: use `predict(type = \"link\")`"
  }
  if (!is.null(problem)) {
    abort(under_family(fit$design), problem, ".")
  }
}

predicts_observations <- function(fit) !has_hazard(fit) && is.null(form_of(fit)$shown)

abort_no_observations <- function(fit) {
  if (has_hazard(fit)) {
    abort(
      under_family(fit$design),
      "the prediction is a hazard ratio, which is never observed. For times, use ",
      "`type = \"survival\"` or `simulate()`."
    )
  }
  abort("A `parameter` is never observed, so it has no prediction interval or noise.")
}

abort_not_a_number <- function() {
  abort(
    "The prediction is not a number: the fit is damaged, or the new rows are too large ",
    "or outside a term's domain."
  )
}

query_rows <- function(fit, newdata, plan, weights) {
  rows <- if (is.null(newdata)) {
    training_rows(fit, "Predicting without `newdata`")
  } else {
    replay_design(fit$design, newdata, reading = plan$reading)
  }
  if (!is.null(weights) && is_formula(weights)) {
    weights <- evaluate_call(
      right_side(weights),
      if (is.list(newdata)) newdata,
      environment(weights),
      "weights"
    )
  }
  if (length(weights) == 1) {
    weights <- rep(weights, rows$count)
  }
  if (!is.null(weights)) {
    rows$weights <- check_weights(weights, rows$count)
  }
  if (is.null(newdata)) {
    # na.exclude() asks for the rows that were left out to be put back.
    places <- stats::napredict(rows$omitted, stats::setNames(seq_len(rows$count), row_names(rows)))
    return(list(
      rows = rows,
      known = unname(!is.na(places)),
      names = names(places),
      automatic = FALSE
    ))
  }
  missing <- incomplete_rows(rows$values[plan$needed], rows)
  list(
    rows = if (is.null(missing)) rows else subset_rows(rows, !missing),
    known = if (is.null(missing)) TRUE else !missing,
    names = row_names(rows),
    automatic = is.null(rows$names)
  )
}

# The query's predictive distribution, with what is `wanted` of posterior_of().
answer_query <- function(fit, query, wanted, target = query$target) {
  if (!is.null(query$sums)) {
    return(answer_sums(fit, query, wanted, target))
  }
  if (needs_all_functions(fit) && !query$link) {
    return(joint_answer(fit, query, wanted, target))
  }
  if (has_classes(fit)) {
    return(by_function(
      fit,
      function(own) answer_query(own, query, wanted, target),
      classes_predictive
    ))
  }
  function_answer(fit, query, wanted, target)
}

function_answer <- function(fit, query, wanted, target) {
  rows <- query$rows
  if (rows$count == 0) {
    at <- list(
      mean = numeric(),
      variance = numeric(),
      covariance = matrix(0, 0, 0),
      draws = structure(matrix(0, 0, target$draws %||% 0), from = rep(1, target$draws %||% 0))
    )
  } else {
    at <- posterior_of(fit, rows, target, wanted)
  }
  offset <- target_offset(fit, rows, target)
  at$mean <- at$mean + if (is.null(target$sums)) offset else colSums(offset * target$sums)
  if (anyNA(at$mean) || anyNA(at$variance) || anyNA(at$draws)) {
    abort_not_a_number()
  }
  if (isTRUE(fit$model$is_unbounded) && !query$link && rows$count > 0 && !is.null(at$draws)) {
    own <- posterior_of(fit, rows, replace(target, "draws", NULL), "variance")
    is_lost <- has_run_away(fit, own$mean + offset, own$variance)
    at$draws[is_lost, ] <- own$mean[is_lost]
  }
  predictive <- predictive_for(fit, if (query$link) at else without_runaways(fit, at), query$noise)
  if (query$link || !is.null(query$transform)) {
    predictive <- on_link_scale(predictive)
  } else if (rows$count > 0 && is.null(target$sums)) {
    predictive <- with_ceiling(predictive, fit, offset)
    predictive <- under_ceiling(predictive, function() {
      posterior_of(fit, rows, replace(target, "draws", NULL), "variance")
    })
  }
  predictive$transform <- c(if (!query$link) power_steps(fit$design), query$transform)
  predictive
}

# A mixture's answers take a column for each component, so they are made for so many cells at a
# time.
cells_in_block <- 1e6

# The matrices from `read(predictive)`, which have a row for each of the query's, one above another.
answer_in_blocks <- function(fit, query, wanted, read) {
  size <- cells_in_block %/% length(component_shares(fit))
  count <- query$rows$count
  if (!is_integrated(fit) || count <= size || !is.null(query$sums)) {
    return(read(answer_query(fit, query, wanted)))
  }
  blocks <- lapply(seq(1, count, size), function(first) {
    used <- first:min(first + size - 1, count)
    query$target <- target_at(query$target, used, count)
    query$rows <- subset_rows(query$rows, used)
    if (NROW(query$noise) == count) {
      query$noise <- take_rows(query$noise, used)
    }
    read(answer_query(fit, query, wanted))
  })
  do.call(rbind, blocks)
}

# The target at some of its `count` rows.
target_at <- function(target, used, count) {
  if (!is.null(target$moved)) {
    step <- rep_len(target$moved$step, count)[used]
    target$moved <- c(
      lapply(target$moved[c("above", "below")], subset_rows, used),
      list(step = step)
    )
  }
  target
}
