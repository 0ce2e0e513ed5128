# The functions of a likelihood that has several, each with its own terms.
#
# A *predictor* is one formula's terms and priors. It has `slots` among the independent functions
# that are fitted: one, or for classes one for each contrast between them, all with the same
# hyperparameters. Its linear columns are fitted in the coordinates of a `basis`, whose priors are
# flat or else have the SDs at some `positions` among the `covariance`'s parameters.

# The SDs of weak priors on what the flat columns add to a main function, and to a parameter's
# logarithm. Each degree of freedom gets that much, however many rows it has.
main_anchor_sd <- 5
parameter_anchor_sd <- 2.5

new_predictor <- function(design, rows, kernel, prior, slots, summary = NULL) {
  has_constant <- design$linear$intercept
  # A baseline hazard stands in for the intercept.
  design$linear$intercept <- has_constant || takes(design, "entry")
  covariance <- if (is.null(kernel)) {
    list(parameters = no_parameters)
  } else {
    compile_process(design, rows, kernel)$covariance
  }
  shrunk <- with_coefficient_prior(covariance, prior, design)
  linear <- linear_basis(design, rows, if (is.null(shrunk$prior)) prior_flat() else prior, summary)
  linear$basis$intercept <- has_constant
  c(
    linear[intersect(c("basis", "aliases", "trouble"), names(linear))],
    list(
      kernel = kernel,
      covariance = shrunk$covariance,
      positions = shrunk$prior$positions,
      has_constant = has_constant,
      slots = slots
    )
  )
}

# The model of a Gaussian regression on zeros, which has the coordinates and refuses what is
# collinear.
linear_basis <- function(design, rows, prior, summary) {
  design$family <- design$offsets <- NULL
  rows$values[[design$response]] <- numeric(rows$count)
  rows$values[[limits_label]] <- NULL
  if (prior$type != "flat") {
    prior$type <- "normal"
    prior$sd <- if (is.null(prior$root)) 1
  }
  settings <- list(prior = prior, solver = "auto", integrate = FALSE)
  learn_linear(
    design,
    if (is.null(summary)) rows,
    settings,
    new_noise(1, list(), NULL),
    summary
  )$model
}

# The main function's predictor, and one for each of the family's parameters that is not held.
new_predictors <- function(design, rows, settings, likelihood, summary) {
  prior <- settings$prior %||% prior_flat()
  slots <- seq_len(if (takes(design, "levels")) length(design$classes) - 1 else 1)
  main <- new_predictor(design, rows, settings$kernel, prior, slots, summary)
  names <- parameter_names(design$family, settings$constants)[likelihood$varying]
  others <- lapply(stats::setNames(seq_along(names), names), function(k) {
    own <- if (prior$type == "flat") prior else prior_normal()
    kernel <- design$functions[[names[k]]]$kernel
    new_predictor(function_design(design, names[k]), rows, kernel, own, 1 + k)
  })
  c(list(mean = main), others)
}

predictor_designs <- function(form, design) {
  c(list(design), lapply(names(form$predictors)[-1], function_design, design = design))
}

# The likelihood as the core reads it: with every parameter's held or usual value, and the positions
# of those that are `varying`. A constant one with a prior of the user's has that for its `anchor`.
joint_likelihood <- function(design, settings, level) {
  own <- likelihood_to_learn(design, settings, NULL)
  family <- families[[design$family]]
  names <- parameter_names(design$family, settings$constants)
  if (length(names) == 0) {
    return(own)
  }
  is_given <- names != "zeros"
  given <- lapply(own$given, function(values) {
    replace(rep(NA, length(names)), is_given, utils::head(values, sum(is_given)))
  })
  if (!all(is.na(unlist(given[c("lower", "upper")]))) || !is.null(own$given$prior_table)) {
    abort(
      "Beside a formula for another parameter, `",
      names[is_given][1],
      "` takes only a log-normal `prior` or a `start` from `estimated()`."
    )
  }
  usual <- family$usual(level)[match(names, family$parameter)]
  limits <- log(cbind(given$prior_lower %||% NA, given$prior_upper %||% NA, usual))
  held <- given$held %||% rep(NA, length(names))
  own$parameters <- cbind(ifelse(is.na(held), usual, held))
  own$varying <- which(is.na(held))
  own$anchors <- cbind(
    mean = ifelse(is.na(limits[, 1]), limits[, 3], (limits[, 1] + limits[, 2]) / 2),
    sd = (limits[, 2] - limits[, 1]) / (2 * stats::qnorm(0.975))
  )[own$varying, , drop = FALSE]
  own$given <- NULL
  own
}

# A row for each function that users know, with its weights on those that are fitted. For classes
# these are Helmert's contrasts, as in the core.
function_directions <- function(design, predictors) {
  if (!takes(design, "levels")) {
    return(`rownames<-`(diag(length(predictors)), names(predictors)))
  }
  count <- length(design$classes)
  `rownames<-`(
    even_contrasts(list(is_factor = TRUE, typed = diag(count)[, -1, drop = FALSE])),
    design$classes
  )
}

# A predictor's values at some rows, from its linear `columns` less their origin, the weight of its
# `constant` and its kernel's `inputs`: the `flat` coordinates, those that are `shrunk`, and the
# `baseline` that the prior's mean gives.
predictor_values <- function(predictor, columns, constant, inputs) {
  basis <- predictor$basis
  values <- if (length(basis$kept) < ncol(columns)) columns[, basis$kept, drop = FALSE] else columns
  if (any(basis$scale != 1)) {
    values <- scale_columns(values, basis$scale)
  }
  if (!is.null(basis$mixed)) {
    values[, basis$mixed] <- multiply(values[, basis$mixed, drop = FALSE], basis$root)
  } else if (length(basis$root) > 0) {
    values <- multiply(values, basis$root)
  }
  is_flat <- is.null(predictor$positions)
  constants <- array(constant, c(nrow(columns), predictor$has_constant))
  list(
    flat = if (!is_flat) {
      constants
    } else if (predictor$has_constant) {
      cbind(constants, values)
    } else {
      values
    },
    shrunk = if (!is_flat) values,
    inputs = inputs,
    baseline = if (any(basis$prior_mean != 0)) c(columns %*% basis$prior_mean) else 0
  )
}

# The same for a target of the function that `view` is for, without any derivative.
target_values <- function(predictor, view, rows, target) {
  columns <- target_columns(view, rows, target)
  columns$origin <- target_origin(view, target, predictor$basis$origin)
  inputs <- if (!is.null(predictor$kernel)) kernel_inputs(predictor$covariance, rows)
  predictor_values(predictor, column_matrix(columns), target$constant, inputs)
}
