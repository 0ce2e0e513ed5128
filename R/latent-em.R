# PPCA by EM where cells are missing, and by variational Bayes to integrate over the loadings.

# That fades out from so many observed cells in a column for each of its coefficients.
cells_for_full_integration <- 25

integration_share <- function(data, ndim, integrate) {
  automatic <- min(2 - min(data$cells) / (ndim + 1) / cells_for_full_integration, 1)
  if (is.logical(integrate)) as.double(integrate) else max(automatic, 0)
}

needs_steps <- function(data, integrate) {
  if (isTRUE(integrate) && has_sparse_cells(data$columns)) {
    abort("`integrate = TRUE` needs a dense `x`. The default carries the loadings' errors too.")
  }
  any(data$cells < data$count) || isTRUE(integrate)
}

ppca_problem <- function(data, ndim, integrate = TRUE) {
  values <- column_matrix(data$columns)
  width <- ncol(values)
  check_memory(
    ndim^2 * (5 * width + 500) + if (isFALSE(integrate)) 0 else ndim^4 / 4,
    paste("EM in", counted(ndim, "dimension")),
    "Lower `ndim`"
  )
  found <- principal_axes(data, ndim, columns = as_columns(replace(values, is.na(values), 0)))
  start <- spectral_maximum(found, data$count, width)
  size <- sqrt((sum(found$squares) + found$leftover) / sum(data$cells))
  # Filling the gaps with zeros shrank the loadings, and EM cannot revive one of no length.
  lengths <- pmax(start$lengths, 1e-3 * size) * data$count * width / sum(data$cells)
  first <- list(loadings = scale_columns(found$axes, lengths), noise_variance = start$noise)
  list(start = first, values = values, center = data$center, size = size)
}

learn_ppca_by_steps <- function(data, ndim, integrate) {
  problem <- ppca_problem(data, ndim, integrate)
  width <- length(data$cells)
  model <- core(core_fit_latent, "ppca", problem)
  log_evidence <- model$log_evidence
  problem$share <- integration_share(data, ndim, integrate)
  if (problem$share > 0) {
    model <- core(core_fit_latent, "ppca", problem)
  }
  axes <- svd(model$loadings)
  signs <- leading_signs(axes$u)
  standard <- data$standard
  standard$centre <- standard$centre + standard$scale * model$mean
  variances <- axes$d^2 + model$noise_variance
  list(
    noise_sd = sqrt(model$noise_variance),
    model = list(
      loadings = scale_columns(axes$u, axes$d * signs),
      doubt = if (problem$share > 0) rotated_uncertainty(model$doubt, scale_columns(axes$v, signs)),
      sampling = if (!isFALSE(integrate)) {
        sampling_errors(data, ndim, model$noise_variance, 1 - problem$share)
      },
      standard = standard,
      log_evidence = log_evidence,
      other_parameters = width * ndim - ndim * (ndim - 1) / 2,
      shares = variances / (sum(axes$d^2) + width * model$noise_variance),
      trouble = if (model$on_bound) {
        paste0(
          "The noise SD ended on its lower bound: the observed cells have a rank of ",
          ndim,
          " or less."
        )
      } else if (!model$converged) {
        "EM stopped before it converged. Fewer dimensions may help."
      }
    )
  )
}

# Dual PPCA is PPCA of the columns, whose loadings are the rows' positions. A column's observed mean
# has its rows' signal in it, so the centre is corrected from a first fit.
learn_dual_by_steps <- function(data, ndim, integrate) {
  values <- column_matrix(data$columns)
  principal_axes(data, ndim, columns = as_columns(replace(values, is.na(values), 0)))
  used <- rowSums(!is.na(values)) > 0
  values <- values[used, , drop = FALSE]
  standard <- data$standard
  for (corrects in c(if (data$center) TRUE, FALSE)) {
    found <- learn_ppca_by_steps(bare_latent_data(t(values)), ndim, integrate)
    columns <- place_linearly(found$model, found$noise_sd, t(values))
    if (corrects) {
      fitted <- multiply(found$model$loadings, columns$positions, transpose_right = TRUE)
      shift <- colMeans(ifelse(is.na(values), fitted, values))
      values <- values - rep(shift, each = nrow(values))
      standard$centre <- standard$centre + standard$scale * shift
    }
  }
  signs <- leading_signs(columns$positions)
  positions <- matrix(0, data$count, ndim)
  positions[used, ] <- scale_columns(found$model$loadings, signs)
  cells <- packed_cells(ndim)
  uncertainty <- scale_columns(
    columns$covariances[, cells[, 1] + ndim * (cells[, 2] - 1), drop = FALSE],
    signs[cells[, 1]] * signs[cells[, 2]]
  )
  model <- c(
    found$model[c("log_evidence", "other_parameters", "shares", "trouble")],
    list(
      positions = positions,
      precisions = colSums(positions^2) + found$noise_sd^2,
      loadings = scale_columns(columns$positions, signs),
      doubt = cbind(
        uncertainty,
        matrix(0, nrow(uncertainty), ndim),
        data$center * found$noise_sd^2 / data$cells
      ),
      is_integrated = !is.null(found$model$doubt),
      standard = standard
    )
  )
  list(model = model, noise_sd = found$noise_sd)
}
