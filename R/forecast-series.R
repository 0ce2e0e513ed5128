# Which of a fit's inputs are its time, which tell its series apart, and which are regressors.

# A ts as a formula and its data. The columns of an mts are the levels of `series`. What it
# `implied` stands in for those of gpr()'s `arguments` that were not given.
series_form <- function(series, label, arguments) {
  response <- if (is.name(label) && !as.character(label) %in% c("time", "series")) {
    label
  } else {
    quote(y)
  }
  data <- data.frame(time = rep(c(stats::time(series)), NCOL(series)))
  data[[as.character(response)]] <- c(series)
  # An msts names its cycles in steps.
  steps <- attr(series, "msts") %||% stats::frequency(series)
  kernel <- k_auto("time", period = if (any(steps > 1)) steps[steps > 1] / stats::frequency(series))
  kernel$is_series <- TRUE
  form <- list(
    data = data,
    formula = stats::as.formula(call("~", response, quote(time)), baseenv()),
    kernel = kernel,
    matrix_columns = list(width = 1L, labels = "time"),
    undone = if (!is.null(computed_response(label))) given_transform(label)
  )
  is_plain <- !any(c("family", "noise_sd", "kernel", "offset") %in% arguments)
  power <- if (is_plain && is.null(computed_response(label))) series_power(series)
  form$implied$family <- if (!is.null(power)) family_box_cox(power)
  if (NCOL(series) > 1) {
    with_several_series(form, series, power)
  } else if (!"kernel" %in% arguments && has_nested_cycles(steps, length(series))) {
    with_nested_cycles(form, sort(steps), stats::frequency(series))
  } else {
    form
  }
}

has_nested_cycles <- function(steps, count) {
  all(is_whole(min(steps)), count > max(steps), any(vapply(steps, has_inner_cycle, NA, min(steps))))
}

# Each step of the shortest cycle drifts by itself, as in the method of Holt and Winters. That is a
# chain with one state for each row, where a smooth cycle's drift has two for each harmonic.
with_nested_cycles <- function(form, steps, frequency) {
  cycles <- lapply(steps, function(own) {
    bquote(k_periodic(time, period = .(own / frequency), name = .(paste("cycle of", own))))
  })
  step <- bquote(factor(round((time - .(form$data$time[1])) * .(frequency)) %% .(steps[1])))
  form$formula[[3]] <- join_sum(c(
    quote(k_matern(time, name = "trend")),
    cycles[-1],
    bquote(k_matern(time, nu = 1 / 2, by = .(step), name = .(paste("cycle of", steps[1])))),
    quote(k_matern(time, nu = 1 / 2, name = "fast"))
  ))
  form$kernel <- NULL
  form
}

# Each series has a level, a noise and a curve of its own, beside a curve that they share. Where
# the series' spreads differ much, both curves are in units of those.
with_several_series <- function(form, series, power) {
  names <- make.unique(colnames(series) %||% paste("Series", seq_len(ncol(series))))
  form$data$series <- factor(rep(names, each = nrow(series)), names)
  form$data <- form$data[!is.na(c(series)), ]
  values <- to_power(
    matrix(series, nrow(series)),
    if (!is.null(power)) new_power(power)
  )
  sds <- apply(values, 2, stats::sd, na.rm = TRUE)
  sds <- replace(sds, is.na(sds) | sds == 0, max(sds, 1e-8, na.rm = TRUE))
  auto <- function(...) {
    as.call(c(quote(k_auto), quote(time), list(period = form$kernel$period, ...)))
  }
  shared <- auto(name = "shared")
  own <- auto(by = quote(series), name = "own")
  if (max(sds) > 2 * min(sds)) {
    spreads <- stats::setNames(signif(sds / exp(mean(log(sds))), 2), names)
    shared$by <- bquote(unname(.(spreads)[as.character(series)]))
    own <- bquote(.(own) * k_constant(sd = 1, by = .(shared$by)))
  }
  form$formula[[3]] <- bquote(series + .(shared) + .(own))
  form$kernel <- form$matrix_columns <- NULL
  form$implied$noise_sd <- stats::as.formula(quote(~series), baseenv())
  form
}

# Of those `names` that pass each of the `tests` in turn, unless none does.
narrow_down <- function(names, tests) {
  for (test in tests) {
    passed <- Filter(test, names)
    names <- if (length(passed) > 0) passed else names
  }
  names
}

is_evenly_spaced <- function(values) {
  runs <- rle(sort(as_numbers(values)))
  # Months differ by a tenth, and a few times may be missing.
  is_usual <- function(sizes, share) mean(abs(sizes / stats::median(sizes) - 1) < 0.12) > share
  length(runs$values) > 2 && is_usual(diff(runs$values), 0.7) && is_usual(runs$lengths, 0.9)
}

