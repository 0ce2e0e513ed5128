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

right_side <- function(formula) .subset2(formula, length(formula))

with_right_side <- function(formula, right) {
  class <- oldClass(formula)
  formula <- unclass(formula)
  formula[[length(formula)]] <- right
  oldClass(formula) <- class
  formula
}

# The operands of a chain of `+` and `-`, with their signs. A loop, as chains can be very long.
split_sum <- function(expression) {
  parts <- list()
  signs <- character()
  while ((sign <- call_name(expression)) == "+" || sign == "-") {
    parts <- c(expression[[length(expression)]], parts)
    signs <- c(sign, signs)
    if (length(expression) == 2) {
      return(list(parts = parts, signs = signs))
    }
    expression <- expression[[2]]
  }
  list(parts = c(expression, parts), signs = c("+", signs))
}

removed_terms <- function(formula, names = all.names(formula)) {
  if (!any(names == "-")) {
    return(list())
  }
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
  blank <- NULL
  symbols <- all.names(formula)
  if (any(symbols == ".")) {
    columns <- names(data)
    if (is.null(columns)) {
      abort("`data` must be given, with names, for a formula with `.`.")
    }
    check_columns_present(columns, columns, "data")
    if (!all(nzchar(columns))) {
      abort("Every column of `data` must have a name for `.` to be used.")
    }
    # terms() needs only the names, and would copy a list to get them.
    blank <- vector("list", length(columns))
    attributes(blank) <- list(names = columns, class = "data.frame")
  }
  removed <- removed_terms(formula, symbols)
  if (length(removed) > 0) {
    unknown <- setdiff(labels_of(Filter(is.name, removed)), c(names(data), "."))
    unknown <- unknown[!vapply(unknown, exists, NA, envir = environment(formula))]
    if (length(unknown) > 0) {
      abort("`data` must have the column ", ticked(unknown), " to remove it.")
    }
  }
  explain_errors(stats::terms.formula(formula, data = blank), "`formula` could not be read")
}

# terms() takes time and memory quadratic in the columns, so when `.` stands for very many, the
# plain numeric ones travel as one matrix.
formula_request <- function(formula, data) {
  request <- list(env = environment(formula) %||% globalenv())
  parts <- if (length(data) > 1000) split_sum(right_side(formula))$parts
  dots <- if (!is.null(parts)) labels_of(parts) == "."
  if (any(dots) && !"." %in% unlist(lapply(parts[!dots], all.names))) {
    plain <- vapply(data, function(column) is.numeric(column) && is.null(dim(column)), NA)
    plain <- plain & !names(data) %in% all.vars(formula)
    check_columns_present(names(data), names(data), "data")
    request <- c(request, gather_frame(.subset(data, plain)))
    data <- c(list(.columns = NULL), .subset(data, !plain))
  }
  c(request, list(terms = expand_terms(formula, data)))
}

# A data frame of `columns`, with the rows of the matrix or vector `x`.
new_frame <- function(columns, x) {
  rows <- usable_names(dimnames(x)[[1]]) %||% c(NA, -NROW(x))
  attributes(columns) <- list(names = names(columns), class = "data.frame", row.names = rows)
  columns
}

as_input_frame <- function(x, labels) {
  bare <- unname(x)
  columns <- vector("list", length(labels))
  for (j in seq_along(columns)) {
    columns[[j]] <- if (is.matrix(x)) bare[, j] else bare
  }
  names(columns) <- labels
  new_frame(columns, x)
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
      form$data <- new_frame(list(), x)
    } else {
      labels <- names %||% if (is.matrix(x)) paste0("x", seq_len(ncol(x))) else "x"
      form$matrix_columns <- list(names = names, width = NCOL(x), labels = labels)
      form$data <- as_input_frame(x, labels)
    }
  }
  response <- utils::tail(make.unique(c(names(form$data), "y")), 1)
  form$data <- as.data.frame(form$data)
  form$data[[response]] <- if (is.data.frame(y)) numeric_matrix(y) else y
  right <- if (is.null(form$gathered)) quote(.) else as.name(gathered_label)
  if (!intercept) {
    right <- call("+", 0, right)
  }
  c(form, list(formula = stats::as.formula(call("~", as.name(response), right), baseenv())))
}

# The expressions that the terms of a formula use.
formula_inputs <- function(terms, calls = term_calls(terms)) {
  factors <- attr(terms, "factors")
  calls[if (length(factors) > 0) .rowSums(factors, length(calls), ncol(factors)) > 0]
}
