# The data of a latent variable model: a numeric matrix that may have gaps, and its centring and
# scaling (the `standard`).

latent_request <- function(formula, data) {
  check_formula(formula, 1)
  if (has_group_term(right_side(formula))) {
    abort("A latent variable model's `formula` must not have group terms.")
  }
  formula_request(formula, data)
}

check_latent_design <- function(design) {
  for (label in names(design$variables)) {
    if (!is.null(design$variables[[label]]$levels)) {
      abort(
        "Every column must be numeric, but `",
        label,
        "` is not. Leave it out, as in `~ . - ",
        label,
        "`."
      )
    }
  }
  if (length(design$linear$names) == 0 || length(design$offsets) > 0) {
    abort("`formula` must name some columns, and no offset.")
  }
  design
}

# The design and rows for `x`, which is a formula or the data themselves. Gaps are kept unless
# `selection` has an `na.action`.
read_latent <- function(x, data, selection) {
  if (is_formula(x)) {
    request <- latent_request(x, data)
    # A column with no values at all is read as logical.
    for (name in names(Filter(is_all_missing, data))) {
      data[[name]] <- as.double(data[[name]])
    }
  } else {
    check_rule(
      is.data.frame(x) || is.matrix(x) && is.numeric(x),
      x,
      "x",
      "a numeric matrix, a data frame or a formula"
    )
    if (NCOL(x) == 0) {
      abort("`x` must have at least one column.")
    }
    gathered <- if (is.data.frame(x)) {
      gather_frame(x)
    } else {
      list(gathered = as_numbers(clean_column(x, "x")))
    }
    names <- if (is.data.frame(x)) .row_names_info(x, 0L) else usable_names(rownames(x))
    data <- structure(list(), class = "data.frame", row.names = names %||% c(NA, -NROW(x)))
    request <- c(list(terms = stats::terms(~.columns), env = baseenv()), gathered)
  }
  read <- read_design(request, data)
  rows <- read$rows
  if (!is.null(selection$na.action)) {
    rows <- select_rows(rows, selection, read$design)
  } else if (!is.null(selection$subset)) {
    rows <- subset_rows(rows, subset_index(selection$subset, rows))
  }
  made <- settle_design(read$design, rows)
  made$design <- check_latent_design(made$design)
  made
}

latent_names <- function(design) gsub("^`|`$", "", design$linear$names)

standard_columns <- function(columns, standard) {
  c(columns, if (!is.null(standard)) list(origin = standard$centre, scale = 1 / standard$scale))
}

# The columns as given or, with a `standard`, centred and scaled. NaN marks a gap.
latent_values <- function(design, rows, standard = NULL) {
  column_matrix(standard_columns(linear_columns(design, rows), standard))
}

latent_matrix <- function(design, rows) {
  values <- latent_values(design, rows)
  dimnames(values) <- list(rows$names, latent_names(design))
  values
}

check_no_infinite_cells <- function(values, design) {
  if (is.finite(sum(values, na.rm = TRUE))) {
    return(invisible())
  }
  abort(
    "Every cell must be finite or missing, but ",
    ticked(latent_names(design)[!is.finite(colSums(values, TRUE))]),
    " has an infinite one."
  )
}

# The `standard`, the standardised `columns`, and the number of `cells` observed in each column.
standardise_latent <- function(design, rows, center, scale) {
  columns <- linear_columns(design, rows)
  if (core(core_columns, columns, "finite")) {
    cells <- rep(rows$count, length(design$linear$names))
    moments <- column_moments(columns)
  } else {
    values <- latent_values(design, rows)
    check_no_infinite_cells(values, design)
    observed <- !is.na(values)
    cells <- colSums(observed)
    if (any(cells == 0)) {
      abort(
        "Every column must have an observed cell, but ",
        ticked(latent_names(design)[cells == 0]),
        " has none."
      )
    }
    warn_of_empty_rows(rowSums(observed) == 0, rows)
    moments <- list(means = colMeans(values, na.rm = TRUE))
    moments$squares <- if (scale) {
      colSums((values - rep(moments$means, each = rows$count))^2, na.rm = TRUE)
    }
  }
  standard <- new_standard(design, moments, cells, center, scale)
  list(
    standard = standard,
    columns = standard_columns(columns, standard),
    cells = cells,
    count = rows$count,
    center = center
  )
}

