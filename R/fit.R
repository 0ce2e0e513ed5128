# What every fit has: its classes, its format version and a check on its shape.

format_version <- 5L

new_fit <- function(model, fields, call) {
  fields$call <- portable_call(call, model)
  fields$format_version <- format_version
  fields <- seal_fit(fields)
  class(fields) <- c(
    if (has_responses(fields)) "woodbury_responses",
    paste0("woodbury_", model),
    "woodbury_fit"
  )
  fields
}

# The fields whose types and sizes are recorded, so that damage is noticed before it matters.
sealed_fields <- c("design", "rows", "model", "noise")

seal_fit <- function(fit) {
  fit$seal <- core_shape_of(.subset(fit, sealed_fields))
  fit
}

# Checks a fit on its way in, and returns it in today's format.
open_fit <- function(fit, name = "object") {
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
  if (version < format_version) migrate_fit(fit) else fit
}

is_regression <- function(fit) inherits(fit, c("woodbury_blr", "woodbury_gpr"))

open_regression <- function(fit, name = "fit", takes_several = FALSE) {
  check_rule(is_regression(fit), fit, name, "a fit from blr() or gpr()")
  if (!takes_several) {
    check_one_response(fit)
  }
  open_fit(fit, name)
}

check_one_response <- function(fit) {
  if (has_responses(fit)) {
    abort(
      "This needs one response, but the fit has ",
      ticked(fit$design$responses),
      ". Fit each alone."
    )
  }
}

# do.call() puts whole data sets and environments into a call, which saveRDS() would write again.
portable_call <- function(call, model) {
  call[[1]] <- as.name(model)
  for (k in seq_along(call)[-1]) {
    value <- call[[k]]
    if (is.name(value) || is.atomic(value) && length(value) == 1) {
      next
    }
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
  for (note in .subset2(fit, "model")$trouble) {
    warn(note)
  }
  fit
}

finish_regression <- function(model, fields, form) {
  fields$design <- with_largest_rate(fields$design, fields$rows %||% fields$design$sample)
  fit <- new_fit(model, fields, form$call)
  if (form$family$is_default && takes(fields$design, "censored")) {
    check_not_durations(fit)
  }
  report_trouble(fit)
}

# What a fitter was called on: a `formula` and `data`, from a `caller` with a `call`. A matrix form
# passes its own to the formula method, as the data.
fitter_form <- function(formula, data, caller, call) {
  if (inherits(data, "woodbury_matrix_form")) {
    return(unclass(data))
  }
  check_formula(formula, 2)
  list(formula = formula, data = data, caller = caller, call = call)
}

# The `data` that carry a matrix form to the formula method. `others` name its further arguments.
as_form_data <- function(form, name, others, caller, call) {
  if ("data" %in% others) {
    abort("`", name, "()` has no argument `data`.")
  }
  structure(c(form, list(caller = caller, call = call)), class = "woodbury_matrix_form")
}

# The form with its `family`, as a request for a design has that.
with_family <- function(form, shared, is_default, has_kernels) {
  form$family <- list(name = shared$family, is_default = is_default, has_kernels = has_kernels)
  form$family$has_power <- !is.null(shared$constants$power)
  form$family$formulas <- c(shared$constants$formulas, shared$formulas)
  with_strata(form)
}

# A regression's fields, from data in pieces or in memory. `variables_for(data)` requests the
# variables that the model needs.
learn_from_data <- function(form, selection, variables_for, from_chunks, from_rows) {
  request_for <- function(data) {
    family <- form$family
    request <- c(variables_for(data), list(family = family))
    request$groups <- distinct_expressions(c(request$groups, family$strata))
    with_parameter_formulas(request, family$formulas, data, family$has_kernels)
  }
  envs <- list(environment(form$formula), form$caller)
  with_progress(
    if (is_chunks(form$data)) {
      if (isTRUE(form$family$has_power)) {
        abort("`family_box_cox()` needs the rows in memory. Transform the response in the formula.")
      }
      from_chunks(form$data, request_for, chunk_selection(selection, envs))
    } else {
      data <- check_data(form$data, "data")
      request <- request_for(data)
      values <- selection_in(selection, data, envs)
      made <- make_design(request, data, values)
      if (!is.null(values$weights)) {
        made$design$weights <- describe_weights(selection$weights$expression, data, envs)
      }
      made$design$computed_response <- form$computed_response
      made$design$undone <- form$undone
      fields <- from_rows(made, request)
      fields$areas <- areas_of(data)
      fields
    }
  )
}
