# Validators. Each states the rule and then the offending value.

check_rule <- function(holds, value, name, rule) {
  if (length(holds) != 1 || is.na(holds) || !holds) {
    abort("`", name, "` must be ", rule, ", not ", describe(value), ".")
  }
  invisible(value)
}

# Numbers with units of their own would lose them.
is_numbers <- function(value) {
  is.numeric(value) && length(value) > 0 && !has_units(value) && all(is.finite(value))
}

check_flag <- function(value, name) {
  check_rule(is.logical(value) && length(value) == 1 && !is.na(value), value, name, "TRUE or FALSE")
}

is_counts <- function(value, least = 1) {
  is_numbers(value) && all(value == round(value) & value >= least & value <= .Machine$integer.max)
}

check_count <- function(value, name, least = 1) {
  check_rule(
    length(value) == 1 && is_counts(value, least),
    value,
    name,
    paste("a whole number of at least", least)
  )
  as.integer(value)
}

check_string <- function(value, name) {
  holds <- is.character(value) && length(value) == 1 && !is.na(value) && nzchar(value)
  check_rule(holds, value, name, "one string")
}

check_level <- function(level, name = "level") {
  holds <- is_numbers(level) && length(level) == 1 && level > 0 && level < 1
  check_rule(holds, level, name, "a number between 0 and 1")
}

# As match.arg(), with a classed error.
check_choice <- function(value, choices, name) {
  if (
    is.character(value) && length(value) > 1 && value[1] == choices[1] && all(value %in% choices)
  ) {
    return(choices[1])
  }
  found <- if (is.character(value) && length(value) == 1) pmatch(value, choices) else NA
  check_rule(!is.na(found), value, name, paste("one of", quoted(choices)))
  choices[found]
}

check_dots_empty <- function(caller, ...) {
  if (...length() == 0) {
    return(invisible())
  }
  given <- as.list(substitute(list(...)))[-1]
  labels <- names(given) %||% character(length(given))
  labels[labels == ""] <- strtrim(labels_of(given[labels == ""]), 40)
  abort("`", caller, "()` has no argument ", ticked(labels), ".")
}

check_installed <- function(package, purpose) {
  if (!requireNamespace(package, quietly = TRUE)) {
    abort("The package ", package, " must be installed ", purpose, ".")
  }
}

# The text that names an expression in a model frame.
label_of <- function(expression) {
  if (is.name(expression)) as.character(expression) else deparse1(expression)
}

# The same for a list. Every fit calls this often, and a loop is twice as fast as the alternatives.
labels_of <- function(expressions) {
  labels <- character(length(expressions))
  for (k in seq_along(expressions)) {
    labels[k] <- if (is.name(expressions[[k]])) {
      as.character(expressions[[k]])
    } else if (length(expressions[[k]]) > 1) {
      deparse1(expressions[[k]])
    } else {
      as.character(expressions[k])
    }
  }
  labels
}

# The name of the function that a call makes, without its package.
call_name <- function(expression) {
  if (!is.call(expression)) {
    return("")
  }
  head <- expression[[1]]
  if (is.call(head) && identical(head[[1]], quote(`::`))) {
    head <- head[[3]]
  }
  if (is.name(head)) as.character(head) else ""
}

distinct_expressions <- function(expressions) {
  names(expressions) <- NULL
  if (length(expressions) < 2) expressions else expressions[!duplicated.default(expressions)]
}

# Other packages' generics pass much that is no request. So the arguments that would change an
# answer are named, each with the values at which it changes nothing, and any other value is
# refused.
check_not_asked <- function(caller, given, harmless, advice = NULL) {
  for (name in intersect(names(given), names(harmless))) {
    value <- given[[name]]
    if (!is.null(value) && !any(vapply(as.list(harmless[[name]]), identical, NA, value))) {
      abort(
        "`",
        caller,
        "()` cannot take `",
        name,
        "` as ",
        describe(value),
        " for this fit.",
        if (!is.null(advice)) paste0(" ", advice)
      )
    }
  }
}
