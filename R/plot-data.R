# What the regression plots show, apart from how they are drawn.

# The training `inputs`, those that can be an axis (`numeric` and `discrete`), and a `typical` row.
plot_inputs <- function(fit) {
  inputs <- training_inputs(fit)
  design <- fit$design
  of_levels <- vapply(design$variables, function(variable) !is.null(variable$levels), NA)
  by_level <- setdiff(
    sources_of(design, names(which(of_levels))),
    sources_of(design, names(which(!of_levels)))
  )
  single <- names(Filter(function(column) NCOL(column) == 1, inputs))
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
  list(
    inputs = inputs,
    numeric = single[!is_discrete & varies],
    discrete = single[is_discrete & varies],
    typical = typical
  )
}

axis_values <- function(space, name, count) {
  column <- space$inputs[[name]]
  if (name %in% space$discrete) {
    return(sort(unique(column)))
  }
  ends <- range(as_numbers(column))
  values <- seq(ends[1], ends[2], length.out = count)
  if (is.object(column)) with_units_of(values, column[0]) else values
}

# Every combination of the `axes`, with the other inputs typical.
grid_over <- function(space, axes) {
  grid <- expand.grid(axes, KEEP.OUT.ATTRS = FALSE, stringsAsFactors = FALSE)
  data <- lapply(space$typical, take_rows, rep(1, nrow(grid)))
  data[names(grid)] <- grid
  list(grid = grid, data = data)
}

# The mean with its credible band and, for the whole function, its predictive one.
bands_over <- function(fit, space, axes, level, terms = NULL, predicts = TRUE) {
  at <- grid_over(space, axes)
  whole <- is.null(terms)
  query <- new_query(fit, at$data, list(terms = terms, noisy = whole, link = !whole))
  predictive <- answer_query(fit, query, "variance")
  moments <- predictive_moments(predictive)
  bands <- cbind(
    mean = moments$mean,
    sd = sqrt(moments$epistemic),
    predictive_limits(predictive, level, FALSE)
  )
  bands <- as.data.frame(fill_rows(bands, query$known))
  if (whole && predicts && !takes(fit$design, "two_levels")) {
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

response_label <- function(fit, before = NULL) {
  if (!is_binary(fit)) {
    return(paste0(before, fit$design$response))
  }
  paste(
    "Probability of",
    if (is_factor_response(fit$design)) fit$design$classes[2] else fit$design$response
  )
}

# Some training `rows` and their `residuals`.
partial_sample <- function(fit, space) {
  shown <- evenly_spaced(NROW(space$inputs[[1]]), 2000)
  rows <- lapply(space$inputs, take_rows, shown)
  list(rows = rows, residuals = training_response(fit)[shown] - stats::predict(fit, rows))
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
    points = if (!is_binary(fit)) {
      list(
        x = sample$rows[[name]],
        y = stats::predict(fit, grid_over(space, sample$rows[name])$data) + sample$residuals
      )
    }
  )
}

# Which grid points are further from every training point than a tenth of the plot's side, or than
# the data's own spacing if that is more.
far_from_data <- function(grid, points) {
  sides <- vapply(grid, function(axis) diff(range(as_numbers(axis))), 0)
  scaled <- function(columns) scale_columns(do.call(cbind, lapply(columns, as_numbers)), 1 / sides)
  grid <- scaled(grid)
  points <- unique(round(scaled(points), 2))
  nearest <- rep(Inf, nrow(grid))
  for (i in seq_len(nrow(points))) {
    nearest <- pmin(nearest, (grid[, 1] - points[i, 1])^2 + (grid[, 2] - points[i, 2])^2)
  }
  nearest > max(0.1, 0.8 / sqrt(nrow(points)))^2
}

map_over <- function(fit, space, names, level, terms = NULL) {
  axes <- lapply(stats::setNames(nm = names), axis_values, space = space, count = 80)
  # No map shows prediction limits, and only a Gaussian response has them for free.
  map <- bands_over(fit, space, axes, level, terms, has_exact_sites(fit$model$family))
  map[far_from_data(map[1:2], space$inputs[names]), -(1:2)] <- NA
  map
}

default_view <- function(fit, space) {
  if (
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
  table <- coefficient_table(fit, level)
  table <- table[
    !is.na(table[, "estimate"]) & (rownames(table) != "(Intercept)" | nrow(table) == 1),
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
