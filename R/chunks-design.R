# A design for data in pieces, and the rows of one piece under it.

chunk_selection <- function(selection, envs) {
  arguments <- Filter(Negate(is.null), selection[c("weights", "subset")])
  list(
    expressions = lapply(arguments, `[[`, "expression"),
    envs = lapply(envs, `%||%`, globalenv()),
    na.action = selection$na.action
  )
}

# At least two, as a summary of one row looks like a value for it.
first_rows <- function(data, task) {
  data[rep_len(seq_len(nrow(data)), min(max(nrow(data), 2), 2000)), , drop = FALSE]
}

# A task with the `design`, the `request` it came from, and what a worker needs to select rows.
chunk_task <- function(chunks, request_for, selection) {
  for (number in seq_along(chunks$pieces)) {
    head <- fold_chunks(chunks, list(reduce = first_rows), number)
    if (!is.null(head)) break
  }
  if (is.null(head)) {
    abort("`data` must have at least one row, but every piece is empty.")
  }
  request <- request_for(head)
  read <- withCallingHandlers(read_design(request, head), woodbury_error = function(error) {
    abort(piece_label(chunks$pieces, number), " could not be used: ", conditionMessage(error))
  })
  if (has_responses(read)) {
    abort(
      "With `data_chunks()` there must be one response, not ",
      ticked(read$design$responses),
      "."
    )
  }
  if (length(request$functions) > 0 || takes(read$design, "entry")) {
    abort(under_family(read$design), "this model needs the rows in memory, not `data_chunks()`.")
  }
  check_text_columns(read$design, read$rows)
  for (label in names(read$design$variables)) {
    check_piecewise(read$design$variables[[label]], label)
  }
  sources <- sources_of(read$design, names(read$design$variables))
  outside <- setdiff(sources, c(names(head), gathered_label))
  if (length(outside) > 0) {
    abort("With `data_chunks()`, ", ticked(outside), " must be a column of the pieces.")
  }
  for (name in names(selection$expressions)) {
    check_piecewise_argument(selection$expressions[[name]], name, head, selection$envs)
  }
  task <- list(
    design = read$design,
    types = column_types(head, intersect(sources, names(head))),
    na.action = selection$na.action,
    expressions = selection$expressions,
    env = capture_environment(
      selection$expressions,
      argument_environment(symbols_of(selection$expressions), head, selection$envs),
      names(head)
    )
  )
  if (any(vapply(read$rows$values, is.factor, NA))) {
    examples <- fold_chunks(chunks, c(task, reduce = level_examples, combine = merge_examples))
    if (is.null(examples)) {
      abort_no_rows()
    }
    request <- request_for(examples$data)
    request$family$is_default <- NULL
    read <- read_design(request, examples$data)
    warn_of_twin_levels(read$design, read$rows)
  }
  if (!is.null(selection$expressions$weights)) {
    read$design$weights <- describe_weights(selection$expressions$weights, head, selection$envs)
  }
  # These rows are only examples of the levels, and the others are not counted yet.
  task$design <- settle_design(read$design, read$rows, count = Inf)$design
  c(task, list(request = request[intersect(c("kernel", "noise"), names(request))]))
}

abort_no_rows <- function() {
  abort("There must be at least one complete row to fit, but no piece has one.")
}

# A term is computed a piece at a time only if nothing about it is learnt from the rows.
check_piecewise <- function(variable, label) {
  if (is.name(variable$call)) {
    return(invisible())
  }
  typed <- str2lang(label)
  given <- names(typed)
  written_out <- all(c("knots", "Boundary.knots") %in% given) ||
    call_name(typed) == "scale" &&
      length(typed) == 4 &&
      all(vapply(as.list(typed)[3:4], function(value) is.numeric(value) || isFALSE(value), NA))
  if (variable$unstable || label_of(variable$call) != label && !written_out) {
    abort(
      "`",
      label,
      "` depends on all the rows at once, which `data_chunks()` never has. Write its ",
      "constants out, as in `poly(x, 2, raw = TRUE)` or `I((x - 10) / 2)`."
    )
  }
}

check_piecewise_argument <- function(expression, name, head, envs) {
  if (call_name(expression) == "which") {
    expression <- expression[[2]]
  }
  design <- argument_design(expression, head, envs)
  if (!is.null(design)) {
    return(check_piecewise(design$variables[[1]], names(design$variables)))
  }
  value <- quietly(eval(expression, head, argument_environment(symbols_in(expression), head, envs)))
  if (length(value) > 1 || is.numeric(value) && name == "subset") {
    abort("With `data_chunks()`, `", name, "` must be computed from each row's own columns.")
  }
}

# NA for a column with no values, which a reader cannot type.
column_types <- function(data, names) {
  vapply(
    names,
    function(name) {
      column <- clean_column(data[[name]], name)
      if (is_all_missing(column)) {
        NA_character_
      } else if (is.logical(column)) {
        "logical values"
      } else {
        column_type(column)
      }
    },
    ""
  )
}

# The piece's rows that count, with how many were `dropped` for missing values.
piece_rows <- function(data, task, strict = TRUE) {
  check_columns_present(names(task$types), names(data), "read(piece)")
  types <- column_types(data, names(task$types))
  changed <- which(types != task$types)[1]
  if (!is.na(changed)) {
    abort(
      "`",
      names(types)[changed],
      "` must hold ",
      task$types[changed],
      " as in the first piece, not ",
      types[changed],
      "."
    )
  }
  rows <- replay_design(
    task$design,
    data,
    names(task$design$variables),
    "read(piece)",
    strict = FALSE
  )
  selection <- lapply(task$expressions, evaluate_call, data, task$env)
  if (!is.null(task$design$weights$design)) {
    selection$weights <- weights_as_in_fit(task$design$weights$design, data)
  }
  selected <- select_rows(
    rows,
    c(selection, list(na.action = task$na.action)),
    task$design,
    in_piece = TRUE
  )
  rows <- active_rows(if (strict) read_response(task$design, selected) else selected)
  for (label in if (strict) names(Filter(is.factor, rows$values))) {
    variable <- task$design$variables[[label]]
    rows$values[[label]] <- as_levels(rows$values[[label]], variable$levels)
    check_levels_seen(rows$values[[label]], variable, label)
  }
  rows$dropped <- length(selected$omitted)
  rows
}

# A row for each level of each factor, from which a design with all the levels can be made.
level_examples <- function(data, task) {
  rows <- piece_rows(data, task, strict = FALSE)
  if (rows$count == 0) {
    return(NULL)
  }
  first <- Reduce(`|`, lapply(Filter(is.factor, rows$values), function(value) !duplicated(value)))
  list(data = data[row_index(rows)[first], , drop = FALSE])
}

merge_examples <- function(total, part, task) {
  shared <- intersect(names(total$data), names(part$data))
  data <- rbind(total$data[shared], part$data[shared])
  for (name in names(Filter(is.factor, data))) {
    # Levels that each piece sorted for itself are sorted again, as for the data in one piece.
    own <- list(levels(total$data[[name]]), levels(part$data[[name]]))
    numbers <- quietly(as.numeric(levels(data[[name]])))
    key <- if (anyNA(numbers)) identity else as.numeric
    if (
      !identical(own[[1]], own[[2]]) &&
        !any(vapply(own, function(levels) is.unsorted(key(levels)), NA))
    ) {
      data[[name]] <- factor(data[[name]], levels(data[[name]])[order(key(levels(data[[name]])))])
    }
  }
  task$expressions <- NULL
  level_examples(data, task)
}
