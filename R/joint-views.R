# A fit with several functions in its likelihood stands for its main function, and a *view* of it
# for another one, which is `shown`.

is_joint <- function(fit) inherits(form_of(fit), "woodbury_joint")

# Whether a response's distribution takes more than the function that the fit stands for.
needs_all_functions <- function(fit) {
  is_joint(fit) && is.null(form_of(fit)$shown) && !has_hazard(fit)
}

shown_function <- function(form) form$shown %||% 1

predictor_number <- function(form, k = shown_function(form)) {
  if (length(form$predictors) > 1) k else 1
}

# A model with the fields that describe one predictor's terms.
with_predictor <- function(model, number) {
  own <- model$form$predictors[[number]]
  has_kernel <- !is.null(own$kernel)
  model$settings$kernel <- own$kernel
  model$covariance <- if (has_kernel) {
    values <- model$form$parts[[1]]$model$covariance$values
    replace(own$covariance, "values", list(values[predictor_parameters(model$form, number)]))
  }
  model$term_variables <- if (has_kernel) kernel_term_variables(own$covariance)
  model$term_is_grouped <- if (has_kernel) vapply(kernel_terms(own$kernel), is_grouped, NA)
  model$basis <- own$basis
  model$aliases <- own$aliases
  model$prior_positions <- own$positions
  model
}

predictor_parameters <- function(form, number) {
  form$stack$first_parameters[number] +
    seq_along(form$predictors[[number]]$covariance$parameters$held)
}

# On the response's scale a view gives its parameter, or the mean without any extra zeros.
#' @export
function_view.woodbury_joint <- function(form, fit, k, memo) {
  name <- rownames(form$directions)[k]
  number <- predictor_number(form, k)
  if (has_classes(fit)) {
    fit$rows <- class_rows(fit$design, fit$rows, k)
    fit$design <- class_design(fit$design, k)
  } else {
    fit$design <- if (number > 1) function_design(fit$design, name) else fit$design
    is_probability <- if (number > 1) name == "zeros" else family_of(fit)$link == "logit"
    # A family with the function's link, and with sites that are iterated.
    fit$design$family <- if (is_probability) {
      "binomial"
    } else if (number == 1 && has_identity_link(fit)) {
      "censored"
    } else {
      "poisson"
    }
    fit$design$title <- name
  }
  fit$design$functions <- NULL
  fit$model <- with_predictor(fit$model, number)
  fit$model$family <- fit$design$family
  fit$model$settings$constants <- NULL
  fit$model$form$shown <- k
  seal_fit(fit)
}

# The fit for the function that a user names as `parameter`.
for_parameter <- function(fit, parameter) {
  if (is.null(parameter)) {
    return(fit)
  }
  names <- if (has_classes(fit)) fit$design$classes else rownames(form_of(fit)$directions)
  if (length(names) < 2 || has_responses(fit)) {
    abort("`parameter` needs a family with a formula for one, as in `family_negbin(size = ~x)`.")
  }
  function_view(form_of(fit), fit, match(check_choice(parameter, names, "parameter"), names), NULL)
}

# A view for each predictor. That of classes is the first one's.
predictor_views <- function(fit) {
  form <- form_of(fit)
  views <- lapply(seq_along(form$predictors), function(k) function_view(form, fit, k, NULL))
  stats::setNames(views, names(form$predictors))
}

# The terms, and with `only_groups` the group terms, of the parameters' formulas.
parameter_terms <- function(fit, only_groups = FALSE) {
  views <- if (needs_all_functions(fit)) predictor_views(fit)[-1]
  unlist(lapply(unname(views), if (only_groups) group_terms else term_labels))
}

# The names of the parameters that have no formula, and so one value.
constant_parameters <- function(fit) {
  setdiff(names(form_of(fit)$predictors)[-1], names(fit$design$functions))
}

#' @export
form_hyperparameters.woodbury_joint <- function(form, fit, level) {
  table <- limits_of_function(form$parts[[1]], level)
  table <- table[table$term != "noise", ]
  if (!is.null(form$shown)) {
    return(`rownames<-`(table[predictor_parameters(form, predictor_number(form)), ], NULL))
  }
  names <- parameter_names(fit$model$family, fit$model$settings$constants)
  rows <- lapply(setdiff(names, names(fit$design$functions)), function(name) {
    limits <- c(form$likelihood$parameters[match(name, names)], NA, NA)
    if (name %in% constant_parameters(fit)) {
      limits <- exp(coefficient_table(for_parameter(fit, name), level)[1, c(1, 3, 4)])
    }
    family_row(name, limits)
  })
  `rownames<-`(do.call(rbind, c(list(table), rows, list(fixed_parameter_rows(fit)))), NULL)
}
