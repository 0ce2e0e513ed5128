# marginaleffects, which finds standard errors by moving coefficients and predicting again. A
# process has no finite set of them. So the rows that are asked about are noted while the estimates
# are made, and the coefficients are scores along a root of the joint covariance at those rows.

score_count <- 300
# marginaleffects moves a coefficient by 1.5e-8 of its value, which a slope's own small step would
# lose in rounding. From this origin a score moves by a two-thousandth of its SD.
score_origin <- 2^15

# Arguments that it passes on to other models' predict(), and that have no meaning here.
foreign_prediction_arguments <- list(
  allow.new.levels = TRUE,
  random.only = FALSE,
  re_formula = NULL,
  dpar = NULL,
  parameter = NULL,
  resp = NULL,
  level = NULL,
  terms = NULL,
  deriv = NULL,
  combine = NULL,
  noise = FALSE
)

allow_marginaleffects <- function(...) {
  classes <- union(getOption("marginaleffects_model_classes"), c("woodbury_blr", "woodbury_gpr"))
  options(marginaleffects_model_classes = classes)
}

# hypotheses() asks about the linear coefficients themselves.
#' @exportS3Method marginaleffects::sanitize_model_specific
sanitize_model_specific.woodbury_fit <- function(model, calling_function = "", ...) {
  model <- open_regression(model, "model")
  check_not_asked("marginaleffects", list(...), foreign_prediction_arguments)
  match_terms(model, excluded_terms(model, list(...)), "exclude")
  # A simulation calls again with its own moved copy.
  if (!is.null(attr(model, "moved"))) {
    return(model)
  }
  size <- if (has_finite_scores(model)) {
    length(stats::coef(model, complete = FALSE))
  } else {
    score_count
  }
  structure(
    model,
    asked = new.env(parent = emptyenv()),
    scores = if (!identical(calling_function, "hypotheses")) size
  )
}

has_finite_scores <- function(fit) is.null(fit$model$covariance) && is.null(form_of(fit))

#' @exportS3Method marginaleffects::get_coef
get_coef.woodbury_fit <- function(model, ...) {
  size <- attr(model, "scores")
  attr(model, "moved") %||%
    if (is.null(size)) {
      stats::coef(model, complete = FALSE)
    } else {
      stats::setNames(rep(score_origin, size), paste0("score", seq_len(size)))
    }
}

#' @exportS3Method marginaleffects::set_coef
set_coef.woodbury_fit <- function(model, coefs, ...) {
  structure(
    model,
    moved = coefs,
    class = union(if (is.null(attr(model, "scores"))) "woodbury_moved", class(model))
  )
}

# hypotheses() reads the coefficients that it has moved through coef().
#' @export
coef.woodbury_moved <- function(object, ..., complete = TRUE) {
  moved <- attr(object, "moved")
  replace(NextMethod(), names(moved), moved)
}

#' @exportS3Method marginaleffects::get_vcov
get_vcov.woodbury_fit <- function(model, vcov = NULL, ...) {
  if (isFALSE(vcov)) {
    return(NULL)
  }
  check_rule(
    is.null(vcov) || isTRUE(vcov),
    vcov,
    "vcov",
    "TRUE or FALSE, since the posterior gives the uncertainty"
  )
  if (is.null(attr(model, "scores"))) {
    return(stats::vcov(model, complete = FALSE))
  }
  structure(
    diag(attr(model, "scores")),
    dimnames = rep(list(names(get_coef.woodbury_fit(model))), 2)
  )
}

#' @exportS3Method marginaleffects::get_group_names
get_group_names.woodbury_fit <- function(model, type = "response", ...) {
  if (gives_probabilities(model$model$family)) model$design$classes else "main_marginaleffect"
}

# A root with `size` columns of the function's covariance at all the `rows`.
score_root <- function(fit, rows, target, size) {
  query <- list(rows = rows, link = TRUE, noise = 0, target = target)
  root <- if (rows$count <= 2000) {
    semidefinite_root(answer_query(fit, query, "covariance")$covariance)
  }
  if (is.null(root) || ncol(root) > size) {
    query$target$draws <- size
    mean <- predictive_mean(answer_query(fit, query, "mean"))
    root <- repeatably((latent_draws(answer_query(fit, query, "draws")) - mean) / sqrt(size))
  }
  cbind(root, matrix(0, nrow(root), size - ncol(root)))
}

# The same for all the functions of a joint fit, as a root for each. They share their scores.
joint_score_roots <- function(fit, rows, target) {
  form <- form_of(fit)
  request <- whole_request(fit, rows, target)
  slots <- rep(seq_along(form$has_kernel), each = rows$count)
  root <- if (length(slots) <= 2000) {
    semidefinite_root(all_functions_posterior(form, request, "covariance")$covariance)
  }
  if (is.null(root) || ncol(root) > score_count) {
    mean <- all_functions_posterior(form, request, "mean")$mean
    request$target$draws <- score_count
    draws <- repeatably(all_functions_posterior(form, request, "draws")$draws)
    root <- (draws - mean) / sqrt(score_count)
  }
  root <- cbind(root, matrix(0, nrow(root), score_count - ncol(root)))
  lapply(unique(slots), function(slot) root[slots == slot, , drop = FALSE])
}

