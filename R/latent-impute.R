# Filling gaps, in standardised units.

# The `mean` and, if asked, the `variance` of each missing cell, with its noise.
impute <- function(fit, values, training, with_variance) UseMethod("impute")

# A function that gives `values` with a new joint draw in its gaps at each call.
gap_sampler <- function(fit, values) UseMethod("gap_sampler")

#' @export
impute.woodbury_fit <- function(fit, values, training, with_variance) {
  is_known <- training && !with_variance && !is.null(fit$model$positions)
  placed <- if (is_known) fit$model["positions"] else place(fit, values, training)
  at <- map_to_data(fit, placed$positions, if (with_variance) placed$covariances)
  at$variance <- if (with_variance) (at$variance + fit$noise$sd^2) * noise_inflation(fit)
  at
}

# A draw of each row's position given its cells: one from the prior, and the error of placing that
# (Matheron's rule).
draw_positions <- function(loadings, noise_sd, values) {
  prior <- normal_matrix(nrow(values), ncol(loadings))
  left <- values -
    multiply(prior, loadings, transpose_right = TRUE) -
    noise_sd * normal_matrix(nrow(values), ncol(values))
  model <- list(loadings = loadings, noise_variance = noise_sd^2)
  prior + core(core_predict_latent, "ppca", model, list(values = left))$positions
}

# The positions and then the columns' coefficients are each a PPCA given the other. The mean's prior
# is so many times as wide as the data, which is as good as flat.
flat_prior_width <- 30
# Successive copies are this many sweeps apart.
sweeps_for_copy <- 8

gibbs_sweep <- function(state, training) {
  centred <- training - rep(state$mean, each = nrow(training))
  positions <- draw_positions(state$loadings, state$noise_sd, centred)
  columns <- scale_columns(cbind(positions, 1), state$prior_sds)
  coefficients <- draw_positions(columns, state$noise_sd, t(training))
  residuals <- training - multiply(columns, coefficients, transpose_right = TRUE)
  coefficients <- scale_columns(coefficients, state$prior_sds)
  state$loadings <- coefficients[, -ncol(columns), drop = FALSE]
  state$mean <- coefficients[, ncol(columns)]
  state$noise_sd <- sqrt(sum(residuals^2, na.rm = TRUE) / stats::rchisq(1, sum(!is.na(residuals))))
  state
}

#' @export
gap_sampler.woodbury_fit <- function(fit, values) {
  linear_sampler(
    fit,
    values,
    if (!is.null(fit$rows)) latent_values(fit$design, fit$rows, fit$model$standard)
  )
}

# Without `training` rows, which are then very many, the loadings are held.
linear_sampler <- function(fit, values, training) {
  model <- fit$model
  # The dual model's positions are not standard.
  loadings <- scale_columns(model$loadings, sqrt(colMeans(rbind(model$positions %||% 1)^2)))
  sds <- pmax(sqrt(colMeans(loadings^2)), 1e-6 * fit$noise$sd)
  width <- flat_prior_width * sqrt(sum(sds^2) + fit$noise$sd^2) * any(model$standard$centre != 0)
  state <- list(
    loadings = loadings,
    mean = numeric(nrow(loadings)),
    noise_sd = fit$noise$sd,
    prior_sds = c(sds, width)
  )
  advance <- function() {
    for (sweep in seq_len(if (is.null(training)) 0 else sweeps_for_copy)) {
      state <<- gibbs_sweep(state, training)
    }
  }
  advance()
  function() {
    advance()
    mean <- rep(state$mean, each = nrow(values))
    positions <- draw_positions(state$loadings, state$noise_sd, values - mean)
    mean +
      multiply(positions, state$loadings, transpose_right = TRUE) +
      state$noise_sd * normal_matrix(nrow(values), ncol(values))
  }
}

imputed_copies <- function(fit, newdata, count) {
  rows <- replay_design(fit$design, newdata)
  values <- rows_to_place(fit, rows, FALSE)
  check_memory(
    (count + 8) * as.double(length(values)),
    paste("Making", counted(count, "imputation")),
    "Lower `nsim`"
  )
  gaps <- is.na(values)
  incomplete <- rowSums(gaps) > 0
  places <- column_places(fit$design, newdata)
  draw <- if (any(incomplete)) gap_sampler(fit, values[incomplete, , drop = FALSE])
  copy <- function(number) {
    if (any(incomplete)) {
      values[incomplete, ] <- in_data_units(fit, list(mean = draw()))$mean
    }
    for (j in which(colSums(gaps) > 0)) {
      newdata <- with_cells(newdata, places[[j]], gaps[, j], values[gaps[, j], j])
    }
    newdata
  }
  stats::setNames(lapply(seq_len(count), copy), paste0("sim_", seq_len(count)))
}

# For each of the model's columns, its `name` or number in the data, and its `column` within that.
column_places <- function(design, data) {
  given <- if (is.list(data)) names(data) else colnames(data)
  of_variable <- function(label) {
    variable <- design$variables[[label[1]]]
    if (length(label) > 1 || !is.name(variable$call)) {
      abort(
        "Copies can be filled only in plain columns, not in `",
        paste(label, collapse = ":"),
        "`. Make it a column first."
      )
    }
    names <- usable_names(variable$names)
    lapply(seq_len(variable$width), function(k) {
      if (is.null(variable$gathered)) {
        list(name = label, column = k)
      } else {
        list(name = if (is.null(names) || is.null(given)) k else names[k], column = 1)
      }
    })
  }
  do.call(c, lapply(design$linear$variables, of_variable))
}

with_cells <- function(data, place, rows, values) {
  if (!is.list(data)) {
    return(
      if (is.matrix(data)) {
        `[<-`(data, rows, place$name, values)
      } else {
        replace(data, place$name, values)
      }
    )
  }
  column <- data[[place$name]]
  if (is.matrix(column)) {
    column[rows, place$column] <- values
  } else {
    column[rows] <- if (has_units(column)) with_units_of(values, column[0]) else values
  }
  data[[place$name]] <- column
  data
}
