# Splits for cross-validation: lists of `train` and `test`, as places among a fit's active rows.

make_folds <- function(rows, folds, groups, frequencies) {
  if (is.list(folds)) {
    if (!is.null(groups)) {
      abort("`group` must not be given with a list of `folds`.")
    }
    return(lapply(folds, given_fold, rows))
  }
  if (is.null(groups) && !is.null(frequencies) && all(is_whole(frequencies))) {
    return(frequency_folds(round(frequencies), folds))
  }
  units <- if (is.null(groups)) seq_len(rows$count) else match(groups, unique(groups))
  if (max(units) < 2) {
    abort(
      "Cross-validation needs at least two ",
      if (is.null(groups)) "rows" else "levels of `group`",
      "."
    )
  }
  count <- if (is.null(folds)) max(units) else check_count(folds, "folds", 2)
  check_rule(
    count <= max(units),
    folds,
    "folds",
    paste("at most the number of rows or groups,", max(units))
  )
  lapply(unname(split(seq_len(rows$count), (units - 1) %% count)), function(test) {
    list(train = -test, test = test)
  })
}

frequency_folds <- function(frequencies, folds) {
  if (is.null(folds)) {
    each <- function(row) {
      is_held <- seq_along(frequencies) == row
      copies_held_out(frequencies, is_held, is_held * frequencies)
    }
    return(lapply(seq_along(frequencies), each))
  }
  count <- check_count(folds, "folds", 2)
  check_rule(
    count <= sum(frequencies),
    folds,
    "folds",
    paste("at most the sum of the weights,", sum(frequencies))
  )
  folds_of_copies(frequencies, count)
}

# Users count rows in the data as they gave them, including any that the fit left out.
given_fold <- function(fold, rows) {
  check_rule(
    is.list(fold) && length(fold) == 2,
    fold,
    "folds",
    "a count, or a list of `list(train, test)` rows"
  )
  if (!setequal(names(fold), c("train", "test"))) {
    names(fold) <- c("train", "test")
  }
  fold <- lapply(fold, function(index) {
    if (is.logical(index)) {
      index <- which(index)
    }
    holds <- is_counts(index) && all(index <= rows$given)
    check_rule(holds, index, "folds", "made of row numbers of the data")
    places <- match(index, row_index(rows))
    places[!is.na(places)]
  })
  shared <- intersect(fold$train, fold$test)
  if (length(shared) > 0) {
    abort(
      "A fold must not test on rows that it trains on, but one does on row ",
      listing(row_index(rows)[shared]),
      "."
    )
  }
  if (any(lengths(fold) == 0)) {
    abort("Each fold must have `train` and `test` rows that the fit uses.")
  }
  fold
}

# The group of each active row. `expression` may name a column of the fit or of its data.
find_groups <- function(fit, rows, expression, promise, caller) {
  columns <- source_columns(rows, sources_of(fit$design, names(fit$design$variables)))
  data <- quietly(eval(fit$call$data, caller))
  if (!is.list(data)) {
    data <- NULL
  }
  is_column <- function(expression) any(symbols_in(expression) %in% c(names(columns), names(data)))
  groups <- if (is_column(expression) && call_name(expression) != "~") {
    expression
  } else {
    explain_errors(promise, "`group` could not be evaluated")
  }
  if (is_formula(groups)) {
    groups <- right_side(groups)
  }
  if (is.character(groups) && length(groups) == 1) {
    groups <- as.name(groups)
  }
  if (is.language(groups)) {
    in_fit <- all(symbols_in(groups) %in% names(columns))
    if (!in_fit && any(symbols_in(groups) %in% names(data)) && !has_fitted_rows(fit, data)) {
      abort(
        "`group` names a column of the data, but those have changed since the fit. Fit again, or ",
        "give `group` as a vector in the order of the fitted rows."
      )
    }
    groups <- evaluate_call(groups, if (in_fit) columns else data, caller, "group")
  }
  if (is.null(groups)) {
    return(NULL)
  }
  if (length(groups) != rows$count && length(groups) == rows$given) {
    groups <- groups[row_index(rows)]
  }
  holds <- is.atomic(groups) && length(groups) == rows$count && !anyNA(groups)
  check_rule(holds, groups, "group", "a column, or a vector with a value for each row")
}

# Whether `data` still has the fitted rows at these `places`, in the columns that it has.
has_fitted_rows <- function(fit, data, places = row_index(fit$rows)) {
  sources <- intersect(sources_of(fit$design, names(fit$design$variables)), names(data))
  is_same <- function(fitted, name) {
    given <- conform_source(take_rows(data[[name]], places), fit$design$prototypes[[name]], name)
    plain <- if (column_type(fitted) == "levels") as.character else function(x) c(as_numbers(x))
    isTRUE(all.equal(plain(given), plain(fitted), tolerance = 1e-12, check.attributes = FALSE))
  }
  isTRUE(quietly(all(unlist(Map(is_same, source_columns(fit$rows, sources), sources)))))
}
