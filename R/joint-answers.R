# The posterior of a likelihood's several functions, read from the part.

# Each predictor's target when the main one's is that. Terms that it leaves out are left out of all.
predictor_targets <- function(fit, target) {
  others <- lapply(predictor_views(fit)[-1], function(view) {
    choose_target(view, NULL, intersect(target$excluded, term_labels(view)))
  })
  c(list(target), others)
}

# Each predictor's `values` at some rows, and the `offsets` of the functions that are fitted. By
# default they are whole, and otherwise for the `targets` of some `views`, or NULL for none of one.
joint_rows <- function(form, design, rows, views = NULL, targets = NULL) {
  views <- views %||% lapply(predictor_designs(form, design), function(own) list(design = own))
  targets <- targets %||% lapply(views, whole_target)
  values <- if (any(lengths(targets) == 0)) idle_values(form, rows$count) else list()
  offsets <- matrix(0, rows$count, length(form$has_kernel))
  for (k in which(lengths(targets) > 0)) {
    target <- replace(targets[[k]], "moved", NULL)
    values[[k]] <- target_values(form$predictors[[k]], views[[k]], rows, target)
    # What all classes share changes no probability.
    if (is.null(design$classes)) {
      offsets[, k] <- values[[k]]$baseline + target_offset(views[[k]], rows, target)
    }
  }
  list(values = values, offsets = offsets)
}

# The part's target for the predictors' `targets`, of which those that are NULL count for nothing.
# By default it is the whole.
part_target <- function(form, targets = NULL, designs = NULL) {
  owners <- form$stack$term_owner
  target <- list(included = c(1, 0 * owners + is.null(targets)), constant = 1, offset = FALSE)
  target$averaged <- 0 * target$included
  for (k in which(lengths(targets) > 0)) {
    is_kernel <- seq_along(targets[[k]]$included) > length(designs[[k]]$linear$labels)
    places <- 1 + which(owners == k)
    target$included[places] <- c(targets[[k]]$included[is_kernel], 1)[seq_along(places)]
    target$averaged[places] <- c(targets[[k]]$averaged[is_kernel], 0)[seq_along(places)]
  }
  target$available <- inputs_label
  target
}

# The part's posterior at cells, with an integrated one's components taken together. Only terms in
# the slots that some `loadings` reach are worked out.
cells_posterior <- function(form, sources, loadings, target, wanted) {
  part <- form$parts[[1]]
  cells_at <- function(sources) as_cell_rows(load_cells(form, sources, loadings))
  if (!is.null(target$moved)) {
    target$moved[c("above", "below")] <- lapply(target$moved[c("above", "below")], cells_at)
  }
  if (any(target$averaged != 0)) {
    target$reference <- cells_at(target$reference)
  }
  target$products <- (colSums(rbind(loadings) != 0) > 0)[form$stack$product_slot]
  at <- posterior_of(part, cells_at(sources), target, wanted)
  if (wanted == "draws") {
    return(list(mean = 0, draws = structure(at$draws, from = rep(1L, target$draws), scores = NULL)))
  }
  c(matched_moments(part, at), at[intersect("covariance", names(at))])
}

# The `means` of the functions that are fitted and, if asked, each row's `covariances` between them.
# A covariance follows from the variance of a sum, which every solver can give.
function_moments <- function(form, sources, target, with_covariances = TRUE) {
  axes <- diag(length(form$has_kernel))
  wanted <- if (with_covariances) "variance" else "mean"
  along <- function(loadings) cells_posterior(form, sources, loadings, target, wanted)
  each <- lapply(seq_len(nrow(axes)), function(k) along(axes[k, ]))
  at <- list(means = do.call(cbind, lapply(each, `[[`, "mean")))
  pairs <- packed_pairs(nrow(axes) * with_covariances)
  between <- function(i, j) {
    if (i == j) {
      return(each[[i]]$variance)
    }
    (along(axes[i, ] + axes[j, ])$variance - each[[i]]$variance - each[[j]]$variance) / 2
  }
  at$covariances <- do.call(cbind, Map(between, pairs[, 1], pairs[, 2]))
  at
}

