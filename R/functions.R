# A regression is a list of latent functions, and a likelihood over them. With one function the fit
# is that function's own. With several, its `model$form` says how they are held: `parts` that are
# fitted apart (responses-apart.R, classes.R), one process on cells (joint-cells.R,
# responses-stacked.R), or a few axes (responses-axes.R). Code that knows of only one function works
# on a view of each in turn.

form_of <- function(fit) .subset2(fit, "model")$form

function_names <- function(fit) fit$design$responses %||% fit$design$classes

# What the generics for a posterior dispatch on, in posterior.R and the layers above it. Their
# default is for a function that has a posterior of its own.
held_as <- function(fit) view_of(fit) %||% form_of(fit)

# What every form answers. `fit` is the whole, and `k` a function's number.

# A fit with that function alone. Views that are made together share a `memo`.
function_view <- function(form, fit, k, memo) UseMethod("function_view")
# The fit on other `rows`, with its hyperparameters held.
condition_form <- function(form, fit, rows) UseMethod("condition_form")
# As from hyperparameters().
form_hyperparameters <- function(form, fit, level) UseMethod("form_hyperparameters")

#' @export
condition_form.default <- function(form, fit, rows) {
  change_functions(fit, function(own, recode) condition_again(own, recode(rows)))
}

#' @export
form_hyperparameters.default <- function(form, fit, level) {
  by_function(fit, function(own) limits_of_function(own, level), stack_hyperparameters)
}

# Calls `visit(view, k)` for each of several functions that are `chosen`.
map_functions <- function(fit, visit, chosen = seq_along(function_names(fit))) {
  memo <- new.env(parent = emptyenv())
  lapply(stats::setNames(chosen, function_names(fit)[chosen]), function(k) {
    visit(function_view(form_of(fit), fit, k, memo), k)
  })
}

# `read(fit)`, or else that of each function, put together by `combine`.
by_function <- function(fit, read, combine) {
  has_several <- has_classes(fit) || has_responses(fit)
  if (has_several) combine(map_functions(fit, function(own, k) read(own))) else read(fit)
}

# `change(fit, recode)`, applied to the fit or else to that of each class that was fitted apart.
# `recode(rows)` gives rows that one's response.
change_functions <- function(fit, change) {
  if (!inherits(form_of(fit), "woodbury_classes")) {
    return(change(fit, identity))
  }
  models <- map_functions(fit, function(own, k) {
    change(own, function(rows) class_rows(fit$design, rows, k))$model
  })
  fit$model <- model_of_classes(unname(models))
  fit
}

# The `design`, `model` and `noise` of either fitter, from active `rows`.
learn_functions <- function(design, rows, settings, noise) {
  design$power <- if (!is.null(settings$constants$power)) learn_power(design, rows, settings, noise)
  if (is.null(design$responses)) {
    learn_function(design, rows, settings, noise)
  } else {
    learn_responses(design, rows, settings, noise)
  }
}

learn_function <- function(design, rows, settings, ...) {
  (if (is.null(settings$kernel)) learn_blr else learn_gpr)(design, rows, settings, ...)
}

# The same by `learn(design, rows)`, unless a row's site takes several functions or other rows.
learn_by_family <- function(design, rows, settings, noise, summary, learn) {
  if (!is.null(rows)) {
    check_not_degenerate(design, rows)
  }
  design <- with_response_sizes(design, rows)
  if (!is_joint_design(design)) {
    learn(design, rows)
  } else if (are_fitted_apart(design, rows, settings)) {
    learn_classes_apart(design, rows, learn)
  } else {
    learn_joint(design, rows, settings, noise, summary)
  }
}

# The fit on other rows of the same design, with the hyperparameters held unless `learn`.
refit_to <- function(fit, rows, learn) {
  if (learn) {
    settings <- fit$model$settings
    settings$kernel <- settings$asked %||% settings$kernel
    learnt <- learn_functions(fit$design, active_rows(rows), settings, fit$noise)
    fit[c("model", "noise")] <- learnt[c("model", "noise")]
    fit$design$power <- learnt$design$power
  } else {
    fit <- condition_form(form_of(fit), fit, rows)
  }
  fit$rows <- rows
  fit
}

check_one_function <- function(fit) {
  check_one_response(fit)
  if (has_classes(fit)) {
    abort(
      "This needs one function, but `family_categorical()` has one for each class. Name one as ",
      "`parameter` where that is taken, or fit it against the others with `binomial()`."
    )
  }
}

# For what can take classes together, if they were fitted so.
check_fitted_together <- function(fit) if (!is_joint(fit)) check_one_function(fit)

# For what reads a solver's own posterior.
check_own_posterior <- function(fit) {
  check_one_function(fit)
  if (is_joint(fit)) {
    abort("This is not built for `family_cox()`, or for a family with a formula for a parameter.")
  }
}

# Rows, or entries, for each function in turn, named "function:name".
stack_functions <- function(parts) {
  is_table <- is.matrix(parts[[1]])
  own <- if (is_table) rownames(parts[[1]]) else names(parts[[1]])
  labels <- paste0(rep(names(parts), each = length(own)), ":", own, recycle0 = TRUE)
  if (is_table) {
    `rownames<-`(do.call(rbind, parts), labels)
  } else {
    stats::setNames(unlist(parts), labels)
  }
}

# The hyperparameters of several parts, with their names before the terms'.
stack_hyperparameters <- function(tables) {
  name <- function(table, own) {
    replace(table, "term", list(paste0(own, ": ", table$term, recycle0 = TRUE)))
  }
  do.call(rbind, unname(Map(name, tables, names(tables))))
}
