# emmeans, which calls these with its own argument names.

# emmeans gets what it would get from lm(), but with the rows that the fit keeps in the call.
#' @exportS3Method emmeans::recover_data
recover_data.woodbury_fit <- function(object, data = NULL, params = "pi", ...) {
  object <- open_regression(object, "object", takes_several = TRUE)
  design <- object$design
  labels <- target_labels(object, population_target(object))
  sources <- sources_of(design, labels)
  terms <- if (is.null(object$model$covariance)) {
    stats::delete.response(stats::terms(object))
  } else {
    stats::terms(stats::as.formula(call("~", join_sum(lapply(labels, str2lang))), design$env))
  }
  formula <- stats::formula(object)
  # emmeans would take one response's transformation for that of them all.
  call <- call("blr", formula = if (has_responses(object)) formula[-2] else formula)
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
emm_basis.woodbury_fit <- function(object, trms, xlev, grid, ...) {
  object <- open_fit(object)
  if (has_classes(object)) {
    check_one_function(object)
  }
  design <- object$design
  # The grid has dates and durations as bare numbers.
  for (name in intersect(names(Filter(has_units, design$prototypes)), names(grid))) {
    if (!is.object(grid[[name]])) {
      grid[[name]] <- with_units_of(grid[[name]], design$prototypes[[name]])
    }
  }
  is_linear <- !has_responses(object) &&
    all(
      population_target(object)$included[
        seq_along(term_labels(object)) > length(design$linear$labels)
      ] ==
        0
    )
  basis <- if (is_linear) {
    list(
      X = model_matrix(design, replay_design(design, grid, unlist(design$linear$variables))),
      bhat = unname(stats::coef(object)),
      nbasis = null_basis(inestimable_directions(object)),
      V = emmeans::.my.vcov(object, ...)
    )
  } else {
    grid_basis(object, grid)
  }
  freedom <- summary_freedom(
    if (has_responses(object)) response_view(object$model$form, object, 1, NULL) else object
  )
  c(
    basis,
    list(
      dffun = function(k, dfargs) dfargs$df,
      dfargs = list(df = freedom),
      misc = if (has_responses(object)) {
        list(ylevs = list(rep.meas = design$responses))
      } else if (has_identity_link(object) || gives_chances(object$model$family)) {
        list()
      } else {
        list(
          tran = family_of(object)$link,
          inv.lbl = if (takes(design, "two_levels")) "prob" else "response"
        )
      }
    )
  )
}

# The groups' own effects are left at zero, as they are for lme4's fits.
population_target <- function(fit) {
  is_effect <- function(term) {
    any(vapply(kernel_leaves(term), `[[`, "", "type") %in% c("effects", "group"))
  }
  kernel <- fit$model$settings$kernel
  effects <- if (!is.null(kernel)) term_names(kernel)[vapply(kernel_terms(kernel), is_effect, NA)]
  choose_target(fit, NULL, effects)
}

# Each row of the grid is a coefficient of its own. emmeans adds the offsets itself.
grid_basis <- function(fit, grid) {
  left_out <- term_labels(fit)[population_target(fit)$included == 0]
  query <- new_query(fit, grid, list(exclude = left_out, noisy = FALSE, link = TRUE))
  query$target$offset <- FALSE
  joint <- (if (has_responses(fit)) shape_joint_responses else shape_joint)(fit, query)
  list(
    X = diag(1, length(joint$mean)),
    bhat = unname(joint$mean),
    nbasis = matrix(NA),
    V = unname(joint$cov)
  )
}

# As emmeans wants the changes that a fit cannot see.
null_basis <- function(directions) {
  found <- qr(directions)
  if (found$rank == 0) matrix(NA) else qr.Q(found)[, seq_len(found$rank), drop = FALSE]
}
