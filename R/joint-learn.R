# Fitting several functions together. Sites are made from the rows' marginals, the part is fitted to
# their cells, and so on until the marginals stay where they are.

most_joint_sweeps <- 200
most_joint_searches <- 4
# In log likelihood: what a sweep may still change while the hyperparameters move with it, once they
# are held, and at a maximum that should agree with other software to several digits.
joint_tolerances <- c(climb = 0.02, hold = 2e-3, mode = 1e-7)

# The `design`, `model` and `noise`, from active rows, which may be a sample of those in a `summary`.
learn_joint <- function(design, rows, settings, noise, summary) {
  rows <- in_fitting_order(design, rows)
  form <- new_joint_form(design, rows, settings, summary)
  data <- joint_data(form, design, rows)
  first <- score_sites(form, data, NULL)
  form$stack <- stack_predictors(form$predictors, data$values)
  data$sources <- data_sources(form, data)
  form$is_mode <- is.null(form$stack$covariance) && identical(settings$prior$type, "flat")
  form$parts <- list(blank_part(form, design, data, settings, first))
  form$anchors <- if (!form$is_mode) joint_anchors(form, data, first)
  state <- sweep_sites(list(form = form, sites = first), data, "search")
  state <- if (form$is_mode) settle_mode(state, data, first) else settle_all(state, data, settings)
  list(design = design, model = joint_model(state, data, settings), noise = replace(noise, "sd", 1))
}

new_joint_form <- function(design, rows, settings, summary) {
  if (takes(design, "levels") && length(design$offsets) > 0) {
    abort(under_family(design), "an offset would be the same for every class, and so do nothing.")
  }
  likelihood <- joint_likelihood(design, settings)
  predictors <- new_predictors(design, rows, settings, likelihood, summary)
  has_kernel <- lapply(predictors, function(own) rep(!is.null(own$kernel), length(own$slots)))
  form <- list(
    predictors = predictors,
    likelihood = likelihood,
    has_kernel = unlist(has_kernel, use.names = FALSE),
    directions = function_directions(design, predictors)
  )
  check_joint_memory(form, rows$count)
  if (!takes(design, "entry")) {
    return(structure(form, class = "woodbury_joint"))
  }
  structure(with_hazard_moves(form, design, rows), class = c("woodbury_cox", "woodbury_joint"))
}

check_joint_memory <- function(form, count) {
  widths <- vapply(
    form$predictors,
    function(own) length(own$slots) * (length(own$basis$kept) + 3),
    0
  )
  size <- length(form$has_kernel)
  check_memory(
    4 * as.double(count) * size * (size + sum(widths)),
    paste("A fit of", counted(size, "function"), "to", counted(count, "row")),
    "Use fewer classes, columns or rows"
  )
}

# What a sweep reads of some rows: each predictor's `values`, the functions' `offsets`, and the
# `outcomes`.
joint_data <- function(form, design, rows) {
  data <- joint_rows(form, design, rows)
  data$outcomes <- joint_outcomes(form, design, rows)
  data$design <- design
  data
}

joint_outcomes <- function(form, design, rows) UseMethod("joint_outcomes")

#' @export
joint_outcomes.default <- function(form, design, rows) {
  c(outcomes_of(design, rows), list(weights = rows$weights))
}

# The `value`, `gradient` and `information` of the rows' likelihood at the `means` of their
# marginals `at`, or at first guesses. The means leave out the offsets.
score_sites <- function(form, data, at, ...) UseMethod("score_sites")

