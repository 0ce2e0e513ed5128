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
#' @section Tables with families:
#' A reconstruction has each cell's expected value, with a column for each class's probability.
#' Imputations have the columns' own types, in a data frame if some have levels: a rounded mean for
#' a count, the median of ordered classes and the likeliest of others. Their `se.fit` is the root
#' mean squared error, where a wrong level counts as 1. If the training rows lie in clusters, gaps
#' are filled under a normal mixture for the positions. At `latent`, a row's size and offset are
#' zero.
#'
#' @section Multiple imputation:
#' `simulate(fit, nsim, newdata = x)` gives a list of copies of `x`, each with its gaps filled by a
#' joint draw. For each copy the linear models draw their loadings, means and noise too: by Gibbs
#' sampling under one noise and dense rows, and otherwise from a normal approximation. The GP-LVM
#' weighs the training rows by the Bayesian bootstrap.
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
#'   `simulate()` gives a data frame with a matrix column for each data set. Its rows are at
#'   `latent` if that is given; else for `ppca()` at new positions from the prior, and for the
#'   others at the fitted ones. In `ppca()` a data set's rows share one draw of the loadings and
#'   noise.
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
    positions <- read_positions(latent, latent_ndim(object))
    return(shape_latent(answer_positions(object, positions, se.fit), rownames(positions), se.fit))
  }
  type <- check_choice(type, c("positions", "reconstruction", "imputed"), "type")
  training <- is.null(newdata)
  rows <- if (training) {
    training_rows(object, "Predicting without `newdata`")
  } else {
    replay_latent(object$design, newdata)
  }
  result <- answer_rows(object, rows, type, se.fit, training)
  shape_latent(result, rows$names, se.fit, if (training) rows$omitted)
}

#' @rdname predict.woodbury_ppca
#' @export
predict.woodbury_dual_ppca <- predict.woodbury_ppca

#' @rdname predict.woodbury_ppca
#' @export
predict.woodbury_gplvm <- predict.woodbury_ppca

# The `mean`, `variance` and column `names` of a `type` of answer. `decode(mean, row names)`, if it
# is there, gives the mean its types.
answer_rows <- function(fit, rows, type, se_fit, training) UseMethod("answer_rows")

# The same for the noise-free rows at some positions.
answer_positions <- function(fit, positions, with_variance) UseMethod("answer_positions")

# A function that draws a data set at each call, at the `positions` or else at new ones.
row_sampler <- function(fit, positions, noise) UseMethod("row_sampler")

#' @export
answer_rows.woodbury_fit <- function(fit, rows, type, se_fit, training) {
  if (type == "imputed") {
    given <- latent_values(fit$design, rows)
    at <- impute(fit, rows_to_place(fit, rows, training), training, se_fit)
    return(keep_observed(in_data_units(fit, at), given))
  }
  if (type == "reconstruction") {
    check_memory(
      (2 + 3 * se_fit) * as.double(rows$count) * length(fit$model$standard$scale),
      paste("Reconstructing", counted(rows$count, "row")),
      "Use fewer rows at a time"
    )
  }
  placed <- if (training && !se_fit && !is.null(fit$model$positions)) {
    fit$model["positions"]
  } else {
    place(fit, rows_to_place(fit, rows, training, se_fit), training, se_fit)
  }
  result <- if (type == "positions") {
    as_positions(placed)
  } else {
    in_data_units(fit, map_to_data(fit, placed$positions, if (se_fit) placed$covariances))
  }
  result$variance <- result$variance * noise_inflation(fit)
  result
}

#' @export
answer_positions.woodbury_fit <- function(fit, positions, with_variance) {
  in_data_units(fit, map_to_data(fit, positions, if (with_variance) numeric()))
}

as_positions <- function(placed) {
  ndim <- ncol(placed$positions)
  variance <- if (NCOL(placed$covariances) == ndim^2) {
    placed$covariances[, diagonal_cells(ndim), drop = FALSE]
  }
  list(mean = placed$positions, variance = variance, names = dimension_names(ndim))
}

