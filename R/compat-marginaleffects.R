# marginaleffects, which finds standard errors by moving coefficients and predicting again. A
# process has no finite set of them. So the rows that are asked about are noted while the estimates
# are made, and the coefficients are scores along a root of the joint covariance at those rows.

score_count <- 300

allow_marginaleffects <- function(...) {
  classes <- union(getOption("marginaleffects_model_classes"), c("woodbury_blr", "woodbury_gpr"))
  options(marginaleffects_model_classes = classes)
}

# hypotheses() asks about the linear coefficients themselves.
#' @exportS3Method marginaleffects::sanitize_model_specific
sanitize_model_specific.woodbury_fit <- function(model, calling_function = "", ...) {
  model <- open_regression(model, "model")
  has_scores <- !is.null(model$model$covariance) || has_classes(model)
  structure(
    model,
    asked = new.env(parent = emptyenv()),
    has_scores = has_scores && !identical(calling_function, "hypotheses")
  )
}

#' @exportS3Method marginaleffects::get_coef
get_coef.woodbury_fit <- function(model, ...) {
  attr(model, "moved") %||%
    if (isTRUE(attr(model, "has_scores"))) {
      stats::setNames(numeric(score_count), paste0("score", seq_len(score_count)))
    } else {
      stats::coef(model, complete = FALSE)
    }
}

#' @exportS3Method marginaleffects::set_coef
set_coef.woodbury_fit <- function(model, coefs, ...) structure(model, moved = coefs)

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
  if (!isTRUE(attr(model, "has_scores"))) {
    return(stats::vcov(model, complete = FALSE))
  }
  structure(diag(score_count), dimnames = rep(list(names(get_coef.woodbury_fit(model))), 2))
}

#' @exportS3Method marginaleffects::get_group_names
get_group_names.woodbury_fit <- function(model, type = "response", ...) {
  if (gives_chances(model$model$family)) model$design$classes else "main_marginaleffect"
}

# A root with `size` columns of the function's covariance at all the `rows`.
score_root <- function(fit, rows, size) {
  query <- list(rows = rows, link = TRUE, noise = 0, target = whole_target(fit))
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

# How far each function moves at the rows of an `entry`, a column for each.
function_shifts <- function(fit, asked, entry, moved) {
  if (!isTRUE(attr(fit, "has_scores"))) {
    columns <- model_matrix(fit$design, entry$query$rows)[, names(moved), drop = FALSE]
    return(columns %*% (moved - entry$coefficients))
  }
  size <- score_count %/% length(functions_of(entry$predictive))
  if (is.null(asked$roots)) {
    rows <- Reduce(append_rows, lapply(asked$entries, function(own) own$query$rows))
    roots <- by_class(fit, function(own) list(score_root(own, rows, size)), function(each) {
      do.call(c, each)
    })
    asked$roots <- roots
  }
  own <- entry$first + seq_len(entry$query$rows$count)
  if (max(own) > nrow(asked$roots[[1]])) {
    abort("marginaleffects asked for standard errors at rows that it had not predicted.")
  }
  shift <- function(k) {
    asked$roots[[k]][own, , drop = FALSE] %*% moved[(k - 1) * size + seq_len(size)]
  }
  do.call(cbind, lapply(seq_along(asked$roots), shift))
}

noted_entry <- function(fit, asked, newdata, type) {
  columns <- .subset(
    newdata,
    intersect(sources_of(fit$design, input_labels(fit$design)), names(newdata))
  )
  entry <- Find(function(own) identical(own$key, list(columns, nrow(newdata), type)), asked$entries)
  if (is.null(entry)) {
    query <- new_query(fit, newdata, list(noisy = FALSE, link = type == "link"))
    entry <- list(
      key = list(columns, nrow(newdata), type),
      query = query,
      first = sum(vapply(asked$entries, function(own) own$query$rows$count, 0)),
      predictive = answer_query(fit, query, "variance"),
      coefficients = stats::coef(fit, complete = FALSE)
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
  entry <- noted_entry(model, asked, newdata, type)
  predictive <- entry$predictive
  moved <- attr(model, "moved")
  if (!is.null(moved)) {
    shifts <- function_shifts(model, asked, entry, moved)
    move <- function(own, k) replace(own, "mean", list(own$mean + shifts[, k]))
    functions <- Map(move, functions_of(predictive), seq_len(ncol(shifts)))
    predictive <- if (has_classes(model)) classes_predictive(functions) else functions[[1]]
  }
  is_chances <- gives_chances(model$model$family) && (type == "response" || has_classes(model))
  values <- if (is_chances && type == "response") {
    class_chances(predictive)
  } else {
    do.call(cbind, lapply(functions_of(predictive), predictive_mean))
  }
  values <- fill_rows(values, entry$query$known)
  result <- data.frame(rowid = newdata[["rowid"]] %||% seq_len(nrow(values)), estimate = c(values))
  result$group <- if (is_chances) factor(model$design$classes, model$design$classes)[col(values)]
  result
}