#' @export
score_sites.default <- function(form, data, at, ...) {
  rows <- c(data$outcomes, list(covariances = at$covariances, ...))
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

data_sources <- function(form, data) UseMethod("data_sources")

#' @export
data_sources.default <- function(form, data) cell_sources(form, data$values)

flat_names <- function(form, design) UseMethod("flat_names")

#' @export
flat_names.default <- function(form, design) {
  each <- Map(
    function(own, design, name) {
      slopes <- if (is.null(own$positions)) design$linear$names[own$basis$kept]
      names <- c(character(), if (own$has_constant) "(Intercept)", slopes)
      rep(paste0(if (name != "mean") paste0(name, ":"), names, recycle0 = TRUE), length(own$slots))
    },
    form$predictors,
    predictor_designs(form, design),
    names(form$predictors)
  )
  unlist(each, use.names = FALSE)
}

# The part before it has any rows.
blank_part <- function(form, design, data, settings, first) {
  own <- list(prior = prior_flat(), solver = "primal")
  if (!is.null(form$stack$covariance)) {
    spread <- column_moments(as_columns(first$means[, 1, drop = FALSE]))$sds
    own <- list(
      method = part_method(form, design, settings),
      compiled = form$stack[c("covariance", "is_grouped")],
      constants = first["scale"],
      size = max(spread, 1)
    )
  }
  list(design = part_design(design, flat_names(form, design)), model = list(settings = own))
}

# Points and neighbours are counted in rows, each of which has a cell for every function with a
# kernel.
part_method <- function(form, design, settings) {
  method <- if (is.null(settings$prior)) settings$method else new_method("auto")
  slots <- which(form$has_kernel)
  if (has_given_points(method)) {
    given <- given_points(
      method,
      design,
      unlist(lapply(form$predictors, function(own) own$covariance$layout$labels))
    )
    sources <- cell_sources(form, joint_rows(form, design, given)$values)
    loadings <- diag(length(form$has_kernel))[rep(slots, each = given$count), , drop = FALSE]
    method$locations <- load_cells(form, sources, loadings)$inputs
    method$points <- given$count
  }
  for (field in intersect(c("points", "neighbours"), names(method))) {
    method[[field]] <- method[[field]] * length(slots)
  }
  method
}

# Linear rows that keep the flat columns of the functions in some `slots` from running away.
joint_anchors <- function(form, data, first, slots = seq_along(form$has_kernel), widening = 1) {
  given <- form$likelihood$anchors
  each <- lapply(slots, function(slot) {
    owner <- Position(function(own) slot %in% own$slots, form$predictors)
    columns <- which(data$sources$slots == slot)[seq_len(ncol(data$values[[owner]]$flat))]
    mean <- if (owner > 1) given[owner - 1, "mean"] else mean(first$means[, slot])
    sd <- if (owner > 1) given[owner - 1, "sd"] else NA
    sd <- if (is.na(sd)) widening * if (owner > 1) parameter_anchor_sd else main_anchor_sd else sd
    rows <- anchor_rows(
      data$values[[owner]]$flat,
      if (form$predictors[[owner]]$has_constant) mean,
      sd
    )
    placed_rows(form, data$sources, rows, columns)
  })
  do.call(rbind, each)
}

# The part on new `cells`. It may "hold" its hyperparameters, "climb" on from them by the same
# method, or "search" afresh and `integrate` if that is asked.
refit_part <- function(part, cells, job, integrate = FALSE) {
  settings <- part$model$settings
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

# Each row's product of a symmetric matrix, packed as its covariances are, and a vector.
packed_times <- function(packed, vectors) {
  pairs <- which(lower.tri(diag(ncol(vectors)), TRUE), arr.ind = TRUE)
  result <- 0 * vectors
  for (k in seq_len(nrow(pairs))) {
    for (side in seq_len(1 + (pairs[k, 1] != pairs[k, 2]))) {
      to <- pairs[k, side]
      result[, to] <- result[, to] + packed[, k] * vectors[, pairs[k, 3 - side]]
    }
  }
  result
}

# That share of the way between two sites.
sites_between <- function(from, to, step) {
  if (step < 1) {
    gradient <- from$gradient - packed_times(from$information, to$means - from$means)
    to$gradient <- step * to$gradient + (1 - step) * gradient
    to$information <- step * to$information + (1 - step) * from$information
  }
  to
}

# A `state` has a `form` and its `sites`. This fits the part to those, and adds the marginals `at`
# the rows and their `score`.
sweep_sites <- function(state, data, job, integrate = FALSE) {
  form <- state$form
  cells <- cells_for(form, data, state$sites)
  form$parts[[1]] <- refit_part(form$parts[[1]], cells, job, integrate)
  state$mixture <- if (job == "hold") state$mixture else mixture_of(form$parts[[1]])
  form$parts[[1]]$model$mixture <- NULL
  state[c("form", "change")] <- list(form, Inf)
  state$at <- site_marginals(form, data, state$sites)
  state$score <- score_sites(form, data, state$at)
  state
}

# How far a sweep moved the marginals' means: the `moves`, their `pulls`, and the `change` in log
# likelihood that they stand for.
sweep_moves <- function(before, after) {
  moves <- after$at$means - before$at$means
  pulls <- packed_times(after$sites$information, moves)
  list(moves = moves, pulls = pulls, change = sum(moves * pulls) / 2)
}

# Sweeps until the change is within the tolerance. All sites move at once, so they can overshoot
# together: the step is cut while they swing, and a sweep that loses much likelihood is taken back.
settle_sites <- function(state, data, job, tolerance, most = most_joint_sweeps) {
  step <- 1
  last <- NULL
  for (sweep in seq_len(most)) {
    if (state$change < tolerance) {
      break
    }
    trial <- replace(state, "sites", list(sites_between(state$sites, state$score, step)))
    trial <- sweep_sites(trial, data, job)
    slack <- if (state$form$is_mode && is.null(state$form$anchors)) 1e-6 else 10
    loss <- state$score$value - trial$score$value
    if (!isTRUE(loss < slack + 0.05 * (slack > 1) * abs(state$score$value)) && step > 1e-3) {
      step <- step / 4
      next
    }
    if (is.na(trial$score$value)) {
      break
    }
    moved <- sweep_moves(state, trial)
    state <- trial
    state[c("moves", "change")] <- list(moved$moves / step, moved$change / step^2)
    swings <- !is.null(last) && sum(moved$pulls * last$moves) < -last$change / 2
    step <- min(step * if (swings) 0.7 else 1.3, 1)
    last <- moved
  }
  state
}

# A search's forms and starts were judged on the sites of its time, so it is made again until the
# settled sites confirm it.
settle_all <- function(state, data, settings) {
  is_open <- !is.null(state$form$stack$covariance)
  # Guessed sites can hide a term, and no climb brings back one that has collapsed.
  if (any(state$form$parts[[1]]$model$errors > 2, na.rm = TRUE)) {
    state <- sweep_sites(settle_sites(state, data, "hold", 1, 3), data, "search")
  }
  for (search in seq_len(most_joint_searches * is_open)) {
    before <- settle_sites(state, data, "climb", joint_tolerances[["climb"]], most_joint_sweeps / 4)
    state <- sweep_sites(before, data, "search", settings$integrate)
    if (sweep_moves(before, state)$change < 1) break
  }
  settle_sites(state, data, "hold", joint_tolerances[["hold"]])
}

# Maximum likelihood. Functions that the data let run away get weak priors.
settle_mode <- function(state, data, first) {
  # On a scale of logits and logarithms, beyond any move that has next to no likelihood to gain.
  most_move <- 0.1
  settled <- settle_sites(state, data, "hold", 1e3 * joint_tolerances[["mode"]])
  is_loose <- apply(abs(settled$moves %||% settled$at$means), 2, max) > most_move |
    apply(abs(settled$at$means - first$means), 2, stats::median) > 20
  if (any(is_loose) && is.null(state$form$anchors)) {
    slots <- if (length(state$form$predictors) > 1) which(is_loose) else seq_along(is_loose)
    state$form$anchors <- joint_anchors(state$form, data, first, slots, 2)
    state$form$loose <- slots
    settled <- sweep_sites(state, data, "hold")
  }
  with_observed_information(settle_sites(settled, data, "hold", joint_tolerances[["mode"]]), data)
}

# Sites have the expected information, which no row can make negative. Errors are usually given by
# the observed one, which as a whole is positive at a maximum.
with_observed_information <- function(state, data) {
  form <- state$form
  if (length(form$likelihood$varying) == 0) {
    return(state)
  }
  observed <- score_sites(form, data, state$at, observed = TRUE)$information
  columns <- data$sources$flat
  slots <- data$sources$slots
  information <- matrix(0, length(slots), length(slots))
  for (slot in unique(slots)) {
    unit <- outer(rep(1, nrow(columns)), seq_along(form$has_kernel) == slot)
    weighted <- columns * packed_times(observed, unit)[, slots]
    information[slots == slot, ] <- multiply(columns[, slots == slot, drop = FALSE], weighted, TRUE)
  }
  if (!is.null(form$anchors)) {
    information <- information + crossprod(form$anchors[, seq_along(slots), drop = FALSE])
  }
  root <- quietly(chol(information))
  if (!is.null(root)) {
    response <- c(root %*% coefficient_means(form$parts[[1]]))
    cells <- as_cell_rows(list(flat = root, response = response))
    state$form$parts[[1]] <- refit_part(form$parts[[1]], cells, "hold")
  }
  state
}

# The variational bound: the expected log likelihood, less the posterior's divergence from the
# prior. That is what the part's evidence has beyond its own expected log likelihood.
joint_evidence <- function(state) {
  if (state$form$is_mode) {
    return(state$score$value)
  }
  part <- state$form$parts[[1]]
  state$score$value + part$model$log_evidence + cells_loss(state$form, part$rows)
}

# Minus the expected log likelihood of some cells.
cells_loss <- function(form, cells) {
  at <- posterior_of(form$parts[[1]], cells, part_target(form), "variance")
  squares <- (cells$values[[site_label]] - at$mean)^2 + at$variance
  sum(cells$weights * squares + log(2 * pi / cells$weights)) / 2
}

# What is kept of a settled state beside its part.
finish_form <- function(form, data, state) UseMethod("finish_form")

#' @export
finish_form.default <- function(form, data, state) form

joint_model <- function(state, data, settings) {
  form <- finish_form(state$form, data, state)
  form$parts[[1]]$model$mixture <- state$mixture
  part <- form$parts[[1]]$model
  loose <- unique(names(form$predictors)[pmin(form$loose, length(form$predictors))])
  model <- list(
    settings = settings,
    family = data$design$family,
    form = form,
    method = part$method,
    count = data$sources$count,
    log_evidence = joint_evidence(state),
    trouble = unique(c(
      unlist(lapply(unname(form$predictors), `[[`, "trouble")),
      if (!is.null(part$covariance)) part$trouble,
      if (length(loose) > 0) {
        paste0(
          "The data hardly bound the coefficients",
          if (length(form$predictors) > 1) paste(" of", ticked(loose)),
          ", as when a column separates the outcomes, so a weak prior holds them."
        )
      },
      sites_note(list(sites_settled = state$change < 0.5))
    ))
  )
  with_predictor(model, 1)
}

# From the posterior so far, with the hyperparameters held.
#' @export
condition_form.woodbury_joint <- function(form, fit, rows) {
  data <- joint_data(form, fit$design, active_rows(rows))
  data$sources <- data_sources(form, data)
  state <- list(form = form, mixture = mixture_of(form$parts[[1]]))
  state$form$parts[[1]]$model$mixture <- NULL
  state$sites <- score_sites(form, data, site_marginals(state$form, data, NULL))
  if (is.na(state$sites$value)) {
    state$sites <- score_sites(form, data, NULL)
  }
  state$form$parts[[1]] <- part_for_cells(state$form$parts[[1]], cells_for(form, data, state$sites))
  state <- sweep_sites(state, data, "hold")
  state <- settle_sites(
    state,
    data,
    "hold",
    joint_tolerances[[if (form$is_mode) "mode" else "hold"]]
  )
  fit$model <- joint_model(
    if (form$is_mode) with_observed_information(state, data) else state,
    data,
    fit$model$settings
  )
  fit
}

# The part with a method that reaches those cells.
part_for_cells <- function(part, cells) {
  count <- part$rows$count
  if (!is.null(part$model$covariance) && cells$count > count) {
    grown <- replace(part, "rows", list(append_rows(part$rows, cells)))
    part$model$method$planned <- part$model$method$planned %||%
      c(rows = count, nodes = part$model$method$nodes)
    grown$model[c("count", "method")] <- list(0, part$model$method)
    method <- method_for_more_rows(part$model$method, grown, cells)
    part$model$method <- replace(method, "is_new", NULL)
  }
  part
}
