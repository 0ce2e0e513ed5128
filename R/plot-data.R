# What the regression plots show, apart from how they are drawn.

# Levels get a colour and a band each, up to this many.
most_level_curves <- 7

# The training `inputs`, those that can be an axis (`numeric` and `discrete`), and a `typical` row.
# Inputs that are many `groups` are typically a new one. Each coordinate of `points` is an input.
plot_inputs <- function(fit) {
  inputs <- training_inputs(fit)
  design <- fit$design
  if (!predicts_observations(fit)) {
    own <- sources_of(design, target_labels(fit, whole_target(fit)))
    inputs <- if (length(own) > 0) inputs[intersect(names(inputs), own)] else inputs
  }
  points <- points_source(design)
  if (!is.null(points)) {
    coordinates <- as.list(as.data.frame(inputs[[points]]))
    inputs[[points]] <- NULL
    names(coordinates) <- utils::tail(
      make.unique(c(names(inputs), names(coordinates))),
      length(coordinates)
    )
    inputs <- c(inputs, coordinates)
    points <- list(source = points, names = names(coordinates))
  }
  of_levels <- vapply(
    design$variables,
    function(variable) !is.null(variable$levels %||% variable$is_group),
    NA
  )
  by_level <- setdiff(
    sources_of(design, names(which(of_levels))),
    sources_of(design, names(which(!of_levels)))
  )
  single <- names(Filter(function(column) NCOL(column) == 1 && is.atomic(column), inputs))
  is_discrete <- vapply(
    single,
    function(name) name %in% by_level || column_type(inputs[[name]]) == "levels",
    NA
  )
  varies <- vapply(inputs[single], function(column) any(column != column[1]), NA)
  typical <- Map(
    function(column, name) {
      if (NCOL(column) > 1) {
        return(rbind(apply(column, 2, stats::median)))
      }
      if (!is.atomic(column)) {
        return(column[1])
      }
      first <- match(column, column)
      take_rows(
        column,
        if (isTRUE(is_discrete[name])) {
          which.max(tabulate(first))
        } else {
          order(column)[ceiling(length(column) / 2)]
        }
      )
    },
    inputs,
    names(inputs)
  )
  known <- vapply(fit$model$covariance$layout$known, `[[`, "", "label")
  open <- intersect(
    single[is_discrete],
    setdiff(names(design$variables), c(known, sources_of(design, design$closed)))
  )
  groups <- open[vapply(
    inputs[open],
    function(column) length(unique(column)) > most_level_curves,
    NA
  )]
  typical[groups] <- lapply(inputs[groups], function(column) {
    if (column_type(column) == "levels") "(a new group)" else max(column) + 1
  })
  list(
    inputs = inputs,
    groups = groups,
    points = points,
    numeric = single[!is_discrete & varies],
    discrete = single[is_discrete & varies],
    typical = typical
  )
}

# From a list of the inputs to the columns that the fit reads.
as_newdata <- function(space, inputs) {
  if (is.null(space$points)) {
    return(inputs)
  }
  inputs <- as.list(inputs)
  inputs[[space$points$source]] <- unname(do.call(cbind, inputs[space$points$names]))
  inputs
}

# The inputs that some of the fit's variables read.
inputs_of <- function(labels, fit, space) {
  sources <- sources_of(fit$design, labels)
  c(
    setdiff(sources, space$points$source),
    if (any(sources == space$points$source)) space$points$names
  )
}

axis_values <- function(space, name, count, limits = space$xlim) {
  column <- space$inputs[[name]]
  if (name %in% space$discrete) {
    return(sort(unique(column)))
  }
  ends <- range(as_numbers(limits %||% column))
  values <- seq(ends[1], ends[2], length.out = count)
  if (is.object(column)) with_units_of(values, column[0]) else values
}

# Every combination of the `axes`, with the other inputs typical.
grid_over <- function(space, axes) {
  grid <- expand.grid(axes, KEEP.OUT.ATTRS = FALSE, stringsAsFactors = FALSE)
  data <- lapply(space$typical, take_rows, rep(1, nrow(grid)))
  data[names(grid)] <- grid
  list(grid = grid, data = as_newdata(space, data))
}

# The mean with its credible band and, for the whole function, its predictive one.
bands_over <- function(fit, space, axes, level, terms = NULL, predicts = TRUE) {
  at <- if (is.null(attr(axes, "data"))) {
    grid_over(space, axes)
  } else {
    list(grid = axes, data = attr(axes, "data"))
  }
  whole <- is.null(terms)
  weights <- active_rows(fit$rows %||% fit$design$sample)$weights
  noisy <- whole && predicts_observations(fit)
  asked <- list(terms = terms, noisy = noisy, link = !whole, scale = if (whole) space$scale)
  asked$weights <- if (!is.null(weights) && !family_of(fit)$repeats_rows) {
    sort(weights)[ceiling(length(weights) / 2)]
  }
  query <- new_query(fit, at$data, asked)
  predictive <- answer_query(fit, query, "variance")
  moments <- predictive_moments(predictive)
  bands <- cbind(
    mean = moments$mean,
    sd = sqrt(moments$epistemic),
    predictive_limits(predictive, level, FALSE)
  )
  bands <- as.data.frame(fill_rows(bands, query$known))
  if (noisy && predicts && !takes(fit$design, "two_levels")) {
    limits <- predictive_limits(predictive, level, TRUE)
    bands[c("prediction_lwr", "prediction_upr")] <- as.data.frame(fill_rows(limits, query$known))
  }
  # An input may be called "mean" too.
  names(at$grid) <- utils::tail(make.unique(c(names(bands), names(at$grid))), length(axes))
  cbind(at$grid, bands)
}