new_standard <- function(design, moments, cells, center, scale) {
  sds <- rep(1, length(cells))
  if (scale) {
    # A column that varies only by rounding is constant.
    squares <- moments$squares * (moments$squares > cells * (1e-15 * moments$means)^2)
    sds <- sqrt((squares + (!center) * cells * moments$means^2) / pmax(cells - 1, 1))
  }
  if (any(sds == 0)) {
    abort(
      "With `scale. = TRUE` every column must vary, but ",
      ticked(latent_names(design)[sds == 0]),
      " is constant."
    )
  }
  list(centre = moments$means * center, scale = sds, scaled = scale)
}

warn_of_empty_rows <- function(empty, rows) {
  if (any(empty)) {
    warn(
      "Nothing is observed in row ",
      listing(row_names(rows)[empty]),
      ", which is placed at the centre of the map."
    )
  }
}

latent_settings <- function(ndim, center, scale) {
  list(
    ndim = check_count(ndim, "ndim"),
    center = check_flag(center, "center"),
    scale = check_flag(scale, "scale.")
  )
}

# The fields that all latent fits share. `learn(data, ndim)` returns the `model` and the `noise`.
# If it `is_sensitive` to rounding, it gets the rows in an order that depends on their values alone.
fit_latent <- function(x, data, settings, selection, caller, learn, is_sensitive = FALSE) {
  data <- if (is_formula(x)) check_data(data, "data")
  if (is_chunks(x) || is_chunks(data)) {
    abort("Of the latent variable models, only `ppca()` takes `data_chunks()`.")
  }
  envs <- list(environment(x) %||% caller, caller)
  made <- read_latent(x, data, selection_in(selection, data %||% if (is.data.frame(x)) x, envs))
  order <- if (is_sensitive) order_by_values(latent_values(made$design, made$rows))
  rows <- if (is_sensitive) subset_rows(made$rows, order) else made$rows
  standardised <- standardise_latent(made$design, rows, settings$center, settings$scale)
  fields <- finish_latent(with_progress(learn(standardised, settings$ndim)), standardised)
  for (name in if (is_sensitive) intersect(c("positions", "position_sds"), names(fields$model))) {
    fields$model[[name]][order, ] <- fields$model[[name]]
  }
  c(made, fields)
}

# By the first columns, which does not depend on their units, and then by all.
order_by_values <- function(values) {
  first <- lapply(seq_len(min(ncol(values), 20)), function(j) values[, j])
  do.call(order, c(first, list(row_keys_of(values))))
}

row_keys_of <- function(values) scrambled(replace(values, is.na(values), Inf))

# As from standardise_latent(), for `values` that are centred already.
bare_latent_data <- function(values) {
  standard <- list(centre = numeric(ncol(values)), scale = rep(1, ncol(values)))
  list(
    standard = standard,
    columns = as_columns(values),
    cells = colSums(!is.na(values)),
    count = nrow(values),
    center = FALSE
  )
}

finish_latent <- function(learnt, data) {
  model <- learnt$model
  model$standard <- model$standard %||% data$standard
  model$count <- data$count
  model$missing_cells <- sum(data$count - data$cells)
  # The density of the data as given, not as scaled.
  model$log_evidence <- model$log_evidence - sum(data$cells * log(data$standard$scale))
  model$other_parameters <- model$other_parameters + length(data$cells) * data$center
  list(
    model = model,
    noise = list(
      sd = learnt$noise_sd,
      given = learnt$given %||% expand_hyperparameter(NULL, "noise_sd")
    )
  )
}
