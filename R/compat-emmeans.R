# emmeans for blr(). It calls these with its own argument names.

#' @exportS3Method emmeans::recover_data
recover_data.woodbury_blr <- function(object, data = NULL, ...) {
  object <- open_fit(object)
  inputs <- training_inputs(object)
  terms <- stats::delete.response(stats::terms(object))
  # The rows are already selected, so the call needs only its formula.
  recover <- function(data, ...) {
    emmeans::recover_data(
      call("blr", formula = stats::formula(object)),
      terms,
      NULL,
      data = data,
      params = setdiff(all.vars(terms), names(inputs)),
      ...
    )
  }
  if (!is.null(data)) {
    return(recover(data))
  }
  rows <- active_rows(training_rows(object, "`emmeans()` without `data`"))
  # Given the offset's values, emmeans averages them, as it does for lm().
  recover(
    structure(inputs, class = "data.frame", row.names = .set_row_names(rows$count)),
    frame = list(`(offset)` = offset_of(object$design, rows))
  )
}

#' @exportS3Method emmeans::emm_basis
emm_basis.woodbury_blr <- function(object, trms, xlev, grid, ...) {
  object <- open_fit(object)
  design <- object$design
  columns <- column_matrix(linear_columns(design, replay_design(design, grid)))
  estimates <- stats::coef(object)
  known <- !is.na(estimates)
  list(
    X = cbind(if (design$linear$intercept) 1, columns)[, known, drop = FALSE],
    bhat = unname(estimates[known]),
    nbasis = matrix(NA),
    V = stats::vcov(object)[known, known, drop = FALSE],
    dffun = function(k, dfargs) dfargs$df,
    dfargs = list(df = interval_freedom(object)),
    misc = if (has_identity_link(object)) list() else list(tran = family_of(object)$link)
  )
}