# The `name` of a fit's time, its `values` in the active rows, and all the inputs' `columns`. The
# names that are `given` in new data are likelier to be regressors.
time_input <- function(fit, purpose, given = NULL) {
  rows <- active_rows(training_rows(fit, purpose))
  columns <- source_columns(rows, sources_of(fit$design, input_labels(fit$design)))
  is_number <- function(column) column_type(column) %in% numeric_types && NCOL(column) == 1
  leaves <- if (!is.null(fit$model$settings$kernel)) kernel_leaves(fit$model$settings$kernel)
  leaves <- Filter(function(leaf) leaf$type != "group", leaves)
  in_kernel <- unlist(lapply(leaves, function(leaf) lapply(leaf$inputs, all.vars)))
  name <- narrow_down(
    names(Filter(is_number, columns)),
    list(
      function(name) inherits(columns[[name]], c("Date", "POSIXct", "yearmon", "yearqtr")),
      function(name) name %in% in_kernel,
      function(name) !name %in% given,
      function(name) is_evenly_spaced(columns[[name]]),
      function(name) !anyDuplicated(columns[[name]])
    )
  )
  if (length(name) != 1) {
    abort(
      purpose,
      " needs a fit with one input that is a time, but this has ",
      if (length(columns) > 0) ticked(names(columns)) else "none",
      "."
    )
  }
  list(name = name, values = columns[[name]], columns = columns)
}

# Where times repeat, the groups that tell the rows of one time apart are the series. The result has
# their `names`, each row's `number`, and a `table` of what is constant within each series.
find_series <- function(fit, time) {
  columns <- time$columns[names(time$columns) != time$name]
  is_group <- function(own) !is.null(own$levels %||% own$is_group) && !isTRUE(own$logical)
  groups <- sources_of(fit$design, names(Filter(is_group, fit$design$variables)))
  number_of <- function(columns) {
    codes <- lapply(unname(columns), function(column) as.double(match(column, unique(column))))
    keys <- scrambled(do.call(cbind, codes))
    match(keys, unique(keys))
  }
  distinct <- function(names) max(number_of(c(list(time$values), columns[names])))
  names <- intersect(groups, names(columns))
  # Those that change within a series are dropped first, being the likeliest regressors.
  by_time <- intersect(sources_of(fit$design, kernel_group_labels(fit)), names)
  for (name in c(setdiff(names, by_time), by_time)) {
    if (distinct(setdiff(names, name)) == distinct(names)) names <- setdiff(names, name)
  }
  if (length(names) == 0) {
    return(list(number = rep(1L, length(time$values)), count = 1L, table = list()))
  }
  number <- number_of(columns[names])
  first <- match(seq_len(max(number)), number)
  is_constant <- function(column) all(take_rows(column, first[number]) == column)
  table <- lapply(Filter(is_constant, columns), take_rows, first)
  list(names = names, number = number, count = length(first), table = table)
}

kernel_group_labels <- function(fit) {
  kernel <- fit$model$settings$kernel
  if (!is.null(kernel)) labels_of(kernel_expressions(kernel)$groups)
}

series_labels <- function(columns) {
  do.call(paste, c(unname(lapply(columns, as.character)), sep = ", "))
}

# The columns of the rows to forecast: `h` for each series, or else those of `newdata`.
future_rows <- function(time, series, h, newdata) {
  labels <- if (!is.null(series$names)) series_labels(series$table[series$names])
  is_named <- !is.null(labels) && all(series$names %in% names(newdata))
  count <- if (is.null(newdata)) h else nrow(newdata)
  check_memory(
    50 * as.double(count) * if (is_named) 1 else series$count,
    paste("A forecast of", counted(count, "time")),
    "Use a smaller `h`"
  )
  number <- if (is_named) {
    match(series_labels(newdata[series$names]), labels)
  } else {
    rep(seq_len(series$count), each = count)
  }
  if (anyNA(number)) {
    unknown <- unique(series_labels(newdata[series$names])[is.na(number)])
    abort("`newdata` must have only the series that were fitted, not ", quoted(unknown), ".")
  }
  step <- stats::ave(number, number, FUN = seq_along)
  if (!is.null(h) && !all(tabulate(number) %in% c(0, h))) {
    abort(
      "`newdata` must have `h` = ",
      counted(h, "row"),
      if (is_named) " for each series",
      ", not ",
      setdiff(tabulate(number), c(0, h))[1],
      "."
    )
  }
  future <- lapply(series$table, take_rows, number)
  future[[time$name]] <- continue_times(time$values, max(step))[step]
  given <- lapply(newdata, take_rows, if (is_named) seq_along(step) else step)
  future[names(given)] <- given
  check_regressors(future, names(time$columns))
  structure(future, class = "data.frame", row.names = .set_row_names(length(step)))
}

check_regressors <- function(future, needed) {
  absent <- setdiff(needed, names(future))
  if (length(absent) > 0) {
    abort("A forecast needs the future values of ", ticked(absent), ". Give them in `newdata`.")
  }
  for (name in needed[vapply(future[needed], anyNA, NA)]) {
    rows <- which(rowSums(is.na(as.matrix(future[[name]]))) > 0)
    abort(
      "A forecast needs every future value of `",
      name,
      "`, but row ",
      listing(rows),
      " has none."
    )
  }
}