# Standardised. Sparse rows stay so for a linear model whose loadings are plugged in.
rows_to_place <- function(fit, rows, training, with_covariances = TRUE) {
  model <- fit$model
  check_memory(
    2 * latent_ndim(fit)^2 * (with_covariances * rows$count + length(model$standard$scale)),
    paste("Placing", counted(rows$count, "row"), "in", counted(latent_ndim(fit), "dimension")),
    "Use fewer rows at a time"
  )
  if (!is.null(rows$sparse) && !is.null(model$loadings) && is.null(model$doubt)) {
    return(standard_columns(rows$sparse, model$standard))
  }
  values <- latent_values(fit$design, rows, model$standard)
  if (!training) {
    check_no_infinite_cells(values, fit$design)
    if (anyNA(values)) warn_of_empty_rows(rowSums(!is.na(values)) == 0, rows)
  }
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
  cells <- as.double(fit$model$count) * length(fit$model$standard$scale) - fit$model$missing_cells
  (fit$model$inflation %||% 1) / max(1 - length(fit$model$positions) / cells, 0.1)
}

in_data_units <- function(fit, at) {
  standard <- fit$model$standard
  list(
    mean = scale_columns(at$mean, standard$scale) + rep(standard$centre, each = nrow(at$mean)),
    variance = if (!is.null(at$variance)) scale_columns(at$variance, standard$scale^2),
    names = latent_names(fit$design)
  )
}

read_positions <- function(latent, ndim) {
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
  `rownames<-`(as_numbers(latent), rownames(latent))
}

keep_observed <- function(result, given) {
  observed <- !is.na(given)
  result$mean[observed] <- given[observed]
  if (!is.null(result$variance)) {
    result$variance <- result$variance * !observed
  }
  result
}

shape_latent <- function(result, row_names, se_fit, omitted = NULL) {
  finish <- function(values) {
    dimnames(values) <- list(row_names, result$names)
    stats::napredict(omitted, values)
  }
  fit <- finish(result$mean)
  if (!is.null(result$decode)) {
    fit <- result$decode(fit, rownames(fit))
  }
  if (se_fit) list(fit = fit, se.fit = finish(sqrt(pmax(result$variance, 0)))) else fit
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
  positions <- if (is.null(latent)) {
    object$model$positions
  } else {
    read_positions(latent, latent_ndim(object))
  }
  count <- nrow(positions) %||% object$model$count
  check_memory(
    (nsim + 4) * as.double(count) * length(object$model$standard$scale),
    paste("Drawing", counted(nsim, "data set")),
    "Lower `nsim`"
  )
  draw <- row_sampler(object, positions, noise)
  with_seed(seed, matrix_frame(replicate(nsim, draw(), FALSE), .set_row_names(count)))
}

#' @export
row_sampler.woodbury_fit <- function(fit, positions, noise) {
  at <- answer_positions(fit, positions, TRUE)
  count <- nrow(positions)
  variance <- at$variance + noise * rep((fit$noise$sd * fit$model$standard$scale)^2, each = count)
  function() {
    values <- at$mean + sqrt(variance) * normal_matrix(count, ncol(at$mean))
    structure(values, dimnames = list(NULL, at$names))
  }
}

# The rows of a data set share one draw of the loadings and the noise.
#' @export
row_sampler.woodbury_ppca <- function(fit, positions, noise) {
  count <- nrow(positions) %||% fit$model$count
  function() {
    own <- positions %||% normal_matrix(count, latent_ndim(fit))
    at <- in_data_units(fit, list(mean = draw_linear_rows(drawn_linear_model(fit), own, noise)))
    structure(at$mean, dimnames = list(NULL, at$names))
  }
}

#' @rdname predict.woodbury_ppca
#' @export
simulate.woodbury_dual_ppca <- simulate.woodbury_ppca

#' @rdname predict.woodbury_ppca
#' @export
simulate.woodbury_gplvm <- simulate.woodbury_ppca
