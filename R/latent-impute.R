# Filling gaps, in standardised units.

# The `mean` and, if asked, the `variance` of each missing cell, with its noise.
impute <- function(fit, values, training, with_variance) UseMethod("impute")

# A function that gives `values` with a new joint draw in its gaps at each call.
gap_sampler <- function(fit, values, offset) UseMethod("gap_sampler")

#' @export
impute.woodbury_fit <- function(fit, values, training, with_variance) {
  is_known <- training && !with_variance && !is.null(fit$model$positions)
  placed <- if (is_known) fit$model["positions"] else place(fit, values, training, with_variance)
  at <- map_to_data(fit, placed$positions, if (with_variance) placed$covariances)
  if (with_variance) {
    noise <- rep(new_cell_noise(fit), each = nrow(at$mean))
    at$variance <- (at$variance + noise) * noise_inflation(fit)
  }
  at
}

# A draw of each row's position given its cells: one from the prior, and the error of placing that
# (Matheron's rule).
draw_positions <- function(loadings, noise_sd, values) {
  prior <- normal_matrix(nrow(values), ncol(loadings))
  model <- list(loadings = loadings, mean = 0, noise_sd = noise_sd)
  prior + place_linearly(model, noise_sd, values - draw_linear_rows(model, prior), FALSE)$positions
}

# From a model's `mean`, `loadings` and `noise_sd`.
draw_linear_rows <- function(model, positions, noise = TRUE) {
  count <- nrow(positions)
  rows <- multiply(positions, model$loadings, transpose_right = TRUE) +
    rep(model$mean, each = count)
  rows + noise * rep(model$noise_sd, each = count) * normal_matrix(count, ncol(rows))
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
gap_sampler.woodbury_fit <- function(fit, values, offset) {
  has_chain <- !is.null(fit$rows) && is.null(fit$rows$sparse) && length(fit$noise$sd) == 1
  linear_sampler(
    fit,
    values,
    if (has_chain) latent_values(fit$design, fit$rows, fit$model$standard)
  )
}

# A function that draws the model by Gibbs sampling on the `training` rows.
gibbs_sampler <- function(fit, training) {
  loadings <- standard_loadings(fit$model)
  sds <- pmax(sqrt(colMeans(loadings^2)), 1e-6 * fit$noise$sd)
  is_centred <- any(fit$model$standard$centre != 0)
  state <- list(
    loadings = loadings,
    mean = numeric(nrow(loadings)),
    noise_sd = fit$noise$sd,
    prior_sds = c(sds, flat_prior_width * sqrt(sum(sds^2) + fit$noise$sd^2) * is_centred)
  )
  advance <- function() {
    for (sweep in seq_len(sweeps_for_copy)) {
      state <<- gibbs_sweep(state, training)
    }
    state
  }
  advance()
  advance
}

# Without `training` rows, the model is drawn from its normal approximation.
linear_sampler <- function(fit, values, training) {
  draw_model <- if (is.null(training)) {
    function() drawn_linear_model(fit)
  } else {
    gibbs_sampler(fit, training)
  }
  function() {
    model <- draw_model()
    centred <- values - rep(model$mean, each = nrow(values))
    draw_linear_rows(model, draw_positions(model$loadings, model$noise_sd, centred))
  }
}

imputed_copies <- function(fit, newdata, count) {
  newdata <- as_dense(newdata)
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
  offset <- table_offset(fit$design, rows)[incomplete]
  draw <- if (any(incomplete)) gap_sampler(fit, values[incomplete, , drop = FALSE], offset)
  table <- fit$design$table
  copy <- function(number) {
    if (any(incomplete)) {
      values[incomplete, ] <- in_data_units(fit, list(mean = draw()))$mean
    }
    for (j in which(colSums(gaps) > 0)) {
      cells <- values[gaps[, j], j]
      if (!is.null(table)) {
        cells <- decode_cells(table$families[[table$kinds[j]]], cells)
      }
      newdata <- with_cells(newdata, places[[j]], gaps[, j], cells)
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

# The `values` as a column of that type takes them, if it can without loss.
in_type_of <- function(column, values) {
  if (is.factor(values)) {
    labels <- as.character(values)
    return(if (is.numeric(column)) utils::type.convert(labels, as.is = TRUE) else labels)
  }
  if (has_units(column)) {
    return(with_units_of(values, column[0]))
  }
  is_whole <- all(values == round(values) & abs(values) <= .Machine$integer.max)
  if (is.logical(column) && all(values %in% 0:1) && !all(is.na(column))) {
    as.logical(values)
  } else if (is.integer(column) && is_whole) {
    as.integer(values)
  } else {
    values
  }
}

with_cells <- function(data, place, rows, values) {
  if (!is.list(data)) {
    values <- in_type_of(data, values)
    return(
      if (is.matrix(data)) {
        `[<-`(data, rows, place$name, values)
      } else {
        replace(data, place$name, values)
      }
    )
  }
  column <- data[[place$name]]
  if (is.factor(values) && is_all_missing(column)) {
    column <- values[rep(NA_integer_, length(column))]
  }
  if (is.factor(column)) {
    levels(column) <- union(levels(column), as.character(values))
  }
  if (is.matrix(column)) {
    column[rows, place$column] <- in_type_of(column, values)
  } else {
    column[rows] <- if (is.factor(column)) as.character(values) else in_type_of(column, values)
  }
  data[[place$name]] <- column
  data
}
