# Bringing a saved fit up to today's format. Nothing else reads an older layout.

migrate_fit <- function(fit) {
  if (fit$format_version == 1) {
    fit <- migrate_first_format(fit)
  }
  # Before format 4, a function for each class was not a form.
  if (!is.null(fit$model[["classes"]])) {
    fit$model <- model_of_classes(fit$model$classes)
  }
  # Before format 5, classes were fitted apart, and still predict so.
  if (identical(fit$model$family, "categorical")) {
    fit$model$family <- "against_rest"
  }
  fit <- migrate_solvers(fit)
  # The logLik() of these was then their evidence, and stays so.
  if (is_maximised(fit) || identical(fit$model$family, "against_rest")) {
    fit <- change_functions(fit, function(own, recode) {
      own$model$settings$keeps_evidence <- TRUE
      own
    })
  }
  fit$format_version <- format_version
  seal_fit(fit)
}

# Format 2 had solvers for groups and for splines, and format 3 one for nodes, all of which are now
# that for terms. The other fields that those formats added may be absent.
migrate_solvers <- function(fit) {
  if (has_responses(fit)) {
    form <- fit$model$form
    form$parts <- lapply(form$parts, migrate_fit)
    if (isTRUE(form$is_rotated)) {
      form <- migrate_shared_noise(form)
    }
    if (is_former_method(form$method)) {
      fit$model$method <- form$method <- form$parts[[1]]$model$method
    }
    fit$model$form <- form
    return(fit)
  }
  parts <- form_of(fit)$parts %||% list(fit)
  if (!any(vapply(parts, function(part) is_former_method(part$model$method), NA))) {
    return(fit)
  }
  change_functions(fit, function(own, recode) {
    if (is_former_method(own$model$method)) migrate_to_terms(own) else own
  })
}

# Before format 5 the loadings were mixed by the root of a correlation matrix, whose rows have
# length 1, and rows had no gaps.
migrate_shared_noise <- function(form) {
  kept <- form$loadings[form$kept, , drop = FALSE]
  mixed <- kept / sqrt(rowSums(kept^2))
  noise <- stacked_noise_root(form, form$parts[[1]]$noise)[form$kept, , drop = FALSE]
  form$shared <- list(
    plain = zapsmall(form$loadings %*% solve(mixed), 14),
    mixed = mixed,
    variances = (diag(noise) / diag(kept))^2
  )
  form$is_rotated <- NULL
  form
}

is_former_method <- function(method) isTRUE(method$name %in% c("sparse", "spline", "nodes"))

migrate_to_terms <- function(fit) {
  old <- fit$model
  method <- new_method("terms", nodes = 0L, has_splines = FALSE, has_groups = TRUE)
  known <- NULL
  if (old$method$name == "nodes") {
    method <- nodes_as_forms(fit)
  }
  if (old$method$name == "spline") {
    forms <- grid_as_forms(old$method$grid, old$covariance)$forms
    none <- matrix(0, 0, length(old$method$grid$corner))
    method <- as_method_value(c(name = "terms", core(core_grow_forms, old$covariance, forms, none)))
    known <- if (is.null(fit$rows)) list(sums = migrate_sums(old$posterior$sums, old$covariance))
  }
  fit$model$method <- method
  rows <- if (is.null(known)) active_rows(fit$rows) else subset_rows(fit$design$sample, integer())
  fit$model$posterior <- condition_in_core(fit, rows, known, old$sites)$posterior
  fit
}

# Terms on top of those with nodes had knots, and are given forms of their own.
nodes_as_forms <- function(fit) {
  old <- fit$model$method
  if (any(old$local == 0)) {
    method <- planned_again(fit)
    return(replace(method, "is_new", NULL))
  }
  shared <- c(
    old[c("neighbours", "metric")],
    is_chain = FALSE,
    error = old$doubt %||% most_uncertainty
  )
  forms <- lapply(old$nodes, function(nodes) c(list(nodes = nodes), shared))
  new_method("terms", forms = forms, nodes = 0L, has_splines = FALSE, has_groups = FALSE)
}

# Products that shared an input shared a grid, with an axis for each of their inputs in order. Each
# now has the axes that it reads. An axis's splines add up to 1, so each new weight's column is the
# sum of some old ones, which the `map` marks.
grid_as_forms <- function(grid, covariance) {
  columns <- lapply(unname(covariance$products), function(own) {
    sort(unique(unlist(lapply(covariance$leaves[own], `[[`, "columns"))))
  })
  sets <- integer(length(grid$corner))
  for (k in seq_along(columns)) {
    sets[sets %in% setdiff(sets[columns[[k]]], 0) | seq_along(sets) %in% columns[[k]]] <- k
  }
  used <- order(sets)[sort(sets) > 0]
  axes <- vector("list", length(sets))
  axes[used] <- Map(function(axis, column) c(axis, column = column, period = 0), grid$axes, used)
  sizes <- lengths(lapply(axes, `[[`, "nodes"))
  owners <- rep(unique(sets[used]), tapply(sizes[used], sets[used], prod))
  blocks <- lapply(columns, function(own) {
    along <- lapply(which(sets == sets[own[1]]), function(column) {
      if (column %in% own) diag(sizes[column]) else matrix(1, sizes[column])
    })
    block <- matrix(0, length(owners), prod(sizes[own]))
    block[owners == sets[own[1]], ] <- Reduce(kronecker, along)
    block
  })
  list(forms = lapply(columns, function(own) axes[own]), map = do.call(cbind, blocks))
}