# What cells_posterior() reads for the `targets` of the predictors: the `sources` at the rows, the
# part's `target`, and the functions' `offsets`.
joint_request <- function(fit, rows, views, targets) {
  form <- form_of(fit)
  own <- Filter(length, targets)[[1]]
  at <- function(rows) {
    data <- joint_rows(form, fit$design, rows, views, targets)
    list(sources = data_sources(form, data), offsets = data$offsets)
  }
  request <- at(rows)
  target <- part_target(form, targets, lapply(views, `[[`, "design"))
  target[c("sums", "draws", "neighbours")] <- list(own$sums, own$draws, own$neighbours)
  if (any(target$averaged != 0)) {
    target$reference <- at(active_rows(fit$rows %||% fit$design$sample))$sources
  }
  if (!is.null(own$moved)) {
    moved <- lapply(own$moved[c("above", "below")], at)
    target$moved <- c(lapply(moved, `[[`, "sources"), own$moved["step"])
    target$deriv <- own$deriv
    request$offsets <- (moved$above$offsets - moved$below$offsets) / own$moved$step
  }
  c(request, list(target = target))
}

# For the function that the fit stands for.
#' @export
posterior_of.woodbury_joint <- function(fit, rows, target, wanted) {
  check_one_function(fit)
  form <- form_of(fit)
  number <- predictor_number(form)
  target$offset <- FALSE
  alone <- function(own) replace(vector("list", length(form$predictors)), number, list(own))
  request <- joint_request(fit, rows, alone(fit), alone(level_target(form, fit, target)))
  loadings <- form$directions[shown_function(form), ]
  at <- cells_posterior(form, request$sources, loadings, request$target, wanted)
  baseline <- c(request$offsets %*% loadings)
  if (!is.null(target$sums)) {
    baseline <- c(c(baseline %*% target$sums), if (wanted == "with_sum") baseline)
  }
  at$mean <- at$mean + baseline
  at
}

# The target whose level the data can tell.
level_target <- function(form, fit, target) UseMethod("level_target")

#' @export
level_target.default <- function(form, fit, target) target

# The request for all the functions at once.
whole_request <- function(fit, rows, target) {
  views <- predictor_views(fit)
  joint_request(fit, rows, views, predictor_targets(fit, target))
}

# The `means` and `covariances` of the functions that are fitted, with their offsets; or their
# `draws`, a matrix for each.
joint_posterior_at <- function(fit, rows, target, wanted) {
  form <- form_of(fit)
  size <- length(form$has_kernel)
  if (rows$count == 0) {
    empty <- function(columns) matrix(0, 0, columns)
    draws <- if (wanted == "draws") rep(list(empty(target$draws)), size)
    return(list(means = empty(size), covariances = empty(size * (size + 1) / 2), draws = draws))
  }
  request <- whole_request(fit, rows, target)
  if (wanted != "draws") {
    at <- function_moments(form, request$sources, request$target)
    return(replace(at, "means", list(at$means + request$offsets)))
  }
  at <- all_functions_posterior(form, request, "draws")
  slots <- rep(seq_len(size), each = rows$count)
  list(
    draws = lapply(seq_len(size), function(k) {
      at$draws[slots == k, , drop = FALSE] + request$offsets[, k]
    })
  )
}

# One function after another. An average takes one function's loadings, so there it is its mean.
all_functions_posterior <- function(form, request, wanted) {
  target <- request$target
  held <- 0
  if (any(target$averaged != 0)) {
    alone <- function(target) function_moments(form, request$sources, target, FALSE)$means
    plain <- replace(target, "averaged", list(0 * target$averaged))
    held <- c(alone(target) - alone(plain))
    target <- plain
  }
  size <- length(form$has_kernel)
  loadings <- diag(size)[rep(seq_len(size), each = request$sources$count), , drop = FALSE]
  at <- cells_posterior(form, request$sources, loadings, target, wanted)
  replace(at, if (wanted == "draws") "draws" else "mean", list(held + (at$draws %||% at$mean)))
}

