# What every fit has: its classes, its format version and a check on its shape.

format_version <- 1L

new_fit <- function(model, fields, call) {
  fields$call <- portable_call(call, model)
  fields$format_version <- format_version
  seal_fit(structure(fields, class = c(paste0("woodbury_", model), "woodbury_fit")))
}

# The fields whose types and sizes are recorded, so that damage is noticed before it matters.
sealed_fields <- c("design", "rows", "model", "noise")

seal_fit <- function(fit) {
  fit$seal <- core_shape_of(.subset(fit, sealed_fields))
  fit
}

check_fit <- function(fit, name = "object") {
  check_rule(inherits(fit, "woodbury_fit") && is.list(fit), fit, name, "a fit from this package")
  version <- .subset2(fit, "format_version")
  is_version <- identical(version, format_version) || is_counts(version)
  if (is_version && length(version) == 1 && version > format_version) {
    abort(
      "This fit has format version ",
      version,
      ", and this version of woodbury reads up to ",
      format_version,
      ". Update the package."
    )
  }
  intact <- is_version &&
    identical(.subset2(fit, "seal"), core_shape_of(.subset(fit, sealed_fields)))
  if (!intact) {
    abort("This fit is damaged: parts of it were changed or removed. Fit it again.")
  }
  invisible(fit)
}

# Each `$` on a fit looks for a method first, which adds up in a prediction of one row.
without_dispatch <- unclass

is_regression <- function(fit) inherits(fit, c("woodbury_blr", "woodbury_gpr"))

check_regression <- function(fit, name = "fit") {
  check_rule(is_regression(fit), fit, name, "a fit from blr() or gpr()")
  check_fit(fit, name)
}

# do.call() puts whole data sets and environments into a call, which saveRDS() would write again.
portable_call <- function(call, model) {
  call[[1]] <- as.name(model)
  for (k in seq_along(call)[-1]) {
    value <- call[[k]]
    if (is_formula(value)) {
      attributes(call[[k]]) <- NULL
    } else if (is.data.frame(value) || !is.language(value) && utils::object.size(value) > 2e4) {
      call[[k]] <- as.name(paste0("<", names(call)[k], ">"))
    }
  }
  call
}

training_rows <- function(fit, purpose) {
  if (is.null(fit$rows)) {
    abort(purpose, " needs the training rows, which a fit to `data_chunks()` does not keep.")
  }
  fit$rows
}

# Trouble in fitting is raised once, and kept for print() and summary().
report_trouble <- function(fit) {
  for (note in fit$model$trouble) {
    warn(note)
  }
  fit
}

# A function from the other arguments of a matrix form to the frame that the formula method has.
formula_arguments <- function(method, name) {
  formals(method)[c("formula", "data")] <- NULL
  body(method) <- bquote({
    check_dots_empty(.(name), ...)
    environment()
  })
  method
}

# A regression's fields, from data in pieces or in memory. `request_for(data)` says which variables
# the model needs, and names outside the data are looked up in `envs`.
learn_from_data <- function(data, frame, envs, request_for, from_chunks, from_rows) {
  with_progress(
    if (is_chunks(data)) {
      from_chunks(data, request_for, chunk_selection(frame, envs))
    } else {
      data <- check_data(data, "data")
      request <- request_for(data)
      made <- make_design(request, data, selection_in(frame, data, envs))
      from_rows(made, request)
    }
  )
}

# How rows are picked, from the arguments in a fitter's `frame`.
selection_in <- function(frame, data, envs) {
  pick <- function(name) {
    data_argument(do.call(substitute, list(as.name(name), frame)), frame[[name]], data, envs, name)
  }
  action <- frame$na.action
  check_rule(
    is.null(action) || is.function(action) || is.character(action),
    action,
    "na.action",
    "a function"
  )
  list(
    weights = if (exists("weights", frame, inherits = FALSE)) pick("weights"),
    subset = pick("subset"),
    na.action = action
  )
}
