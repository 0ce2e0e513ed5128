# Making an expression safe to replay: bases and summaries of the training data are written into
# it, and what it takes from the formula's environment is copied, so that the fit stands alone.

opaque_calls <- c("function", "~", "quote", "::", ":::")

# The names that an expression reads as values.
symbols_in <- function(expression) {
  if (is.name(expression)) {
    name <- as.character(expression)
    return(name[nzchar(name)])
  }
  if (!is.call(expression) || call_name(expression) %in% c("::", ":::")) {
    return(character())
  }
  parts <- as.list(expression)[-1]
  if (call_name(expression) %in% c("$", "@")) {
    parts <- parts[1]
  }
  symbols_of(parts)
}

symbols_of <- function(expressions) {
  symbols <- labels_of(expressions)
  nested <- !vapply(expressions, is.name, NA)
  if (any(nested)) {
    symbols <- unlist(replace(as.list(symbols), nested, lapply(expressions[nested], symbols_in)))
  }
  distinct(symbols[nzchar(symbols)])
}

# Copies the functions and constants that `expressions` use. `skip` names the data's columns.
capture_environment <- function(expressions, env, skip) {
  captured <- new.env(parent = topenv(env))
  if (length(expressions) == 0) {
    return(captured)
  }
  values <- symbols_of(expressions)
  for (name in setdiff(values, skip)) {
    if (exists(name, env)) assign(name, get(name, env), captured)
  }
  for (name in setdiff(unlist(lapply(expressions, all.names)), c(values, "::", ":::"))) {
    found <- get0(name, env, "function") %||% if (name == "lonlat") lonlat
    if (!is.null(found) && !identical(found, get0(name, baseenv()))) {
      assign(name, by_reference(found, name), captured)
    }
  }
  captured
}

# A package's function is kept by name, since a saved copy could outlive the internals that it
# calls.
by_reference <- function(fun, name) {
  home <- environment(fun)
  if (!isNamespace(home) || !name %in% getNamespaceExports(home) || !identical(fun, home[[name]])) {
    return(fun)
  }
  target <- call("::", as.name(getNamespaceName(home)), as.name(name))
  as.function(c(formals(function(...) NULL), as.call(c(target, quote(...)))), baseenv())
}

evaluate_call <- function(call, columns, env, label = label_of(call)) {
  explain_errors(eval(call, columns, env), "`", label, "` could not be evaluated")
}

quietly <- function(code) tryCatch(suppressWarnings(code), error = function(error) NULL)

# Freezes calls from the inside out, where makepredictcall() alone sees only the outermost.
freeze_call <- function(call, columns, env, count, value = quietly(eval(call, columns, env))) {
  if (!is.call(call) || call_name(call) %in% c(opaque_calls, "$", "@")) {
    return(call)
  }
  if (!any(symbols_in(call) %in% names(columns)) || is.null(value)) {
    return(call)
  }
  if (is.atomic(value) && NROW(value) != count) {
    return(value)
  }
  for (k in seq_along(call)[-1]) {
    if (is.call(call[[k]])) call[[k]] <- freeze_call(call[[k]], columns, env, count)
  }
  if (call_name(call) == "scale") {
    # makepredictcall() misses base::scale(), and arguments given by position.
    call <- match.call(base::scale, call)
    call$center <- attr(value, "scaled:center") %||% FALSE
    call$scale <- attr(value, "scaled:scale") %||% FALSE
    return(call)
  }
  stats::makepredictcall(value, call)
}

# Whether `call` gives some rows other values when they come without the rest, as rank() does.
depends_on_other_rows <- function(call, columns, env, value) {
  comparable <- function(x) if (column_type(x) == "levels") as.character(x) else as.double(x)
  count <- NROW(value)
  for (index in list(evenly_spaced(count, 5), c(count, count), rev(evenly_spaced(count, 3)))) {
    alone <- quietly(eval(call, lapply(columns, take_rows, index), env))
    if (is.null(alone)) {
      next
    }
    together <- take_rows(clean_column(value, ""), index)
    if (!isTRUE(all.equal(comparable(clean_column(alone, "")), comparable(together)))) {
      return(TRUE)
    }
  }
  FALSE
}