curve_length <- function(space) min(max(200, 2 * NROW(space$inputs[[1]])), 1500)

training_response <- function(fit) {
  active_rows(fit$rows %||% fit$design$sample)$values[[fit$design$response]]
}

is_binary <- function(fit) takes(fit$design, "two_levels") && all(training_response(fit) %in% 0:1)

response_label <- function(fit, space, before = NULL) {
  if (!predicts_observations(fit)) {
    return(paste0(before, fit$design$title %||% "Hazard ratio"))
  }
  if (!is_binary(fit)) {
    variable <- fit$design$variables[[fit$design$response]]
    is_undone <- identical(space$scale, "original") && !is.null(response_transform(fit))
    original <- if (is_undone) toString(intersect(symbols_in(variable$call), variable$sources))
    return(paste0(before, original %||% fit$design$title %||% fit$design$response))
  }
  paste(
    "Probability of",
    if (is_factor_response(fit$design)) fit$design$classes[2] else fit$design$response
  )
}

# Some training `rows`, and their `residuals` from what a new group would have.
partial_sample <- function(fit, space, most = 2000) {
  shown <- evenly_spaced(NROW(space$inputs[[1]]), most)
  rows <- lapply(space$inputs, take_rows, shown)
  in_new <- replace(rows, space$groups, lapply(space$typical[space$groups], rep, length(shown)))
  observed <- training_response(fit)[shown]
  list(
    rows = rows,
    observed = observed,
    residuals = observed - suppressWarnings(stats::predict(fit, as_newdata(space, in_new)))
  )
}

# The sample's responses, as they would be with the inputs other than the `names` typical.
adjusted_responses <- function(fit, space, sample, names) {
  values <- sample$observed
  if (length(setdiff(names(space$inputs), c(names, space$groups))) > 0) {
    data <- replace(
      lapply(space$typical, take_rows, rep(1, length(values))),
      setdiff(names, space$groups),
      sample$rows[setdiff(names, space$groups)]
    )
    fitted <- stats::predict(fit, as_newdata(space, data))
    # Under a log link the other inputs multiply.
    values <- if (family_of(fit)$link == "log") {
      values * fitted / (values - sample$residuals)
    } else {
      fitted + sample$residuals
    }
  }
  undo(if (identical(space$scale, "original")) response_transform(fit), values)
}

# The `bands` along one input, and the sample's partial residuals as `points`.
input_panel <- function(name, fit, space, level, sample) {
  list(
    bands = bands_over(
      fit,
      space,
      stats::setNames(list(axis_values(space, name, 200)), name),
      level
    ),
    points = if (!is_binary(fit) && predicts_observations(fit)) {
      list(x = sample$rows[[name]], y = adjusted_responses(fit, space, sample, name))
    }
  )
}

level_axes <- function(space, along, by) {
  stats::setNames(
    list(axis_values(space, along, 100), utils::head(axis_values(space, by), 100)),
    c(along, by)
  )
}

# The same along the first numeric input, `by` the one factor if there is one.
curve_panel <- function(fit, space, level) {
  name <- space$numeric[1]
  by <- setdiff(space$discrete, space$groups)
  by <- if (length(by) == 1) by
  axes <- if (is.null(by)) {
    stats::setNames(list(axis_values(space, name, curve_length(space))), name)
  } else {
    level_axes(space, name, by)
  }
  sample <- partial_sample(fit, space, 20000)
  heights <- if (is_binary(fit)) {
    sample$observed
  } else {
    adjusted_responses(fit, space, sample, c(name, by))
  }
  list(
    name = name,
    by = by,
    bands = bands_over(fit, space, axes, level),
    points = if (predicts_observations(fit)) {
      c(
        list(x = sample$rows[[name]], y = heights),
        if (!is.null(by)) list(level = sample$rows[[by]])
      )
    }
  )
}

default_view <- function(fit, space) {
  if (
    !is.null(space$points) ||
      !is.null(space$newdata) ||
      any(vapply(space$inputs, inherits, NA, "sfc"))
  ) {
    "map"
  } else if (
    length(space$inputs) <= 2 &&
      length(space$numeric) == 1 &&
      length(term_labels(fit)) == 1 ||
      identical(names(space$inputs), space$numeric[1])
  ) {
    "fit"
  } else if (inherits(fit, "woodbury_blr")) {
    "coefficients"
  } else if (length(c(space$numeric, space$discrete)) == 0) {
    "diagnostics"
  } else if (length(term_labels(fit)) > 1 && !has_classes(fit)) {
    "terms"
  } else if (length(space$numeric) == 2 && length(space$discrete) == 0) {
    "map"
  } else {
    "inputs"
  }
}

# At most `most` coefficients: if there are more, those furthest from zero for their SD.
coefficients_to_show <- function(fit, level, most = 30) {
  table <- rbind(coefficient_table(fit, level), parameter_coefficients(fit, level))[,
    1:4,
    drop = FALSE
  ]
  table <- table[
    !is.na(table[, "estimate"]) &
      (!endsWith(rownames(table), "(Intercept)") | all(endsWith(rownames(table), "(Intercept)"))),
    ,
    drop = FALSE
  ]
  if (nrow(table) == 0) {
    abort("This fit has no coefficients to plot.")
  }
  shown <- sort(utils::head(order(-abs(table[, "estimate"]) / table[, "sd"]), most))
  structure(
    data.frame(term = rownames(table)[shown], table[shown, , drop = FALSE], row.names = NULL),
    total = nrow(table)
  )
}
