#' Add observations to a fit
#'
#' Gives the posterior \eqn{p(f \mid y, y_{new})}{p(f | y, y_new)} with the hyperparameters, bases
#' and scaling held. An [integrated][woodbury-integration] fit keeps its components, and weighs them
#' again by how well they predicted the new rows. Once that leaves the weight on under a quarter of
#' them, it is fitted again to all the rows. [blr()] updates its triangular factor in
#' \eqn{O(p^2)} a row, an exact [gpr()] extends its Cholesky factor in \eqn{O(n^2)} a row, and
#' [inducing()] and splines without groups add to their sums. Other methods pass over all the rows
#' again, and an automatic one is chosen afresh as they grow.
#'
#' Inducing points that the package picked are joined by more where the new rows lie beyond them, up
#' to 2000. If that is not enough, an automatic method turns to [vecchia()], and any other warns.
#'
#' @param fit A fit from [blr()] or [gpr()].
#' @param newdata A data frame with the inputs and the response. For a fit to a matrix, the
#'   response is the column `y`.
#' @param weights A numeric vector of precisions, or an expression of the columns. By default the
#'   fit's own expression is used, with any summary in it, such as `mean(w)`, held.
#' @param na.action A function, as in [blr()].
#' @return A fit of the same class. `update()` on it refits the original data alone.
#' @inherit gpr references
#' @concept online learning
#' @concept sequential updating
#' @examples
#' fit <- gpr(dist ~ speed, cars[seq(1, 50, 2), ])
#' more <- add_observations(fit, cars[seq(2, 50, 2), ])
#' predict(fit, data.frame(speed = 20), type = "moments")
#' predict(more, data.frame(speed = 20), type = "moments")
#' @export
add_observations <- function(fit, newdata, weights = NULL, na.action = NULL) {
  fit <- open_regression(fit, takes_several = TRUE)
  newdata <- check_data(newdata, "newdata")
  check_rule(!is.null(newdata), newdata, "newdata", "a data frame or a list")
  design <- fit$design
  weights <- data_argument(
    deferred(substitute(weights), weights),
    newdata,
    list(parent.frame()),
    "weights"
  )
  if (is.null(weights) && !is.null(design$weights)) {
    weights <- weights_as_in_fit(design$weights$design, newdata)
  }
  added <- replay_design(design, newdata, names(design$variables))
  if (added$count == 0) {
    return(fit)
  }
  if (length(weights) == 1) {
    weights <- rep(weights, added$count)
  }
  added <- read_response(
    design,
    select_rows(added, list(weights = weights, na.action = na.action), design)
  )
  rows <- if (!is.null(fit$rows)) append_rows(fit$rows, added)
  before <- fit
  # Groups that were new are known from now on.
  for (label in names(Filter(is.factor, added$values))) {
    fit$design$variables[[label]]$levels <- levels(added$values[[label]])
  }
  if (has_responses(fit)) {
    return(seal_fit(refit_to(fit, rows, FALSE)))
  }
  if (is_joint(fit)) {
    check_idle_columns(fit, active_rows(added))
    fit$design <- with_largest_rate(fit$design, added)
    return(seal_fit(
      if (is.null(rows)) extend_joint(fit, active_rows(added)) else refit_to(fit, rows, FALSE)
    ))
  }
  added <- active_rows(added)
  variables <- fit$design$variables
  extend <- function(own, recode) {
    grown <- own
    grown$design$variables <- variables
    grown$rows <- recode(rows)
    reweighted(with_added_rows(extend_fit(grown, recode(added)), recode(added)), own)
  }
  if (added$count > 0) {
    check_idle_columns(fit, added)
    fit <- change_functions(before, extend)
  }
  fit$design$variables <- variables
  if (!is.null(design[["largest"]])) {
    fit$design <- with_largest_rate(fit$design, added)
  }
  fit$rows <- rows
  parts <- form_of(fit)$parts %||% list(fit)
  if (any(vapply(parts, is_outgrown, NA))) {
    if (is.null(rows)) {
      warn("The new rows move the hyperparameters beyond the fit's components. Fit again.")
    } else {
      fit <- report_trouble(refit_to(fit, rows, TRUE))
    }
  }
  seal_fit(fit)
}

weights_as_in_fit <- function(design, newdata) {
  if (is.null(design)) {
    warn("The fit's weights are not from columns, so the new rows get 1. Give `weights`.")
    return(NULL)
  }
  absent <- setdiff(sources_of(design, names(design$variables)), names(newdata))
  if (length(absent) > 0) {
    abort("`newdata` must have the column ", ticked(absent), " for its weights, or give `weights`.")
  }
  c(replay_design(design, newdata)$values[[1]])
}

# What was constant in fitting has no scale or length scale, and those are held. Nor has an empty
# cell a coefficient, so its rows would pull on those of the others.
check_idle_columns <- function(fit, added) {
  aliased <- fit$model$aliases$columns
  if (length(aliased) > 0 && any(inestimable_parts(fit, added, aliased) != 0)) {
    abort("`newdata` has rows in a cell of an interaction that had no data in fitting. Fit again.")
  }
  linear <- setdiff(which(set_aside(fit)), aliased)
  changed <- if (length(linear) > 0) {
    values <- column_matrix(linear_columns(fit$design, added))[, linear, drop = FALSE]
    origin <- rep(fit$model$basis$origin[linear], each = added$count)
    fit$design$linear$names[linear][colSums(abs(values - origin) > 1e-12 * abs(origin)) > 0]
  }
  covariance <- fit$model$covariance
  idle <- covariance$parameters$input[
    is.na(covariance$parameters$held) & covariance$free %in% FALSE
  ]
  if (length(idle) > 0) {
    earlier <- subset_rows(active_rows(fit$rows %||% fit$design$sample), 1)
    differs <- colSums(
      kernel_inputs(covariance, added) !=
        rep(kernel_inputs(covariance, earlier), each = added$count)
    )
    changed <- c(changed, intersect(covariance$layout$name[differs > 0], idle))
  }
  if (length(changed) > 0) {
    warn(ticked(changed), " was constant in fitting, so its new values teach nothing. Fit again.")
  }
}
