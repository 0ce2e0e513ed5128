# From what the user typed, a formula or a matrix, to a request for a design.

is_formula <- function(value) inherits(value, "formula")

# What a fitter dispatches on: its `formula` argument, wherever that stands, or else `x`.
dispatch_object <- function(x, ...) {
  named <- match("formula", ...names())
  if (!is.na(named)) {
    return(...elt(named))
  }
  if (missing(x)) {
    abort("A formula or a matrix `x` must be given.")
  }
  x
}

check_formula <- function(formula, sides) {
  if (length(formula) != sides + 1) {
    rule <- if (sides == 2) {
      "have a response, as in `y ~ x`"
    } else {
      "have no response, as in `~ a + b`"
    }
    abort("`formula` must ", rule, ", not `", deparse1(formula), "`.")
  }
}

right_side <- function(formula) formula[[length(formula)]]

with_right_side <- function(formula, right) {
  formula[[length(formula)]] <- right
  formula
}

# The operands of a chain of `+` and `-`, with their signs. A loop, as chains can be very long.
split_sum <- function(expression) {
  parts <- list()
  signs <- character()
  while (call_name(expression) %in% c("+", "-")) {
    parts <- c(expression[[length(expression)]], parts)
    signs <- c(call_name(expression), signs)
    if (length(expression) == 2) {
      return(list(parts = parts, signs = signs))
    }
    expression <- expression[[2]]
  }
  list(parts = c(expression, parts), signs = c("+", signs))
}

removed_terms <- function(formula) {
  sum <- split_sum(right_side(formula))
  sum$parts[sum$signs == "-"]
}

join_sum <- function(parts, signs = rep("+", length(parts))) {
  if (length(parts) == 0) {
    return(1)
  }
  total <- if (signs[1] == "-") call("-", parts[[1]]) else parts[[1]]
  for (k in seq_along(parts)[-1]) {
    total <- call(signs[k], total, parts[[k]])
  }
  total
}

expand_terms <- function(formula, data) {
  if ("." %in% all.names(formula)) {
    if (is.null(names(data))) {
      abort("`data` must be given, with names, for a formula with `.`.")
    }
    check_columns_present(names(data), names(data), "data")
    if (!all(nzchar(names(data)))) {
      abort("Every column of `data` must have a name for `.` to be used.")
    }
  }
  # terms() needs only the names, and would copy a list to get them.
  blank <- structure(rep(list(logical()), length(data)), names = names(data), class = "data.frame")
  removed <- removed_terms(formula)
  unknown <- setdiff(vapply(Filter(is.name, removed), label_of, ""), c(names(data), "."))
  unknown <- unknown[!vapply(unknown, exists, NA, envir = environment(formula))]
  if (length(unknown) > 0) {
    abort("`data` must have the column ", ticked(unknown), " to remove it.")
  }
  explain_errors(
    stats::terms(formula, data = if (length(data) > 0) blank, simplify = TRUE),
    "`formula` could not be read"
  )
}

# terms() takes time and memory quadratic in the columns, so when `.` stands for very many, the
# plain numeric ones travel as one matrix.
formula_request <- function(formula, data) {
  request <- list(env = environment(formula) %||% globalenv())
  parts <- split_sum(right_side(formula))$parts
  dots <- vapply(parts, identical, NA, quote(.))
  if (length(data) > 1000 && any(dots) && !"." %in% unlist(lapply(parts[!dots], all.names))) {
    plain <- vapply(data, function(column) is.numeric(column) && is.null(dim(column)), NA)
    plain <- plain & !names(data) %in% all.vars(formula)
    check_columns_present(names(data), names(data), "data")
    request$gathered <- numeric_matrix(.subset(data, plain))
    data <- c(list(.columns = NULL), .subset(data, !plain))
  }
  c(request, list(terms = expand_terms(formula, data)))
}

as_input_frame <- function(x, labels) {
  frame <- lapply(seq_len(NCOL(x)), function(j) if (is.matrix(x)) unname(x[, j]) else unname(x))
  structure(
    frame,
    names = labels,
    class = "data.frame",
    row.names = usable_names(rownames(x)) %||% c(NA, -NROW(x))
  )
}

# The formula and data that stand for a call with `x` and `y`. Unless `gather`, each column of a
# matrix becomes a variable.
matrix_form <- function(x, y, intercept, gather) {
  check_flag(intercept, "intercept")
  check_rule(
    is.data.frame(x) || is.numeric(x) || is.logical(x),
    x,
    "x",
    "a formula, a numeric matrix or a data frame"
  )
  check_rule(
    NROW(y) == NROW(x),
    y,
    "y",
    paste("a vector with a value for each of the", counted(NROW(x), "row"))
  )
  form <- list(data = x)
  if (!is.data.frame(x)) {
    x <- as_numbers(clean_column(x, "x"))
    names <- usable_names(colnames(x))
    if (gather) {
      form$gathered <- if (is.matrix(x)) x else cbind(x)
      form$data <- structure(
        list(),
        class = "data.frame",
        row.names = usable_names(rownames(x)) %||% c(NA, -NROW(x))
      )
    } else {
      labels <- names %||% if (is.matrix(x)) paste0("x", seq_len(ncol(x))) else "x"
      form$matrix_columns <- list(names = names, width = NCOL(x), labels = labels)
      form$data <- as_input_frame(x, labels)
    }
  }
  response <- utils::tail(make.unique(c(names(form$data), "y")), 1)
  form$data <- as.data.frame(form$data)
  form$data[[response]] <- y
  right <- if (is.null(form$gathered)) quote(.) else as.name(gathered_label)
  if (!intercept) {
    right <- call("+", 0, right)
  }
  c(form, list(formula = stats::as.formula(call("~", as.name(response), right), baseenv())))
}

# The expressions that the terms of a formula use.
formula_inputs <- function(terms) {
  calls <- term_calls(terms)
  calls[vapply(calls, label_of, "") %in% unlist(term_variables(terms))]
}
