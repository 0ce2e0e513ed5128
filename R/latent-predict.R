#' Place, reconstruct, impute and simulate with a latent variable model
#'
#' Rows may be incomplete. In [ppca()] a row's position is \eqn{N(M^{-1} W^\top y, s^2
#' M^{-1})}{N(M^-1 W'y, s^2 M^-1)}, with \eqn{M = W^\top W + s^2 I}{M = W'W + s^2 I} over its
#' observed cells. In [dual_ppca()] and [gplvm()] a new row is placed where its predictive density
#' is highest, with standard errors from the Fisher information there. The GP-LVM searches from five
#' training rows that match the new one. Both models fit \eqn{q} numbers to each row of \eqn{d}
#' cells, which biases `sigma()` down, so the variances for rows are multiplied by
#' \eqn{d / (d - q)}, unless the positions are integrated over.
#'
#' @section Imputation by the GP-LVM:
#' An incomplete row may fit in several places, so its cells are averaged over its position. That
#' has a prior about the other rows' positions. The prior's width, the noise, a share for the
#' answer of [ppca()] and the size of the standard errors are all set on cells of the training rows
#' that are held out for the purpose, the first time that a fit imputes.
#'
#' @section Multiple imputation:
#' `simulate(fit, nsim, newdata = x)` gives a list of copies of `x`, each with its gaps filled by a
#' joint draw. For each copy the linear models draw their loadings, means and noise too, by Gibbs
#' sampling on the training rows, and the GP-LVM weighs the training rows by the Bayesian bootstrap.
#' Pool analyses of them with `mitools::imputationList(copies)`, or with
#' `mice::pool(lapply(copies, analyse))`.
#'
#' @param object A fit from [ppca()], [dual_ppca()] or [gplvm()].
#' @param newdata A matrix or a data frame, matched by column name. `NULL` means the training rows.
#' @param type A string: `"positions"`; `"reconstruction"` for the rows without their noise; or
#'   `"imputed"` for the rows with each `NA` filled and every observed cell unchanged.
#' @param se.fit Logical: give standard errors too? Those of imputed cells include the noise, and
#'   those of observed cells are 0.
#' @param latent A numeric matrix of positions, to map to data space.
#' @param nsim An integer: the number of data sets.
#' @param seed `NULL`, or an integer seed for these draws alone.
#' @param noise Logical: add the noise?
#' @param ... Must be empty.
#' @return A matrix, or with `se.fit` a list of the matrices `fit` and `se.fit`. Without `newdata`,
#'   `simulate()` gives a data frame with a matrix column for each data set. Its rows are drawn
#'   independently: for `ppca()` at new positions from the prior, for the others at the fitted
#'   positions, or at `latent`.
#' @inherit ppca references
#' @examples
#' fit <- ppca(iris[1:4], ndim = 2)
#' row <- data.frame(Sepal.Length = 6, Sepal.Width = 3, Petal.Length = NA, Petal.Width = 1.5)
#' predict(fit, row, se.fit = TRUE)
#' predict(fit, row, type = "imputed", se.fit = TRUE)
#' head(simulate(fit, seed = 1)$sim_1)
#' @export
predict.woodbury_ppca <- function(
  object,
  newdata = NULL,
  type = c("positions", "reconstruction", "imputed"),
  se.fit = FALSE,
  latent = NULL,
  ...
) {
  check_dots_empty("predict", ...)
  object <- open_fit(object)
  check_flag(se.fit, "se.fit")
  if (!is.null(latent)) {
    if (!is.null(newdata) || !missing(type) && !identical(type, "reconstruction")) {
      abort(
        "`latent` gives rows in data space, so it cannot be used with `newdata` or another `type`."
      )
    }
    return(shape_latent(at_latent(object, latent, se.fit), se.fit))
  }
  type <- check_choice(type, c("positions", "reconstruction", "imputed"), "type")
  design <- object$design
  rows <- if (is.null(newdata)) {
    training_rows(object, "Predicting without `newdata`")
  } else {
    replay_design(design, newdata)
  }
  if (type == "imputed") {
    values <- rows_to_place(object, rows, is.null(newdata))
    result <- in_data_units(object, impute(object, values, is.null(newdata), se.fit))
    result <- keep_observed(result, latent_values(design, rows))
    return(shape_latent(
      c(result, list(rows = rows$names)),
      se.fit,
      if (is.null(newdata)) rows$omitted
    ))
  }
  known <- is.null(newdata) && !se.fit && !is.null(object$model$positions)
  placed <- if (known) {
    object$model["positions"]
  } else {
    place(object, rows_to_place(object, rows, is.null(newdata)), is.null(newdata))
  }
  result <- if (type == "positions") {
    ndim <- latent_ndim(object)
    list(
      mean = placed$positions,
      variance = placed$covariances[, diagonal_cells(ndim), drop = FALSE],
      names = dimension_names(ndim)
    )
  } else {
    in_data_space(object, placed$positions, if (se.fit) placed$covariances)
  }
  result$variance <- result$variance * noise_inflation(object)
  shape_latent(c(result, list(rows = rows$names)), se.fit, if (is.null(newdata)) rows$omitted)
}

