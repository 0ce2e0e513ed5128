# The arguments that pick and weigh rows, which may name columns of the data.

# An argument as it was typed, and a way to its value that is taken only if needed.
deferred <- function(expression, value) {
  if (!is.null(expression)) list(expression = expression, value = function() value)
}

# `weights` and `subset` are deferred.
new_selection <- function(weights, subset, na.action) {
  check_rule(
    is.null(na.action) || is.function(na.action) || is.character(na.action),
    na.action,
    "na.action",
    "a function"
  )
  list(weights = weights, subset = subset, na.action = na.action)
}

# The selection with its values. Names outside the data are looked up in `envs`.
selection_in <- function(selection, data, envs) {
  list(
    weights = data_argument(selection$weights, data, envs, "weights"),
    subset = data_argument(selection$subset, data, envs, "subset"),
    na.action = selection$na.action
  )
}

# An argument that names no column is evaluated where it was written, so that it can be passed down
# through other functions.
data_argument <- function(argument, data, envs, name) {
  if (is.null(argument)) {
    return(NULL)
  }
  symbols <- symbols_in(argument$expression)
  inside <- intersect(symbols, names(data))
  if (length(inside) == 0) {
    return(explain_errors(argument$value(), "`", name, "` could not be evaluated"))
  }
  env <- argument_environment(symbols, data, envs)
  evaluate_call(argument$expression, Map(clean_column, .subset(data, inside), inside), env, name)
}

# A design that computes an argument for other rows as it was computed for these, or NULL if it is
# not a function of the columns.
argument_design <- function(expression, data, envs) {
  symbols <- symbols_in(expression)
  if (any(symbols %in% names(data))) {
    env <- argument_environment(symbols, data, envs)
    request <- list(terms = stats::terms(~1), env = env, inputs = list(expression))
    quietly(read_design(request, data)$design)
  }
}

argument_environment <- function(symbols, data, envs) {
  has_all <- function(env) all(vapply(setdiff(symbols, names(data)), exists, NA, envir = env))
  Find(has_all, envs) %||% envs[[1]]
}

# What a fit records of its weights, for rows that are added: their `design`, if they have one.
describe_weights <- function(expression, data, envs) {
  list(design = argument_design(expression, data, envs))
}
