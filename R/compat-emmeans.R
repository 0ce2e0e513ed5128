# emmeans, which calls these with its own argument names.

# Tests of interactions stop at this order, since a kernel of many inputs has exponentially many.
most_crossed <- 4

# For each part of the population's kernel that adds to the others, the variables that it joins.
kernel_blocks <- function(fit) {
  kernel <- fit$model$settings$kernel
  terms <- if (!is.null(kernel)) kernel_terms(kernel)[!term_names(kernel) %in% group_terms(fit)]
  blocks <- lapply(terms, function(term) {
    labels <- unique(labels_of(unlist(kernel_expressions(term), FALSE)))
    if (term$type == "linear" && is.null(term$by)) as.list(labels) else list(labels)
  })
  unique(Filter(length, do.call(c, blocks)))
}

# emmeans undoes whatever function it finds on the left, so it is shown only one that transforms
# all of the response.
response_for_emmeans <- function(design) {
  typed <- design$terms[[2]]
  if (call_name(typed) == "Surv") {
    typed <- typed[[2]]
  }
  if (call_name(typed) == "cbind") {
    shape_of <- function(part) {
      do.call(
        substitute,
        list(part, lapply(stats::setNames(nm = symbols_in(part)), function(name) quote(y)))
      )
    }
    shapes <- unique(lapply(unname(as.list(typed)[-1]), shape_of))
    typed <- if (length(shapes) == 1 && !has_trials(design)) shapes[[1]]
  }
  if (is.null(typed) || takes(design, level_forms)) quote(y) else typed
}

# Its arguments for other models that ask for what these cannot give.
foreign_grid_arguments <- list(
  mode = c("latent", "link", "asymptotic", "satterthwaite"),
  lmer.df = c("asymptotic", "satterthwaite"),
  rescale = list(c(0, 1)),
  re.form = NA,
  re_formula = NULL,
  component = c("cond", "conditional"),
  what = NULL,
  dpar = NULL,
  freq = FALSE,
  unconditional = FALSE,
  epred = FALSE
)