# Coefficients differ in their units, so the root is that of their correlations.
# How far each function moves at the rows of an `entry`, a column for each.
function_shifts <- function(fit, asked, entry, moved) {
  if (is.null(attr(fit, "scores"))) {
    return(entry$columns %*% (moved - entry$coefficients))
  }
  moved <- moved - score_origin
  if (has_finite_scores(fit)) {
    asked$root <- asked$root %||% scaled_root(stats::vcov(fit, complete = FALSE))
    return(entry$columns %*% (asked$root %*% moved[seq_len(ncol(asked$root))]))
  }
  is_shared <- !is.null(entry$predictive$joint)
  size <- score_count %/% length(functions_of(entry$predictive))
  if (is.null(asked$roots)) {
    rows <- Reduce(append_rows, lapply(asked$entries, function(own) own$query$rows))
    root_of <- function(own) list(score_root(own, rows, entry$query$target, size))
    asked$roots <- if (is_shared) {
      joint_score_roots(fit, rows, entry$query$target)
    } else {
      by_function(fit, root_of, function(each) do.call(c, each))
    }
  }
  own <- entry$first + seq_len(entry$query$rows$count)
  if (max(own) > nrow(asked$roots[[1]])) {
    abort("marginaleffects asked for standard errors at rows that it had not predicted.")
  }
  shift <- function(k) {
    asked$roots[[k]][own, , drop = FALSE] %*% moved[(k - 1) * size * (!is_shared) + seq_len(size)]
  }
  do.call(cbind, lapply(seq_along(asked$roots), shift))
}

# The columns by which the coefficients move a query's rows. One that is left out is at its average.
target_model_matrix <- function(fit, query) {
  columns <- column_matrix(target_columns(fit, query$rows, query$target))
  origin <- target_origin(fit, query$target, numeric(ncol(columns)))
  columns <- cbind(
    if (fit$design$linear$intercept) rep(1, nrow(columns)),
    columns - rep(origin, each = nrow(columns))
  )
  `colnames<-`(columns, coefficient_names(fit))
}

# `options` are those of new_query().
noted_entry <- function(fit, asked, newdata, options) {
  columns <- .subset(
    newdata,
    intersect(sources_of(fit$design, input_labels(fit$design)), names(newdata))
  )
  entry <- Find(
    function(own) identical(own$key, list(columns, nrow(newdata), options)),
    asked$entries
  )
  if (is.null(entry)) {
    query <- new_query(fit, newdata, options)
    warn_of_empty_cells(fit, query)
    coefficients <- if (!has_classes(fit)) coef.woodbury_fit(fit, complete = FALSE)
    entry <- list(
      key = list(columns, nrow(newdata), options),
      query = query,
      first = sum(vapply(asked$entries, function(own) own$query$rows$count, 0)),
      predictive = answer_query(fit, query, "variance"),
      coefficients = coefficients,
      columns = target_model_matrix(fit, query)[, names(coefficients), drop = FALSE]
    )
    asked$entries <- c(asked$entries, list(entry))
  }
  entry
}

#' @exportS3Method marginaleffects::get_predict
get_predict.woodbury_fit <- function(
  model,
  newdata = insight::get_data(model),
  type = "response",
  ...
) {
  type <- check_choice(type %||% "response", c("response", "link"), "type")
  asked <- attr(model, "asked") %||% new.env(parent = emptyenv())
  given <- list(...)
  options <- list(noisy = FALSE, link = type == "link", exclude = excluded_terms(model, given))
  entry <- noted_entry(model, asked, newdata, c(options, given[intersect("scale", names(given))]))
  predictive <- entry$predictive
  moved <- attr(model, "moved")
  if (!is.null(moved)) {
    shifts <- function_shifts(model, asked, entry, moved)
    move <- function(own, k) replace(own, "mean", list(own$mean + shifts[, k]))
    if (!is.null(predictive$joint)) {
      predictive$joint$means <- predictive$joint$means +
        c(shifts, numeric(length(predictive$joint$means) - length(shifts)))
      predictive$mean <- predictive$joint$means[, 1]
    } else {
      functions <- Map(move, functions_of(predictive), seq_len(ncol(shifts)))
      predictive <- if (has_classes(model)) classes_predictive(functions) else functions[[1]]
    }
  }
  is_probabilities <- gives_probabilities(model$model$family) &&
    (type == "response" || has_classes(model))
  values <- if (is_probabilities && type == "response") {
    class_probabilities(predictive)
  } else {
    do.call(cbind, lapply(functions_of(predictive), predictive_mean))
  }
  values <- fill_rows(values, entry$query$known)
  result <- data.frame(rowid = newdata[["rowid"]] %||% seq_len(nrow(values)), estimate = c(values))
  result$group <- if (is_probabilities) {
    factor(model$design$classes, model$design$classes)[col(values)]
  }
  result
}