# Only the lower triangle of the `products` was kept, and it ends with the dense columns.
migrate_sums <- function(sums, covariance) {
  split <- grid_as_forms(sums$grid, covariance)
  weights <- seq_len(nrow(split$map))
  map_rows <- function(values) {
    mapped <- multiply(split$map, values[weights, , drop = FALSE], transpose_left = TRUE)
    rbind(mapped, values[-weights, , drop = FALSE])
  }
  whole <- ifelse(upper.tri(sums$products), t(sums$products), sums$products)
  c(
    sums[c("count", "log_precisions")],
    split["forms"],
    list(products = map_rows(t(map_rows(whole))))
  )
}

migrate_first_format <- function(fit) {
  model <- fit$model
  model$method <- if (!is.null(model$method)) as_method_value(model$method)
  model$covariance <- if (!is.null(model$covariance)) migrate_covariance(model$covariance)
  if (is_regression(fit)) {
    model$family <- "gaussian"
    migrate <- if (is.null(model$covariance)) migrate_linear else migrate_process
    model <- migrate(model, fit)
    fit$design$weights <- migrate_weights(fit)
  }
  fit$model <- model
  fit
}

renamed <- function(record, ...) {
  new_names <- c(...)
  known <- names(record) %in% names(new_names)
  names(record)[known] <- new_names[names(record)[known]]
  record
}

# Format 1 kept only the call's expression for the weights. It serves if it has no summaries, which
# stand-ins for its columns show.
migrate_weights <- function(fit) {
  expression <- fit$call$weights
  if (is.null(expression) || !is.null(fit$rows) && is.null(fit$rows$weights)) {
    return(NULL)
  }
  stand_ins <- lapply(stats::setNames(nm = symbols_in(expression)), function(name) sqrt(2:9))
  weights <- describe_weights(expression, stand_ins, list(fit$design$env))
  if (identical(weights$design$variables[[1]]$call, expression)) weights else list(design = NULL)
}

migrate_covariance <- function(covariance) {
  covariance$leaves <- lapply(covariance$leaves, renamed, spread = "divisor", alpha = "shape")
  covariance
}

# Format 1 kept the prior's variance as a ratio to the noise's, and the triangle without its last
# row.
migrate_linear <- function(model, fit) {
  old <- model$posterior
  posterior <- list(
    coefficients = matrix(c(if (model$basis$intercept) old$level, old$coordinates)),
    scale = fit$noise$sd^2
  )
  if (old$form == "primal") {
    posterior$triangle <- rbind(cbind(old$lower, numeric(nrow(old$lower))), old$last_row)
    posterior[c("count", "log_precisions")] <- old[c("count", "log_weights")]
  } else {
    posterior[c("lower", "restoring", "ratio")] <- list(old$lower, old$spread, model$ratio)
    posterior$noise <- noise_variances(fit$noise, active_rows(fit$rows)) / fit$noise$sd^2
  }
  model$posterior <- posterior
  model$method <- new_method(old$form)
  model$prior_sd <- sqrt(model$ratio) * fit$noise$sd
  model$jitter <- model$basis$log_volume <- 0
  model[c("ratio", "standard", "slopes")] <- model$basis$sd <- NULL
  renamed(model, sds = "relevances")
}

# Format 1 had the mean's columns as a triangle to solve by, and its baseline in their coordinates.
migrate_process <- function(model, fit) {
  trend <- model$trend
  own <- trend$intercept + seq_along(trend$kept)
  lower <- trend$lower[own, own, drop = FALSE]
  root <- if (length(own) > 0) t(forwardsolve(lower, diag(1, length(own))))
  model$basis <- list(
    intercept = trend$intercept,
    kept = as.integer(trend$kept),
    origin = trend$origin,
    response_origin = if (trend$intercept) trend$baseline[1] else 0,
    scale = rep(1, length(own)),
    prior_mean = numeric(length(trend$origin)),
    root = root,
    log_volume = -sum(log(diag(lower)))
  )
  if (length(own) > 0) {
    model$basis$prior_mean[trend$kept] <- root %*% trend$baseline[own]
  }
  model$settings$method <- as_method_value(model$settings$method)
  model$method$locations <- model[["points"]]
  model$posterior <- migrate_process_posterior(model$posterior)
  model[c("trend", "points", "passes")] <- NULL
  model
}

migrate_process_posterior <- function(old) {
  posterior <- renamed(old, spread = "restoring")
  posterior$coefficients <- matrix(old$coefficients)
  if (!is.null(old$data)) {
    posterior$inputs <- old$data$inputs
    posterior$columns <- cbind(old$data$mean_columns, old$data$response)
    posterior$noise <- old$data$noise_variances
  }
  if (!is.null(old$sums)) {
    gram <- old$sums$gram
    posterior$sums <- list(
      products = gram[-nrow(gram), , drop = FALSE],
      penalty = old$sums$penalty + gram[length(gram)]
    )
  }
  posterior[c("data", "log_evidence", "quadratic")] <- NULL
  posterior
}