# The predictive distribution of rows whose functions have the moments or the draws `at`.
joint_predictive <- function(fit, at, noise) {
  form <- form_of(fit)
  predictive <- new_predictive(list(joint = at), fit$model$family, noise, Inf)
  predictive[c("likelihood", "is_mode")] <- form[c("likelihood", "is_mode")]
  with_draws <- function(own, draws) {
    c(own, list(mean = 0, draws = structure(draws, from = rep(1L, ncol(draws)))))
  }
  if (!has_classes(fit)) {
    if (!is.null(at$draws)) {
      return(with_draws(predictive, at$draws[[1]]))
    }
    return(c(predictive, list(mean = at$means[, 1], variance = at$covariances[, 1])))
  }
  if (!is.null(at$draws)) {
    predictive$classes <- lapply(asplit(form$directions, 1), function(weights) {
      with_draws(list(shares = 1), Reduce(`+`, Map(`*`, weights, at$draws)))
    })
  }
  predictive
}

joint_answer <- function(fit, query, wanted, target) {
  at <- joint_posterior_at(fit, query$rows, target, wanted)
  if (anyNA(at, recursive = TRUE)) {
    abort_not_a_number()
  }
  predictive <- joint_predictive(fit, at, query$noise)
  if (has_classes(fit) || query$rows$count == 0) {
    return(predictive)
  }
  predictive <- with_ceiling(predictive, fit, target_offset(fit, query$rows, target))
  under_ceiling(predictive, function() {
    own <- joint_posterior_at(fit, query$rows, replace(target, "draws", NULL), "variance")
    list(mean = own$means[, 1], variance = own$covariances[, 1])
  })
}

# The marginals of the fit's active `rows`, each without one copy's site.
#' @export
leave_one_out.woodbury_joint <- function(fit, rows) {
  form <- form_of(fit)
  check_rule(
    is.null(form$shown),
    rownames(form$directions)[form$shown],
    "parameter",
    "NULL for this"
  )
  data <- joint_data(form, fit$design, rows)
  data$sources <- data_sources(form, data)
  sites <- score_sites(form, data, site_marginals(form, data, NULL))
  form$is_mode <- FALSE
  at <- site_marginals(form, data, sites)
  share <- pmin(1 / (frequencies_of(fit, rows) %||% rep(1, rows$count)), 1)
  at <- core(
    core_joint,
    NULL,
    c(at, sites[c("gradient", "information")], list(share = share)),
    "leave_out"
  )
  at$means <- at$means + data$offsets
  predictive <- if (has_hazard(fit)) {
    hazard_predictive(fit, at$means[, 1], at$covariances[, 1])
  } else {
    own <- joint_predictive(
      fit,
      at[c("means", "covariances")],
      predictive_noise(fit, one_copy_of(fit, rows))
    )
    with_ceiling(own, fit, offset_of(fit$design, rows))
  }
  c(predictive, list(noise_share = 1 - at$leverage))
}

# Each predictor's values at so many rows that add nothing, at the inputs of one that was fitted.
idle_values <- function(form, count) {
  table <- form$stack$inputs
  fitted <- form$parts[[1]]$rows$values[[inputs_label]]
  lapply(seq_along(form$predictors), function(k) {
    own <- form$predictors[[k]]
    inputs <- if (!is.null(own$kernel)) {
      fitted[rep(1, count), table$owner == k & table$slot == 0, drop = FALSE]
    }
    predictor_values(own, matrix(0, count, length(own$basis$origin)), 0, inputs)
  })
}

# The `fit` that has the posterior, and its `request` for some of a kernel's products at `inputs`.
solver_request <- function(fit, inputs, included) {
  if (!is_joint(fit)) {
    return(list(fit = fit, request = products_request(fit, inputs, included)))
  }
  check_one_function(fit)
  form <- form_of(fit)
  number <- predictor_number(form)
  values <- idle_values(form, nrow(inputs))
  values[[number]]$inputs <- inputs
  cells <- load_cells(
    form,
    data_sources(form, list(values = values)),
    form$directions[shown_function(form), ]
  )
  is_own <- form$stack$term_owner[form$stack$covariance$product_term] == number
  each <- rep(included, each = length(form$predictors[[number]]$slots))
  weights <- replace(0 * is_own, which(is_own)[seq_along(each)], each)
  list(fit = form$parts[[1]], request = products_request(form$parts[[1]], cells$inputs, weights))
}