# emmeans gets what it would get from lm(), but with the rows that the fit keeps in the call.
#' @exportS3Method emmeans::recover_data
recover_data.woodbury_fit <- function(object, data = NULL, params = "pi", ..., parameter = NULL) {
  object <- for_parameter(open_regression(object, "object", takes_several = TRUE), parameter)
  design <- object$design
  labels <- target_labels(object, population_target(object))
  sources <- sources_of(design, labels)
  terms <- if (is.null(object$model$covariance)) {
    stats::delete.response(stats::terms(object))
  } else {
    crossed <- c(design$linear$labels, design$offsets)
    # A kernel's inputs interact.
    expression_of <- function(label) if (label %in% sources) as.name(label) else str2lang(label)
    cross <- function(labels) {
      call("^", call("(", join_sum(lapply(labels, expression_of))), most_crossed)
    }
    parts <- c(lapply(crossed, str2lang), lapply(kernel_blocks(object), cross))
    stats::terms(stats::as.formula(call("~", join_sum(parts)), design$env))
  }
  call <- call("blr", formula = stats::as.formula(call("~", response_for_emmeans(design), 1)))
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
emm_basis.woodbury_fit <- function(object, trms, xlev, grid, ..., parameter = NULL) {
  object <- for_parameter(open_fit(object), parameter)
  if (has_classes(object)) {
    check_fitted_together(object)
  }
  design <- object$design
  # The grid has dates and durations as bare numbers.
  for (name in intersect(names(Filter(has_units, design$prototypes)), names(grid))) {
    if (!is.object(grid[[name]])) {
      grid[[name]] <- with_units_of(grid[[name]], design$prototypes[[name]])
    }
  }
  given <- list(...)
  others <- foreign_grid_arguments
  if (has_classes(object)) {
    others[c("mode", "vcov.")] <- list(c("prob", "latent"), NULL)
  }
  check_not_asked("emmeans", given, others, "See what `predict()` gives.")
  if (has_classes(object)) {
    return(class_grid_basis(object, grid, identical(given$mode, "latent")))
  }
  is_linear <- !has_responses(object) &&
    length(setdiff(object$model$covariance$terms, group_terms(object))) == 0
  basis <- if (is_linear) {
    list(
      X = model_matrix(design, replay_design(design, grid, unlist(design$linear$variables))),
      bhat = unname(stats::coef(object)),
      nbasis = null_basis(inestimable_directions(object)),
      V = emmeans::.my.vcov(object, ...)
    )
  } else {
    check_not_asked("emmeans", given, list(vcov. = NULL), "That needs one response, and no kernel.")
    grid_basis(object, grid)
  }
  freedom <- summary_freedom(
    if (has_responses(object)) function_view(form_of(object), object, 1, NULL) else object
  )
  is_asymptotic <- "asymptotic" %in% c(given$mode, given$lmer.df)
  uncertainty <- if (!is_asymptotic) covariance_uncertainty(object)
  if (!is.null(uncertainty)) {
    uncertainty <- if (is_linear) {
      known <- !is.na(basis$bhat)
      keep <- function(square) square[known, known, drop = FALSE]
      replace(
        uncertainty,
        c("covariance", "slopes"),
        list(keep(uncertainty$covariance), lapply(uncertainty$slopes, keep))
      )
    } else {
      find_covariance_uncertainty(object, function(part) grid_basis(part, grid)$V)
    }
  }
  c(
    basis,
    list(
      # emmeans takes this function's environment away.
      dffun = function(k, dfargs) dfargs$read(k, dfargs$doubt, dfargs$df),
      dfargs = list(
        read = grid_freedom,
        doubt = uncertainty,
        df = if (is_asymptotic) Inf else freedom
      ),
      misc = if (has_responses(object)) {
        list(ylevs = list(rep.meas = design$responses))
      } else if (!is.null(design$power)) {
        value <- design$power$value
        list(
          tran = if (value == 0) "log" else emmeans::make.tran("boxcox", value),
          inv.lbl = "response"
        )
      } else if (has_identity_link(object) || gives_probabilities(object$model$family)) {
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

# Each class's probability on the grid by the delta method, or else its `latent` function.
class_grid_basis <- function(fit, grid, is_latent) {
  form <- form_of(fit)
  query <- new_query(fit, grid, list(exclude = group_terms(fit), noisy = FALSE))
  check_rule(all(query$known), NA, "at", "complete")
  count <- query$rows$count
  at <- all_functions_posterior(form, whole_request(fit, query$rows, query$target), "covariance")
  map <- kronecker(form$directions, diag(count))
  means <- c(map %*% at$mean)
  if (!is_latent) {
    means <- c(class_probabilities(answer_query(fit, query, "variance")))
    row <- rep_len(seq_len(count), length(means))
    map <- means * (map - rowsum(means * map, row)[row, , drop = FALSE])
  }
  # A sum over the classes is known, and rounding must not make its variance negative.
  covariance <- map %*% tcrossprod(at$covariance, map)
  list(
    X = diag(length(means)),
    bhat = means,
    nbasis = matrix(NA),
    V = covariance + diag(1e-14 * diag(covariance), length(means)),
    dffun = function(k, dfargs) Inf,
    dfargs = list(),
    misc = list(
      ylevs = stats::setNames(list(fit$design$classes), fit$design$response),
      estName = if (is_latent) "emmean" else "prob"
    )
  )
}

grid_freedom <- function(contrasts, uncertainty, most) {
  if (is.null(uncertainty) || anyNA(contrasts)) {
    most
  } else {
    contrast_freedom(uncertainty, rbind(contrasts), most)$whole
  }
}

# The groups' own effects are left at zero, as they are for lme4's fits.
population_target <- function(fit) choose_target(fit, NULL, group_terms(fit))

# Columns that span the function on the grid: the linear ones, and an indicator for each distinct
# point of each block of the kernel. emmeans reads from them which factors add to the rest.
grid_columns <- function(fit, rows) {
  indicators <- lapply(kernel_blocks(fit), function(labels) {
    keys <- scrambled(do.call(cbind, lapply(unname(rows$values[labels]), as_numbers)))
    outer(keys, unique(keys), `==`) + 0
  })
  linear <- column_matrix(linear_columns(fit$design, rows))
  do.call(cbind, c(indicators, list(1, linear - rep(colMeans(linear), each = rows$count))))
}

# Coefficients that give the grid's joint posterior. emmeans adds the offsets itself.
grid_basis <- function(fit, grid) {
  query <- new_query(fit, grid, list(exclude = group_terms(fit), noisy = FALSE, link = TRUE))
  check_rule(all(query$known), NA, "at", "complete")
  query$target$offset <- FALSE
  joint <- (if (has_responses(fit)) shape_joint_responses else shape_joint)(fit, query)
  count <- query$rows$count
  columns <- grid_columns(fit, query$rows)
  # With a column for each row, there is nothing to solve for.
  to_coefficients <- diag(count)
  if (ncol(columns) >= count && identical(columns[, seq_len(count)], to_coefficients)) {
    columns <- to_coefficients
  } else {
    to_coefficients <- span_coefficients(span_of(columns), to_coefficients)
  }
  each <- diag(length(joint$mean) / count)
  unseen <- if (has_responses(fit)) matrix(0, count, 0) else inestimable_parts(fit, query$rows)
  map <- kronecker(each, to_coefficients)
  list(
    X = kronecker(each, columns),
    bhat = c(map %*% joint$mean),
    nbasis = null_basis(to_coefficients %*% unseen),
    V = multiply(map, multiply(unname(joint$cov), map, transpose_right = TRUE))
  )
}

# As emmeans wants the changes that a fit cannot see.
null_basis <- function(directions) {
  axes <- span_of(directions)$axes
  if (ncol(axes) == 0) matrix(NA) else axes
}
