# The design record: all that is needed to turn data into numbers in the same way again. It is made
# once from the training data, shared by every model, and replayed on new data.
#
# A request for one has the formula's `terms` and `env`, and may add `inputs` (more expressions
# whose levels must be known), `groups` (expressions whose levels may be new) and `gathered` (a
# matrix that stands for the variable `.columns`, whose columns new data supply by name, with
# `gathered_prototypes` if it was made from a data frame), a response's `family` and the
# `functions` of its parameters (see joint-design.R).

gathered_label <- ".columns"

# The design with its variables described, and all the rows, before any is selected.
read_design <- function(request, data) {
  terms <- request$terms
  calls <- term_calls(terms)
  response <- if (attr(terms, "response") == 1) names(calls)[1]
  offsets <- names(calls)[attr(terms, "offset")]
  others <- c(request$inputs, request$groups)
  labels <- labels_of(others)
  closed <- unique(c(names(formula_inputs(terms, calls)), labels[seq_along(request$inputs)]))
  calls <- calls[names(calls) %in% c(response, offsets, closed)]
  calls[labels] <- others

  if (!is.null(request$gathered)) {
    data[[gathered_label]] <- request$gathered
  }
  computed <- vapply(calls, is.call, NA)
  for (call in calls[computed]) {
    check_not_special(call, request$env)
  }
  symbols <- if (any(computed)) symbols_of(calls) else names(calls)
  columns <- find_sources(calls, symbols, data, request$env, request$groups)
  labelled <- names(calls)
  absent <- labelled[!computed & is.na(match(labelled, names(columns)))]
  if (length(absent) > 0) {
    abort(
      "`data` must have the column ",
      ticked(absent),
      ", but has ",
      if (length(data) > 0) ticked(names(data)) else "none",
      "."
    )
  }
  count <- if (length(columns) > 0) NROW(columns[[1]]) else NROW(data)
  if (count == 0 && length(columns) > 0) {
    abort("`data` must have at least one row.")
  }
  env <- capture_environment(calls[computed], request$env, c(names(columns), names(data)))
  variables <- values <- calls
  for (k in seq_along(calls)) {
    value <- if (!computed[k]) columns[[labelled[k]]]
    if (is_bare_numbers(value, count)) {
      variables[[k]] <- list(call = calls[[k]], sources = labelled[k], width = 1L)
      values[[k]] <- as.double(value)
    } else {
      described <- describe_variable(calls[[k]], labelled[k], columns, env, count)
      variables[[k]] <- described$variable
      values[[k]] <- described$value
    }
  }
  if (!is.null(request$gathered)) {
    variables[[gathered_label]]$gathered <- TRUE
    variables[[gathered_label]]$prototypes <- request$gathered_prototypes
  }
  for (label in labels[seq_along(labels) > length(request$inputs)]) {
    if (is.double(values[[label]])) {
      variables[[label]]$is_group <- TRUE
      values[[label]] <- round_groups(values[[label]])
      # Where the column is not needed, a group that exists stands in for it.
      variables[[label]]$stand_in <- values[[label]][!is.na(values[[label]])][1]
    }
  }
  for (label in offsets) {
    values[[label]] <- single_numbers(values[[label]], variables[[label]], label)
    variables[[label]][c("levels", "logical", "ordered")] <- NULL
  }
  environment(terms) <- env
  design <- list(
    terms = terms,
    env = env,
    variables = variables,
    response = response,
    offsets = offsets,
    closed = closed,
    prototypes = source_prototypes(columns)
  )
  design$functions <- request$functions
  design$strata <- if (length(request$family$strata) > 0) labels_of(request$family$strata)
  check_entries(variables[response], values[response], columns, env)
  read <- if (is.null(response)) {
    list(design = design, values = values)
  } else {
    describe_response(design, values, request$family %||% list(name = "gaussian"))
  }
  rows <- new_rows(read$values, columns, count, data)
  list(design = read$design, rows = without_exposure(read$design, rows))
}

single_numbers <- function(value, variable, label, advice = NULL) {
  if (is.null(attributes(value))) {
    return(value)
  }
  if (isTRUE(variable$logical)) {
    return(as.double(value) - 1)
  }
  if (is.factor(value)) {
    abort(
      "The response or offset `",
      label,
      "` must be numeric, not a factor or text such as ",
      quoted(utils::head(
        c(Filter(function(x) is.na(quietly(as.numeric(x))), levels(value)), levels(value)),
        1
      )),
      ".",
      advice
    )
  }
  if (NCOL(value) != 1) {
    abort("The response or offset `", label, "` must have one column, not ", NCOL(value), ".")
  }
  as.vector(value)
}

# The labels of the variables that have levels, other than a logical's.
factor_labels <- function(design, rows) {
  labels <- names(rows$values)[!vapply(rows$values, is.double, NA)]
  if (length(labels) > 0) labels[!vapply(design$variables[labels], `[[`, NA, "logical")]
}

check_text_columns <- function(design, rows, factors = factor_labels(design, rows)) {
  for (label in factors) {
    if (is.name(design$variables[[label]]$call) && label %in% design$closed) {
      check_not_misread(rows$sources[[label]], label)
    }
  }
}

warn_of_twin_levels <- function(design, rows, factors = factor_labels(design, rows)) {
  for (label in factors) {
    warn_of_twins(design$variables[[label]]$levels, label)
  }
}

# Fixes the levels and the linear columns, from the rows that were selected.
settle_design <- function(design, rows, factors = factor_labels(design, rows), count = rows$count) {
  counted_rows <- if (is.null(rows$weights)) TRUE else rows$weights > 0
  if (rows$count == 0 || !any(counted_rows)) {
    abort("There must be at least one row to fit, but `subset` and `weights` leave none.")
  }
  for (label in factors) {
    value <- rows$values[[label]]
    used <- tabulate(value, nlevels(value)) > 0
    if (all(used)) {
      next
    }
    if (is.matrix(design$variables[[label]]$contrasts)) {
      warn(
        "`",
        label,
        "` has no rows at ",
        quoted(levels(value)[!used]),
        ", so its contrasts are dropped."
      )
    }
    design$variables[[label]]$levels <- levels(value)[used]
    if (!is.character(design$variables[[label]]$contrasts)) {
      design$variables[[label]]$contrasts <- NULL
    }
    rows$values[[label]] <- as_levels(value, levels(value)[used])
  }
  design$linear <- describe_linear(design$terms, design$variables, rows)
  if (!is.null(design$functions)) {
    design$functions <- describe_functions(design, rows)
  }
  if (takes(design, "entry")) {
    design$linear$intercept <- FALSE
  }
  list(design = settle_classes(design, count), rows = rows)
}

make_design <- function(request, data, selection) {
  read <- read_design(request, data)
  rows <- select_rows(read$rows, selection, read$design)
  factors <- factor_labels(read$design, rows)
  if (length(factors) > 0) {
    check_text_columns(read$design, rows, factors)
    warn_of_twin_levels(read$design, rows, factors)
  }
  made <- settle_design(read$design, rows, factors)
  made$rows <- read_response(made$design, made$rows)
  made
}

input_labels <- function(design) setdiff(names(design$variables), design$response)

sources_of <- function(design, labels) {
  sources <- character()
  for (variable in design$variables[labels]) {
    sources <- c(sources, variable$sources)
  }
  unique(sources)
}
