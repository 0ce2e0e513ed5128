# Fitting several functions together: what the sweeps start from, and what is kept of them.

most_joint_searches <- 4
# In log likelihood: what a sweep may still change while the hyperparameters move with it, once they
# are held, and at a maximum that should agree with other software to several digits.
joint_tolerances <- c(climb = 0.02, hold = 2e-3, mode = 1e-7)

# The `design`, `model` and `noise`, from active rows, which may be a sample of a `summary`'s.
learn_joint <- function(design, rows, settings, noise, summary) {
  rows <- in_fitting_order(design, rows)
  steady <- steady_start(design, rows, settings)
  form <- new_joint_form(design, rows, settings, summary, steady)
  data <- joint_data(form, design, rows)
  first <- score_sites(form, data, NULL)
  if (!is.null(steady)) {
    at <- list(means = steady$means - data$offsets, covariances = steady$covariances)
    first <- c(score_sites(form, data, at), first["scale"])
  }
  form$stack <- stack_predictors(form$predictors, data$values, function_units(form))
  data$sources <- data_sources(form, data)
  form$is_mode <- is.null(form$stack$covariance) && identical(settings$prior$type, "flat")
  form$parts <- list(blank_part(form, design, data, settings, first))
  form$anchors <- if (!form$is_mode) joint_anchors(form, data, first)
  state <- sweep_sites(list(form = form, sites = first), data, "search")
  state <- if (form$is_mode) settle_mode(state, data, first) else settle_all(state, data, settings)
  list(design = design, model = joint_model(state, data, settings), noise = replace(noise, "sd", 1))
}

new_joint_form <- function(design, rows, settings, summary, steady) {
  if (takes(design, "levels") && length(design$offsets) > 0) {
    abort(under_family(design), "an offset would be the same for every class, and so do nothing.")
  }
  likelihood <- joint_likelihood(design, settings, steady$noise %||% design$sizes$level)
  predictors <- new_predictors(design, rows, settings, likelihood, summary)
  has_kernel <- lapply(predictors, function(own) rep(!is.null(own$kernel), length(own$slots)))
  form <- list(
    predictors = predictors,
    likelihood = likelihood,
    has_kernel = unlist(has_kernel, use.names = FALSE),
    directions = function_directions(design, predictors)
  )
  form$unit <- steady$unit
  check_joint_memory(form, rows$count)
  if (!takes(design, "entry")) {
    return(structure(form, class = "woodbury_joint"))
  }
  structure(with_hazard_moves(form, design, rows), class = c("woodbury_cox", "woodbury_joint"))
}

# For each function that is fitted, a change that is as large as 1 is in a logit or a logarithm.
function_units <- function(form) replace(1 + 0 * form$has_kernel, 1, form$unit %||% 1)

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
      size = max(spread / function_units(form)[1], 1)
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
      sd * function_units(form)[slot]
    )
    placed_rows(form, data$sources, rows, columns)
  })
  do.call(rbind, each)
}

# A search's forms and starts were judged on the sites of its time, so it is made again until the
# settled sites confirm it.
settle_all <- function(state, data, settings) {
  # In log units, beyond what approximations differ by.
  plain_loss <- 30
  part_evidence <- function(state) state$form$parts[[1]]$model$log_evidence
  is_open <- !is.null(state$form$stack$covariance)
  # Guessed sites can hide a term, and no climb brings back one that has collapsed. They also pass
  # for detail, which asks for many inducing points.
  first <- state$form$parts[[1]]$model
  if (any(first$errors > 2, na.rm = TRUE) || !is.null(first$method$locations)) {
    state <- sweep_sites(settle_sites(state, data, "hold", 1, 3), data, "search")
  }
  for (search in seq_len(most_joint_searches * is_open)) {
    before <- settle_sites(state, data, "climb", joint_tolerances[["climb"]], most_joint_sweeps / 4)
    state <- sweep_sites(before, data, "search", settings$integrate)
    # On the same sites, a search that ends far lower has missed what the climbs had found.
    if (!isTRUE(part_evidence(state) > part_evidence(before) - plain_loss)) {
      state <- before
    }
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
  root <- quietly(chol(flat_information(form, data$sources, observed)))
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

# Where a function is loosely known, other hyperparameters widen it into values that the rows rule
# out and their sites do not. The sites are then settled again, for all the components together.
settle_mixture <- function(state, data) {
  # In squared logits or logarithms.
  least_loose_variance <- 0.25
  state$evidence <- joint_evidence(state)
  pairs <- packed_pairs(ncol(state$at$means))
  if (is.null(state$mixture)) {
    return(state)
  }
  variances <- colMeans(state$at$covariances)[pairs[, 1] == pairs[, 2]]
  if (all(variances < least_loose_variance * function_units(state$form)^2)) {
    return(state)
  }
  settle_sites(sweep_sites(state, data, "hold"), data, "hold", joint_tolerances[["climb"]], 20)
}

joint_model <- function(state, data, settings) {
  state <- settle_mixture(state, data)
  form <- state$form
  if (!isFALSE(settings$integrate)) {
    form$parts[[1]] <- with_skew(state, data)
  }
  form$parts[[1]]$model$mixture <- state$mixture
  form <- finish_form(form, data, state)
  part <- form$parts[[1]]$model
  loose <- unique(names(form$predictors)[pmin(form$loose, length(form$predictors))])
  model <- list(
    settings = settings,
    family = data$design$family,
    form = form,
    method = part$method,
    count = data$sources$count,
    log_evidence = state$evidence,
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
  model$noise_level <- if (!is.null(form$unit)) exp(mean(state$at$means[, 2]))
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
