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
  for (label in if (is.null(design$table)) names(design$variables)) {
    if (!is.null(design$variables[[label]]$levels)) {
      abort(
        "Every column must be numeric, but `",
        label,
        "` is not. Leave it out, as in `~ . - ",
        label,
        "`, or give `family = \"auto\"`."
      )
    }
  }
  if (length(design$linear$names) == 0) {
    abort("`formula` must name some columns.")
  }
  if (length(design$offsets) > 0 && (is.null(design$table) || !any(has_row_size(design$table)))) {
    abort("`formula` must have no offset, unless some columns have a `family` for counts.")
  }
  design
}

# The request for a design of `x`, and the `data` to read it from.
latent_source <- function(x, data, takes_levels) {
  is_mixed <- takes_levels && is.data.frame(x) && any(vapply(x, column_type, "") == "levels")
  if (is_mixed) {
    data <- x
    x <- stats::as.formula("~ .", baseenv())
  }
  if (is_formula(x)) {
    request <- latent_request(x, data)
    # A column with no values at all is read as logical.
    for (name in names(Filter(is_all_missing, data))) {
      data[[name]] <- as.double(data[[name]])
    }
    return(list(request = request, data = data))
  }
  check_rule(
    is.data.frame(x) || is.matrix(x) && (is.numeric(x) || takes_levels && is.logical(x)),
    x,
    "x",
    "a numeric matrix, a data frame or a formula"
  )
  if (NCOL(x) == 0) {
    abort("`x` must have at least one column.")
  }
  gathered <- if (is.data.frame(x)) {
    gather_frame(x, " Leave it out, or give `family = \"auto\"`.")
  } else {
    list(gathered = as_numbers(clean_column(x, "x")))
  }
  names <- if (is.data.frame(x)) .row_names_info(x, 0L) else usable_names(rownames(x))
  list(
    request = c(list(terms = stats::terms(~.columns), env = baseenv()), gathered),
    data = structure(list(), class = "data.frame", row.names = names %||% c(NA, -NROW(x)))
  )
}

# The design and rows for `x`, which is a formula or the data themselves. Gaps are kept unless
# `selection` has an `na.action`.
read_latent <- function(x, data, selection, settings = list()) {
  if (is_sparse_matrix(x)) {
    return(read_sparse_latent(x, selection, settings))
  }
  asked <- if (!is_plain_family(settings$family)) read_column_families(settings$family)
  source <- latent_source(as_dense(x), data, !is.null(asked))
  read <- read_design(source$request, source$data)
  rows <- read$rows
  if (!is.null(selection$na.action)) {
    rows <- select_rows(rows, selection, read$design)
  } else if (!is.null(selection$subset)) {
    rows <- subset_rows(rows, subset_index(selection$subset, rows))
  }
  labels <- factor_labels(read$design, rows)
  if (!is.null(asked)) {
    check_observed(labels, vapply(rows$values[labels], function(own) sum(!is.na(own)), 0))
    # An ordered factor's levels are a scale, and one that no row has may yet occur.
    labels <- labels[!vapply(read$design$variables[labels], `[[`, NA, "ordered")]
    check_text_columns(read$design, rows, labels)
    warn_of_twin_levels(read$design, rows, labels)
  }
  made <- settle_design(read$design, rows, labels)
  if (!is.null(asked) && length(made$design$linear$labels) > 0) {
    made$design <- with_column_families(made$design, made$rows, asked, is.logical(x))
  }
  made$design <- check_latent_design(made$design)
  made
}

latent_names <- function(design) design$table$names %||% gsub("^`|`$", "", design$linear$names)

latent_columns <- function(design, rows) {
  if (!is.null(design$table)) {
    as_columns(table_cells(design, rows))
  } else {
    rows$sparse %||% linear_columns(design, rows)
  }
}

standard_columns <- function(columns, standard) {
  c(columns, if (!is.null(standard)) list(origin = standard$centre, scale = 1 / standard$scale))
}

# The columns as given or, with a `standard`, centred and scaled. NaN marks a gap.
latent_values <- function(design, rows, standard = NULL) {
  column_matrix(filled_columns(standard_columns(latent_columns(design, rows), standard)))
}

# The data as a reconstruction has them.
latent_matrix <- function(design, rows) {
  if (!is.null(design$table)) {
    return(table_indicators(design, rows))
  }
  values <- latent_values(design, rows)
  dimnames(values) <- list(rows$names, latent_names(design))
  values
}

# The same in the columns' own types.
latent_frame <- function(design, rows) {
  if (is.null(design$table)) {
    return(latent_matrix(design, rows))
  }
  decode_table(design, latent_values(design, rows), rows$names)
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

check_observed <- function(names, cells) {
  if (any(cells == 0)) {
    abort("Every column must have an observed cell, but ", ticked(names[cells == 0]), " has none.")
  }
}

standardise_latent <- function(design, rows, settings) {
  columns <- latent_columns(design, rows)
  if (has_sparse_cells(columns) || core(core_columns, columns, "finite")) {
    moments <- column_moments(columns)
    cells <- rep(rows$count, length(moments$means))
  } else {
    values <- column_matrix(columns)
    check_no_infinite_cells(values, design)
    observed <- !is.na(values)
    cells <- colSums(observed)
    check_observed(latent_names(design), cells)
    warn_of_empty_rows(rowSums(observed) == 0, rows)
    moments <- list(means = colMeans(values, na.rm = TRUE))
    moments$squares <- colSums((values - rep(moments$means, each = rows$count))^2, na.rm = TRUE)
  }
  data <- latent_summary(design, moments, cells, rows$count, settings)
  c(
    data,
    list(columns = standard_columns(columns, data$standard), offset = table_offset(design, rows))
  )
}

# What the models learn from, but for the standardised `columns`: the `standard`, the number of
# `cells` observed in each column, and their sum of `squares` about the centre, as given.
latent_summary <- function(design, moments, cells, count, settings) {
  center <- settings$center
  # A column that varies only by rounding is constant.
  squares <- moments$squares * (moments$squares > cells * (1e-15 * moments$means)^2)
  if (!center) {
    squares <- squares + cells * moments$means^2
  }
  sds <- rep(1, length(cells))
  if (settings$scale || !is.null(design$table)) {
    sds <- ifelse(squares > 0, sqrt(squares / pmax(cells - 1, 1)), 1)
  }
  standard <- list(centre = moments$means * center, scale = sds, scaled = settings$scale)
  if (!is.null(design$table)) {
    standard <- table_standard(design$table, standard, settings$scale)
  }
  list(
    standard = standard,
    cells = cells,
    squares = squares,
    count = count,
    center = center,
    names = latent_names(design),
    table = design$table
  )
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