#' @rdname predict.woodbury_ppca
#' @export
predict.woodbury_dual_ppca <- predict.woodbury_ppca

#' @rdname predict.woodbury_ppca
#' @export
predict.woodbury_gplvm <- predict.woodbury_ppca

# Standardised.
rows_to_place <- function(fit, rows, training) {
  values <- latent_values(fit$design, rows, fit$model$standard)
  if (!training) {
    check_no_infinite_cells(values, fit$design)
    if (anyNA(values)) warn_of_empty_rows(rowSums(!is.na(values)) == 0, rows)
  }
  check_memory(
    2 * latent_ndim(fit)^2 * (rows$count + ncol(values)),
    paste("Placing", counted(rows$count, "row"), "in", counted(latent_ndim(fit), "dimension")),
    "Use fewer rows at a time"
  )
  values
}

# Fitted positions soak up part of each row's noise, so the noise variance that maximises the
# likelihood is too small for new cells. This restores the degrees of freedom.
noise_inflation <- function(fit) {
  if (
    is.null(fit$model$positions) ||
      isTRUE(fit$model$is_integrated) ||
      !noise_is_estimated(fit$noise)
  ) {
    return(1)
  }
  cells <- fit$model$count * length(fit$model$standard$scale) - fit$model$missing_cells
  1 / max(1 - length(fit$model$positions) / cells, 0.1)
}

in_data_space <- function(fit, positions, covariances) {
  in_data_units(fit, map_to_data(fit, positions, covariances))
}

in_data_units <- function(fit, at) {
  standard <- fit$model$standard
  list(
    mean = scale_columns(at$mean, standard$scale) + rep(standard$centre, each = nrow(at$mean)),
    variance = if (!is.null(at$variance)) scale_columns(at$variance, standard$scale^2),
    names = latent_names(fit$design)
  )
}

at_latent <- function(fit, latent, with_variance) {
  ndim <- latent_ndim(fit)
  if (is.data.frame(latent)) {
    latent <- as.matrix(latent)
  }
  if (is.numeric(latent) && !is.matrix(latent)) {
    latent <- if (ndim == 1) matrix(latent) else matrix(latent, 1)
  }
  holds <- is.numeric(latent) && ncol(latent) == ndim && all(is.finite(latent))
  check_rule(holds, latent, "latent", paste("finite positions with", counted(ndim, "column")))
  if (setequal(colnames(latent), dimension_names(ndim))) {
    latent <- latent[, dimension_names(ndim), drop = FALSE]
  }
  c(
    in_data_space(fit, as_numbers(latent), if (with_variance) numeric()),
    list(rows = rownames(latent))
  )
}

cell_noise <- function(fit, rows) rep((fit$noise$sd * fit$model$standard$scale)^2, each = rows)

keep_observed <- function(result, given) {
  observed <- !is.na(given)
  result$mean[observed] <- given[observed]
  if (!is.null(result$variance)) {
    result$variance <- result$variance * !observed
  }
  result
}

shape_latent <- function(result, se_fit, omitted = NULL) {
  finish <- function(values) {
    dimnames(values) <- list(result$rows, result$names)
    stats::napredict(omitted, values)
  }
  if (se_fit) {
    list(fit = finish(result$mean), se.fit = finish(sqrt(pmax(result$variance, 0))))
  } else {
    finish(result$mean)
  }
}

#' @rdname predict.woodbury_ppca
#' @export
simulate.woodbury_ppca <- function(
  object,
  nsim = 1,
  seed = NULL,
  latent = NULL,
  noise = TRUE,
  ...,
  newdata = NULL
) {
  check_dots_empty("simulate", ...)
  object <- open_fit(object)
  nsim <- check_count(nsim, "nsim")
  check_flag(noise, "noise")
  if (!is.null(newdata)) {
    if (!is.null(latent) || !noise) {
      abort("`newdata` asks for its gaps to be filled, so `latent` and `noise` do not apply.")
    }
    return(with_seed(seed, imputed_copies(object, newdata, nsim)))
  }
  latent <- latent %||% object$model$positions
  fixed <- if (!is.null(latent)) at_latent(object, latent, TRUE)
  count <- nrow(fixed$mean) %||% object$model$count
  check_memory(
    (nsim + 4) * as.double(count) * length(object$model$standard$scale),
    paste("Drawing", counted(nsim, "data set")),
    "Lower `nsim`"
  )
  draw <- function(number) {
    at <- fixed %||% at_latent(object, normal_matrix(count, latent_ndim(object)), TRUE)
    values <- at$mean +
      sqrt(at$variance + noise * cell_noise(object, count)) * normal_matrix(count, ncol(at$mean))
    structure(values, dimnames = list(NULL, at$names))
  }
  with_seed(seed, matrix_frame(lapply(seq_len(nsim), draw), .set_row_names(count)))
}

#' @rdname predict.woodbury_ppca
#' @export
simulate.woodbury_dual_ppca <- simulate.woodbury_ppca

#' @rdname predict.woodbury_ppca
#' @export
simulate.woodbury_gplvm <- simulate.woodbury_ppca
