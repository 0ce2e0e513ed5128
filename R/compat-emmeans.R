# emmeans for blr(). It calls these with its own argument names.

# emmeans gets what it would get from lm(), but with the rows that the fit keeps in the call.
#' @exportS3Method emmeans::recover_data
recover_data.woodbury_blr <- function(object, data = NULL, params = "pi", ...) {
  object <- open_fit(object)
  design <- object$design
  sources <- sources_of(design, input_labels(design))
  terms <- stats::delete.response(stats::terms(object))
  call <- call("blr", formula = stats::formula(object))
  params <- union(params, setdiff(all.vars(terms), sources))
  if (is.null(object$rows) && !is.null(data)) {
    return(emmeans::recover_data(call, terms, NULL, data = data, params = params, ...))
  }
  rows <- training_rows(object, "`emmeans()` without `data`")
  call$data <- source_columns(rows, sources)
  call$weights <- rows$weights
  emmeans::recover_data(
    call,
    terms,
    NULL,
    data = data,
    params = params,
    frame = stats::model.frame(object),
    pwts = rows$weights,
    ...
  )
}

#' @exportS3Method emmeans::emm_basis
emm_basis.woodbury_blr <- function(object, trms, xlev, grid, ...) {
  object <- open_fit(object)
  check_one_function(object)
  design <- object$design
  # The grid has dates and durations as bare numbers.
  for (name in intersect(names(Filter(has_units, design$prototypes)), names(grid))) {
    if (!is.object(grid[[name]])) {
      grid[[name]] <- with_units_of(grid[[name]], design$prototypes[[name]])
    }
  }
  rows <- replay_design(design, grid, unlist(design$linear$variables))
  list(
    X = model_matrix(design, rows),
    bhat = unname(stats::coef(object)),
    nbasis = inestimable_directions(object),
    V = emmeans::.my.vcov(object, ...),
    dffun = function(k, dfargs) dfargs$df,
    dfargs = list(df = summary_freedom(object)),
    misc = if (has_identity_link(object) || gives_chances(object$model$family)) {
      list()
    } else {
      list(
        tran = family_of(object)$link,
        inv.lbl = if (takes(design, "two_levels")) "prob" else "response"
      )
    }
  )
}

# An orthonormal basis of the changes to the coefficients about which the fit says nothing.
inestimable_directions <- function(fit) {
  unknown <- which(set_aside(fit))
  if (length(unknown) == 0) {
    return(matrix(NA))
  }
  basis <- fit$model$basis
  steps <- outer(seq_along(basis$origin), unknown, `==`)
  qr.Q(qr(rbind(if (basis$intercept) -basis$origin[unknown], steps + 0)))
}
