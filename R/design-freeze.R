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
  unique(symbols[nzchar(symbols)])
}

# Copies the functions and constants that `expressions` use. `skip` names the data's columns.
capture_environment <- function(expressions, env, skip) {
  captured <- new.env(parent = topenv(env))
  if (length(expressions) == 0) {
    return(captured)
  }
  values <- symbols_of(expressions)
  functions <- setdiff(unlist(lapply(expressions, all.names)), c(values, "::", ":::"))
  if ("lonlat" %in% functions) {
    bind_by_reference(captured, "lonlat", "woodbury")
  }
  copy_bindings(captured, env, setdiff(values, skip), functions, new.env())
}

# `visited` has the `originals` of the user's functions that were met so far, and their `copies`.
copy_bindings <- function(captured, env, values, functions, visited) {
  for (name in union(values, functions)) {
    mode <- if (name %in% functions) "function" else "any"
    # A name may be absent, or an argument that was never given.
    fetched <- if (name != "...") quietly(list(get(name, env, mode = mode)))
    if (is.null(fetched)) {
      next
    }
    found <- fetched[[1]]
    if (is.function(found) && identical(found, get0(name, baseenv()))) {
      next
    }
    home <- if (is.function(found)) environment(found)
    rm(list = intersect(name, names(captured)), envir = captured)
    if (
      isNamespace(home) && name %in% getNamespaceExports(home) && identical(found, home[[name]])
    ) {
      bind_by_reference(captured, name, getNamespaceName(home))
    } else {
      assign(name, if (is.null(home)) found else self_contained(found, visited), captured)
    }
  }
  captured
}

# R saves a function, or sends it to a worker, without what it takes from the workspace.
self_contained <- function(fun, visited) {
  home <- environment(fun)
  if (isNamespace(home) || isS4(fun)) {
    return(fun)
  }
  known <- Position(function(other) identical(other, fun), visited$originals)
  if (!is.na(known)) {
    return(visited$copies[[known]])
  }
  copy <- fun
  environment(copy) <- new.env(parent = home)
  visited$originals <- c(visited$originals, fun)
  visited$copies <- c(visited$copies, copy)
  used <- suppressWarnings(codetools::findGlobals(fun, merge = FALSE))
  copy_bindings(environment(copy), home, used$variables, used$functions, visited)
  copy
}

# A package's function is kept by name, since a saved copy could outlive the internals that it
# calls.
bind_by_reference <- function(env, name, package) {
  getter <- as.function(list(call("::", as.name(package), as.name(name))), baseenv())
  makeActiveBinding(name, getter, env)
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
  comparable <- function(x) if (column_type(x) == "levels") as.character(x) else as_numbers(x)
  count <- NROW(value)
  for (index in list(evenly_spaced(count, 5), c(count, count), rev(evenly_spaced(count, 3)))) {
    alone <- quietly(eval(call, lapply(columns, take_rows, index), env))
    if (is.null(alone)) {
      next
    }
    together <- take_rows(clean_column(value, ""), index)
    alone <- clean_column(alone, "")
    if (has_units(together)) {
      alone <- quietly(conform_units(alone, together[0], ""))
    }
    if (!isTRUE(all.equal(c(comparable(alone)), c(comparable(together)), check.names = FALSE))) {
      return(TRUE)
    }
  }
  FALSE
}
